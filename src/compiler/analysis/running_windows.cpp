#include "compiler/analysis/running_windows.h"

#include <map>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft {

ExprList run_windows(Pipeline& pipeline, ExprList elements) {
    index::Algebra& algebra = pipeline.algebra;
    std::map<ExprList, Expr> by_successor;  // The operands of the window one step on.
    index::Substitution restated;
    for (const Expr reduce : elements.size() > 1 ? outer_reductions(pipeline, elements) : ExprList{}) {
        const graph::Node& node = pipeline[reduce];
        const graph::Range range = node.ranges()[0];
        const Expr term = node.operands[0];
        if (node.reduction() != graph::Reduction::Sum || !is_integer(node.type) || node.ranges().size() > 1 ||
            !algebra.depends_on(term, range.variable) || !outer_reductions(pipeline, {term}).empty())
            continue;
        const auto term_at = [&](Expr of, Sym step) {
            index::Substitution at = {{range.variable, step.expr}};
            return algebra.substitute(of, at);
        };
        if (const auto found = by_successor.find(node.operands); found != by_successor.end()) {
            const Expr before = found->second;
            const auto [begin, end] = std::pair(pipeline.sym(range.begin), pipeline.sym(range.end));
            const Expr change =
                algebra.op(Op::Sub, {term_at(term, end - 1), term_at(pipeline[before].operands[0], begin)});
            const Expr if_any = algebra.rebuild(
                {Op::If, node.type},
                {at_most(begin + 1, end), change, algebra.exprs.integer(node.type, 0), (end - begin).expr});
            restated[reduce] = algebra.op(Op::Add, {restated.contains(before) ? restated[before] : before, if_any});
        }
        by_successor[{term_at(term, pipeline.sym(range.variable) + 1), range.variable, range.begin, range.end}] =
            reduce;
    }
    if (restated.empty()) return elements;
    for (Expr& element : elements) element = transform(pipeline, element, restated, [](Expr part) { return part; });
    return elements;
}

bool has_running_window(Pipeline& pipeline, const Stage& stage, size_t axis) {
    if (stage.kind != StageKind::Pure || outer_reductions(pipeline, {stage.value}).empty()) return false;
    Point next = pipeline.syms(stage.variables);
    next[axis] = next[axis] + 1;
    const ExprList pair = {stage.value, at_point(pipeline, stage, stage.value, next)};
    return run_windows(pipeline, pair) != pair;
}

}  // namespace weft
