#include "compiler/index/upstream.h"

#include <unordered_set>

namespace weft::index {

ExprList unknown_upstream(const Algebra& algebra, Expr value, FunctionRef<bool(Expr)> is_known) {
    constexpr size_t kShortPipeline = 200;
    if (algebra.stages.size() <= kShortPipeline) return {};
    struct Task {
        Expr expr = 0;
        bool is_finished_stage = false;
    };
    ExprList found;
    std::unordered_set<Expr> seen;
    std::vector<Task> tasks = {{value}};
    while (!tasks.empty()) {
        const Task task = tasks.back();
        tasks.pop_back();
        if (task.is_finished_stage) found.push_back(task.expr);
        if (task.is_finished_stage || !algebra.exprs.reads(task.expr) || !seen.insert(task.expr).second) continue;
        const graph::Node& node = algebra.exprs[task.expr];
        for (const Expr operand : node.operands) tasks.push_back({operand});
        if (node.op != Op::Read) continue;
        const graph::Stage& stage = algebra.stages[node.stage()];
        if (stage.kind == graph::StageKind::Pure && !is_known(stage.value))
            tasks.insert(tasks.end(), {{stage.value, true}, {stage.value}});
    }
    return found;
}

}  // namespace weft::index
