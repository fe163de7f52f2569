#include "interpreter/wide_sums.h"

#include "compiler/graph/running_total.h"

namespace weft::interpreter {
namespace {

using graph::Expr;
using graph::StageId;

void widen_reductions(graph::Entry& entry) {
    graph::Exprs& exprs = entry.exprs;
    graph::ExprList rebuilt(exprs.size());
    for (Expr expr = 0; expr < rebuilt.size(); ++expr) {
        graph::Node node = exprs[expr];
        for (Expr& operand : node.operands) operand = rebuilt[operand];
        const bool is_sum =
            node.op == Op::Reduce && node.reduction() == graph::Reduction::Sum && node.type == Type::F32;
        if (is_sum) {
            node.type = Type::F64;
            node.operands[0] = exprs.cast(Type::F64, node.operands[0]);
        }
        rebuilt[expr] = exprs.cast(exprs.type_of(expr), exprs.make(std::move(node)));
    }
    for (graph::Stage& stage : entry.stages) {
        if (!rebuilt.empty()) stage.value = rebuilt[stage.value];
        if (stage.filter) stage.filter = rebuilt[*stage.filter];
        for (Expr& place : stage.site) place = rebuilt[place];
        for (graph::Range& loop : stage.loops)
            loop = {loop.variable, rebuilt[loop.begin], rebuilt[loop.end], loop.reversed};
    }
}

}  // namespace

void widen_sums(graph::Entry& entry) {
    widen_reductions(entry);
    for (StageId id = 0, end = entry.stages.size(); id < end; ++id) {
        const graph::Stage update = entry.stages[id];
        const auto total = graph::find_running_total(entry.exprs, update, id);
        if (!total || total->is_product || update.type != Type::F32) continue;
        const auto source = static_cast<StageId>(entry.stages.size());
        entry.stages.push_back(graph::converted(entry, update.source, Type::F64, update.name));
        entry.stages.push_back(graph::with_wide_totals(entry, update, *total, source, source + 1));
        entry.stages[id] = graph::converted(entry, source + 1, Type::F32, update.name);
    }
}

}  // namespace weft::interpreter
