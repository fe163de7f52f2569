// A pass over rows comes upon values that other stages need too: a running product its peaks and sums, a norm its
// means. It stores them as riders, or the other stages would make passes of their own.
#include <algorithm>
#include <set>

#include "compiler/analysis/row_statistics.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/ordering.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/running_maxima.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".running";

bool has_same_rows(Pipeline& pipeline, StageId id, const Region& rows) {
    const Region& own = pipeline.region(id);
    return own.box == rows.box &&
           std::ranges::all_of(rows.conditions, [&](Sym condition) { return implies(own.conditions, condition); });
}

bool comes_with_pass(Pipeline& pipeline, StageId head, Expr value) {
    Stage both = pipeline.stage(head);
    both.value = pipeline.entry.exprs.make({Op::Tuple, both.type, 0, {both.value, value}});
    const auto product = find_product(pipeline, both);
    return product && product->running && outer_reductions(pipeline, {product->result}).empty();
}

/// Puts the stage, and those before `head` that depend on it, just after `head`. Returns false if they cannot go there.
bool move_behind(Pipeline& pipeline, StageId id, StageId head) {
    const auto [own, last] = std::pair(std::ranges::find(pipeline.order, id), std::ranges::find(pipeline.order, head));
    const auto is_plain = [&](StageId other) {
        return pipeline.stage(other).kind == StageKind::Pure || is_given(pipeline.stage(other));
    };
    if (!std::all_of(std::min(own, last), std::max(own, last), is_plain)) return false;
    if (own > last) return true;
    const std::set<StageId> moved = with_dependents(pipeline, {id}, {own + 1, last + 1});
    if (moved.contains(head)) return false;
    std::stable_partition(own, last + 1, [&](StageId other) { return !moved.contains(other); });
    return true;
}

/// `value` is that of the stage `id`, in the head's variables.
StageId add_rider(Pipeline& pipeline, StageId head, StageId id, Expr value) {
    Stage made{.name = pipeline.stage(id).name + kSuffix,
               .type = pipeline.stage(id).type,
               .rank = pipeline.stage(head).rank - 1,
               .location = pipeline.stage(id).location,
               .variables = pipeline.stage(head).variables,
               .value = value};
    made.variables.pop_back();
    const StageId rider = pipeline.add(std::move(made), rows_of(pipeline.region(head)), head);
    pipeline.riders[rider] = head;
    pipeline.always_stored.insert(rider);
    return rider;
}

/// Has the reductions across rows that come after `head` take a statistic, which it reads as `read`, from a rider.
void share_statistic(Pipeline& pipeline, const Setting& setting, StageId head, Expr read) {
    const StageId id = pipeline[read].stage();
    std::optional<StageId> rider;
    const std::vector<StageId> later(std::ranges::find(pipeline.order, head) + 1, pipeline.order.end());
    for (const StageId reader : later) {
        if (pipeline.stage(reader).kind != StageKind::Pure) return;
        index::Substitution moved;
        for (const Access& access : accesses_of(pipeline, pipeline.stage(reader))) {
            const auto crosses_rows = [&](const graph::Range& range) {
                return pipeline.algebra.depends_on(access.read, range.variable);
            };
            if (pipeline[access.read].stage() != id || std::ranges::none_of(access.ranges, crosses_rows) ||
                setting.permissions.fixed.contains(reader))
                continue;
            if (!rider) rider = add_rider(pipeline, head, id, read);
            moved[access.read] = pipeline.read(*rider, pipeline.syms(pipeline[access.read].operands));
        }
        if (!moved.empty()) pipeline.stage(reader).value = replace_in(pipeline, pipeline.stage(reader).value, moved);
    }
}

void try_rider(Pipeline& pipeline, const Setting& setting, StageId head, const Rows& rows, StageId id) {
    const Stage stage = pipeline.stage(id);
    if (stage.kind != StageKind::Pure || pipeline.riders.contains(id) || !has_same_rows(pipeline, id, rows.region) ||
        outer_reductions(pipeline, {stage.value}).empty() || !setting.permissions.may_replace(pipeline, id, kSuffix))
        return;
    const auto value = rows.restate(at_point(pipeline, stage, stage.value, pipeline.syms(rows.variables)));
    if (!value || !comes_with_pass(pipeline, head, *value) || !move_behind(pipeline, id, head)) return;

    const StageId rider = add_rider(pipeline, head, id, *value);
    pipeline.always_stored.insert(head);
    const Stage reader{.rank = stage.rank, .variables = rows.variables};
    pipeline.stage(id).value =
        at_point(pipeline, reader, pipeline.read(rider, rows.place), pipeline.syms(stage.variables));
}

}  // namespace

Region rows_of(Region region) {
    region.box.pop_back();
    return region;
}

void share_row_statistics(Pipeline& pipeline, const Setting& setting) {
    constexpr double kLeastRow = 128;
    for (const graph::Parameter& parameter : pipeline.entry.parameters) {
        if (!setting.machine.is_gpu || parameter.role != graph::Role::Output || !parameter.result) continue;
        const StageId head = *parameter.result;
        Stage stage = pipeline.stage(head);
        if (stage.kind != StageKind::Pure || stage.rank < 2 || !pipeline.regions[head] ||
            !outer_reductions(pipeline, {stage.value}).empty() ||
            pipeline.estimate_points({pipeline.region(head).box.back()}) < kLeastRow ||
            (setting.permissions.named.contains(head) && !setting.permissions.is_exact))
            continue;
        const ExprList row(stage.variables.begin(), stage.variables.end() - 1);
        for (const Access& access : accesses_of(pipeline, stage)) {
            const StageId id = pipeline[access.read].stage();
            if (pipeline[access.read].operands == row && !pipeline.riders.contains(id) &&
                reduction_behind(pipeline, id) && has_same_rows(pipeline, id, rows_of(pipeline.region(head))) &&
                setting.permissions.may_add(pipeline, id, kSuffix))
                share_statistic(pipeline, setting, head, access.read);
        }
    }
}

void add_riders(Pipeline& pipeline, const Setting& setting, StageId product, const Rows& rows) {
    if (setting.permissions.named.contains(product) && !setting.permissions.is_exact) return;
    std::set<StageId> needed;
    for (const graph::Parameter& parameter : pipeline.entry.parameters) {
        if (parameter.result) needed.insert(*parameter.result);
    }
    const std::vector<StageId> order = pipeline.order;
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
        if (pipeline.stage(*id).kind == StageKind::Pure && !needed.contains(*id)) continue;
        try_rider(pipeline, setting, product, rows, *id);
        needed.merge(producers_of(pipeline, *id));
    }
}

}  // namespace weft::transforms
