#include "compiler/transform/factors.h"

namespace weft::transforms {
namespace {

void collect_factors(const Pipeline& pipeline, Expr expr, ExprList& factors) {
    constexpr size_t kMostFactors = 8;
    if (pipeline[expr].op != Op::Mul || factors.size() >= kMostFactors) return factors.push_back(expr);
    for (const Expr operand : pipeline[expr].operands) collect_factors(pipeline, operand, factors);
}

}  // namespace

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
