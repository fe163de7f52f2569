#include "compiler/analysis/recurrence.h"

#include <algorithm>
#include <set>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/accesses.h"

namespace weft {
namespace {

constexpr int64_t kFarthestBack = 8;
constexpr size_t kMostOperands = 4;

/// Fills in `earlier`. Fails if the update reads itself anywhere but a fixed number of steps away.
bool find_earlier(Pipeline& pipeline, StageId id, const Stage& update, Recurrence& recurrence) {
    const Syms site = pipeline.syms(update.site);
    const int64_t forwards = update.loops[0].reversed ? -1 : 1;
    int64_t farthest = 0;
    for (const Access& access : accesses_in(pipeline, {update.value})) {
        if (pipeline[access.read].stage() != id) continue;
        Syms read = pipeline.syms(pipeline[access.read].operands);
        const auto distance = (site[recurrence.axis] - read[recurrence.axis]).number();
        read[recurrence.axis] = site[recurrence.axis];
        if (!distance || read != site) return false;
        farthest = std::max(farthest, *distance * forwards);
    }
    if (farthest > kFarthestBack) return false;
    for (Syms back = site; std::ssize(recurrence.earlier) < farthest;) {
        back[recurrence.axis] = back[recurrence.axis] - forwards;
        recurrence.earlier.push_back(pipeline.read(id, back));
    }
    return farthest > 0;
}

/// Fills in `operands`. Fails unless all that waits for an earlier step is plain arithmetic.
bool find_operands(Pipeline& pipeline, Expr value, Recurrence& recurrence) {
    std::set<Expr> waiting(recurrence.earlier.begin(), recurrence.earlier.end());
    std::set<Expr> operands;
    bool is_plain = true;
    for_each_node(pipeline, {value}, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (std::ranges::none_of(node.operands, [&](Expr operand) { return waiting.contains(operand); })) return;
        waiting.insert(expr);
        is_plain = is_plain && node.type != Type::Index && (is_scalar(node.op) || node.op == Op::Call);
        for (const Expr operand : node.operands) {
            if (waiting.contains(operand) || !pipeline.entry.exprs.reads(operand)) continue;
            is_plain = is_plain && pipeline[operand].type != Type::Index;
            if (operands.insert(operand).second) recurrence.operands.push_back(operand);
        }
    });
    return is_plain && operands.size() <= kMostOperands;
}

}  // namespace

std::optional<Recurrence> as_recurrence(Pipeline& pipeline, StageId id, const Stage& update) {
    if (update.kind != StageKind::Update || update.loops.size() != 1 || update.rank < 2 ||
        update.variables.size() + 1 != update.rank)
        return std::nullopt;
    const graph::Range& loop = update.loops[0];
    const auto axis = static_cast<size_t>(std::ranges::find(update.site, loop.variable) - update.site.begin());
    if (axis == update.rank || !is_fixed(pipeline, loop)) return std::nullopt;
    Recurrence recurrence{.axis = axis,
                          .line_axis = update.rank - (axis + 1 == update.rank ? size_t{2} : size_t{1}),
                          .range = {pipeline.sym(loop.begin), pipeline.sym(loop.end) - 1}};
    if (!find_earlier(pipeline, id, update, recurrence) || !find_operands(pipeline, update.value, recurrence))
        return std::nullopt;
    return recurrence;
}

}  // namespace weft
