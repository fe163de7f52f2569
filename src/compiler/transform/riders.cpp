// A running product finds each row's peak and sums on its way. Stages that need those, as a log-sum-exp does, get them
// from it, or the scores would have to be stored for them.
#include <algorithm>
#include <set>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/running_maxima.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".running";

bool has_same_rows(Pipeline& pipeline, StageId id, const Region& rows) {
    const Region& own = pipeline.region(id);
    return own.box == rows.box && imply(own.conditions, rows.conditions);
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
    std::set<StageId> moved = {id};
    for (auto other = own + 1; other <= last; ++other) {
        for (const Access& access : accesses_of(pipeline, pipeline.stage(*other))) {
            if (moved.contains(pipeline[access.read].stage())) moved.insert(*other);
        }
    }
    if (moved.contains(head)) return false;
    std::stable_partition(own, last + 1, [&](StageId other) { return !moved.contains(other); });
    return true;
}

void try_rider(Pipeline& pipeline, const Setting& setting, StageId head, const Rows& rows, StageId id) {
    const Stage stage = pipeline.stage(id);
    if (stage.kind != StageKind::Pure || pipeline.riders.contains(id) || !has_same_rows(pipeline, id, rows.region) ||
        outer_reductions(pipeline, {stage.value}).empty() || !setting.permissions.may_replace(pipeline, id, kSuffix))
        return;
    const auto value = rows.restate(at_point(pipeline, stage, stage.value, pipeline.syms(rows.variables)));
    if (!value || !comes_with_pass(pipeline, head, *value) || !move_behind(pipeline, id, head)) return;

    Region region = pipeline.region(head);
    region.box.pop_back();
    ExprList variables = pipeline.stage(head).variables;
    variables.pop_back();
    const StageId rider = pipeline.add({.name = stage.name + kSuffix,
                                        .type = stage.type,
                                        .rank = static_cast<uint32_t>(variables.size()),
                                        .location = stage.location,
                                        .variables = variables,
                                        .value = *value},
                                       std::move(region), head);
    pipeline.riders[rider] = head;
    pipeline.always_stored.insert({rider, head});
    const Stage reader{.rank = stage.rank, .variables = rows.variables};
    pipeline.stage(id).value =
        at_point(pipeline, reader, pipeline.read(rider, rows.place), pipeline.syms(stage.variables));
}

}  // namespace

bool imply(const Syms& facts, const Syms& conditions) {
    return std::ranges::all_of(conditions, [&](Sym condition) {
        return std::ranges::any_of(facts, [&](Sym fact) { return proves_at_most(fact, condition); });
    });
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
        if (is_in_place(pipeline.stage(*id))) needed.insert(pipeline.stage(*id).source);
        try_rider(pipeline, setting, product, rows, *id);
        for (const Access& access : accesses_of(pipeline, pipeline.stage(*id)))
            needed.insert(pipeline[access.read].stage());
    }
}

}  // namespace weft::transforms
