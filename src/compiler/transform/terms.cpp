#include "compiler/transform/terms.h"

#include <algorithm>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft::transforms {
namespace {

using graph::Reduction;

void collect_factors(const Pipeline& pipeline, Expr expr, ExprList& factors) {
    constexpr size_t kMostFactors = 8;
    if (pipeline[expr].op != Op::Mul || factors.size() >= kMostFactors) return factors.push_back(expr);
    for (const Expr operand : pipeline[expr].operands) collect_factors(pipeline, operand, factors);
}

void add_conjuncts(const Pipeline& pipeline, Expr test, ExprList& tests) {
    if (pipeline[test].op != Op::And) return tests.push_back(test);
    for (const Expr operand : pipeline[test].operands) add_conjuncts(pipeline, operand, tests);
}

}  // namespace

void replace_reductions(Pipeline& pipeline, StageId id, FunctionRef<Expr(Expr reduce)> rewrite) {
    index::Substitution replaced;
    for (const Expr reduce : outer_reductions(pipeline, {pipeline.stage(id).value})) {
        if (const Expr rewritten = rewrite(reduce); rewritten != reduce) replaced[reduce] = rewritten;
    }
    if (!replaced.empty())
        pipeline.stage(id).value = replace_in(pipeline, pipeline.stage(id).value, std::move(replaced));
}

Expr FilteredTerm::guarded(Pipeline& pipeline) const {
    if (tests.empty()) return value;
    Expr passes = pipeline.algebra.boolean(true);
    for (const Expr test : tests) passes = pipeline.algebra.op(Op::And, {passes, test});
    return pipeline.algebra.rebuild({Op::Select, pipeline[value].type, kFiltered}, {passes, value, identity});
}

std::optional<FilteredTerm> as_filtered(Pipeline& pipeline, const graph::Node& reduce) {
    if (reduce.reduction() == Reduction::Product || reduce.reduction() >= Reduction::ArgMin ||
        reduce.type == Type::Bool)
        return std::nullopt;
    const auto is_count = [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        return reduce.reduction() == Reduction::Sum && node.op == Op::Cast &&
               pipeline[node.operands[0]].type == Type::Bool;
    };
    const graph::Node term = pipeline[reduce.operands[0]];
    FilteredTerm found{.identity = pipeline.entry.exprs.constant(graph::identity_of(reduce.reduction(), reduce.type))};
    if (term.op == Op::Select && term.operands[2] == found.identity) {
        add_conjuncts(pipeline, term.operands[0], found.tests);
        found.value = term.operands[1];
    } else if (is_count(reduce.operands[0])) {
        add_conjuncts(pipeline, term.operands[0], found.tests);
        found.value = pipeline.entry.exprs.integer(reduce.type, 1);
    } else if (term.op == Op::Mul && is_integer(term.type)) {  // A float's zero would not hide an infinity.
        const auto count = std::ranges::find_if(term.operands, is_count);
        if (count == term.operands.end()) return std::nullopt;
        add_conjuncts(pipeline, pipeline[*count].operands[0], found.tests);
        found.value = term.operands[count == term.operands.begin() ? 1 : 0];
    }
    return found.tests.empty() ? std::nullopt : std::optional(found);
}

ExprList factors_of(const Pipeline& pipeline, Expr term) {
    ExprList factors;
    collect_factors(pipeline, term, factors);
    return factors;
}

Expr multiply(Pipeline& pipeline, const ExprList& factors, const graph::Node& model) {
    Expr product = factors[0];
    for (size_t i = 1; i < factors.size(); ++i)
        product = pipeline.algebra.rebuild({Op::Mul, model.type, i + 1 == factors.size() ? model.immediate : 0},
                                           {product, factors[i]});
    return product;
}

bool slides_with(Pipeline& pipeline, Expr term, const graph::Range& range, Expr variable) {
    index::Algebra& algebra = pipeline.algebra;
    if (!algebra.depends_on(term, variable)) return false;
    const Sym shift = algebra.variable("shift");
    index::Substitution moved = {{variable, (pipeline.sym(variable) + shift).expr},
                                 {range.variable, (pipeline.sym(range.variable) - shift).expr}};
    return algebra.substitute(term, moved) == term;
}

}  // namespace weft::transforms
