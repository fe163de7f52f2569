#include "compiler/schedule/accurate_sums.h"

#include <algorithm>
#include <map>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/scan.h"
#include "compiler/bounds/accesses.h"
#include "compiler/graph/running_total.h"
#include "compiler/schedule/product_shapes.h"
#include "compiler/schedule/tiles.h"

namespace weft {
namespace {

bool rounds(const graph::Node& node) {
    return node.op == Op::Reduce && is_float(node.type) && node.reduction() < graph::Reduction::Min;
}

/// All that the order of a reduction's terms depends on. The default takes them one by one.
struct Order {
    int team = 1;
    int run = 1;
    int depth = 1;
    Expr read = 0;  ///< In a product: which one, since only one reduction goes through the panels.

    auto operator<=>(const Order&) const = default;
};

/// Finds the orders in which a schedule would compute each stage's reductions.
class OrderFinder {
  public:
    OrderFinder(Pipeline& pipeline, const Machine& machine, const Schedule& schedule) : pipeline_(pipeline) {
        const std::set<StageId> roots = roots_of(pipeline, schedule);
        for (const Group& group : schedule.groups) {
            stored_ = roots;
            for (const Loops& member : group.members) stored_.insert(member.stage);
            std::vector<Loops> all = group.members;
            all.insert(all.end(), group.earlier.begin(), group.earlier.end());
            all.push_back(group.head);
            for (const StageId sibling : group.siblings) {
                all.emplace_back(group.head).stage = sibling;
                stored_.erase(sibling);
            }
            seen_.clear();
            for (const Loops& loops : all) {
                const bool is_teamed = loops.is_teamed() && pipeline.stage(loops.stage).kind == StageKind::Pure;
                const int team =
                    machine.is_gpu && std::ranges::count(group.members, loops) > 0 ? group.threads : loops.lanes;
                visit(loops.stage, loops.is_product() ? Order{.depth = loops.depth}
                                   : is_teamed        ? Order{team, loops.run}
                                                      : Order{});
            }
        }
    }

    std::map<StageId, std::set<Order>> orders;

  private:
    void visit(StageId id, Order order) {
        if (!seen_.insert({id, order}).second) return;
        orders[id].insert(order);
        Stage& stage = pipeline_.stage(id);
        // The scores under a running maximum never leave their pass.
        const auto product = order.depth > 1 ? find_product(pipeline_, stage) : std::nullopt;
        for (const Access& access : accesses_of(pipeline_, stage)) {
            const StageId read = pipeline_[access.read].stage();
            const bool is_outer = access.ranges.empty() && access.conditions.empty();
            if (stored_.contains(read) || (!is_outer && product && product->running)) continue;
            visit(read,
                  is_outer ? Order{order.team, order.run, order.depth, order.depth > 1 ? access.read : 0} : Order{});
        }
    }

    Pipeline& pipeline_;
    std::set<StageId> stored_;
    std::set<std::pair<StageId, Order>> seen_;
};

void keep_one_order(Pipeline& pipeline, const Machine& machine, Schedule& schedule) {
    const auto is_sensitive = [&](StageId id) {
        return pipeline.stage(id).kind == StageKind::Pure && depends_on_order(pipeline, pipeline.stage(id).value);
    };
    if (std::ranges::none_of(pipeline.order, is_sensitive)) return;
    const OrderFinder finder(pipeline, machine, schedule);
    index::Substitution memo;
    for (const auto& [id, orders] : finder.orders) {
        if (orders.size() == 1 || !is_sensitive(id)) continue;
        pipeline.stage(id).value = transform(pipeline, pipeline.stage(id).value, memo, [&](Expr expr) {
            graph::Node node = pipeline[expr];
            if (!rounds(node)) return expr;
            node.immediate |= graph::kInOrder;
            return pipeline.entry.exprs.make(std::move(node));
        });
    }
    if (memo.empty()) return;
    const std::set<StageId> roots = roots_of(pipeline, schedule);
    for (Group& group : schedule.groups) drop_unfit_depths(pipeline, machine, group, roots);
}

/// Adds a stage of zeros, and its group, before an update.
StageId add_zeros(Pipeline& pipeline, const Machine& machine, Schedule& schedule, StageId update, Region region) {
    const Stage& served = pipeline.stage(update);
    Stage zeros{.name = served.name + ".remainders",
                .type = served.type,
                .rank = static_cast<uint32_t>(region.box.size()),
                .location = served.location,
                .variables = pipeline.variables_over(region.box),
                .value = pipeline.entry.exprs.integer(served.type, 0)};
    const StageId id = pipeline.add(std::move(zeros), std::move(region), update);
    schedule.groups.push_back(draft_group(pipeline, machine, id, 1));
    return id;
}

/// A scatter has a remainder for each element, and a running sum one for each line.
void add_remainders(Pipeline& pipeline, const Machine& machine, Schedule& schedule, StageId id) {
    const Stage& update = pipeline.stage(id);
    Region region = pipeline.region(id);
    if (const auto line = find_summed_axis(pipeline, id, update)) {
        region.box[*line] = {pipeline.number(0), pipeline.number(0)};
    } else if (!graph::find_running_total(pipeline.entry.exprs, update, id)
                    .value_or(graph::RunningTotal{})
                    .is_at_site) {
        return;
    }
    pipeline.remainders[id] = add_zeros(pipeline, machine, schedule, id, std::move(region));
}

/// Moves an atomic scatter, with its group, to planes of zeros. The update then only adds those planes.
void add_tiers(Pipeline& pipeline, const Machine& machine, Schedule& schedule, size_t number, Expr term) {
    const StageId id = schedule.groups[number].head.stage;
    Region region = pipeline.region(id);
    region.box.insert(region.box.begin(), {pipeline.number(0), pipeline.number(Pipeline::kTiers - 1)});
    const StageId zeros = add_zeros(pipeline, machine, schedule, id, region);
    Stage scatter = pipeline.stage(id);
    scatter.name = pipeline.stage(zeros).name;
    scatter.rank += 1;
    scatter.shape.reset();
    scatter.source = zeros;
    scatter.site.insert(scatter.site.begin(), pipeline.number(0).expr);
    scatter.computed_axes = scatter.computed_axes << 1U | 1U;
    const Syms site = pipeline.syms(scatter.site);
    const StageId tiers = pipeline.add(std::move(scatter), std::move(region), id);
    pipeline.stage(tiers).value = pipeline.algebra.op(Op::Add, {pipeline.read(tiers, site), term});
    pipeline.tiered_scatters.insert(tiers);
    Group& group = schedule.groups[number];
    group.head.stage = tiers;
    group.head.block.insert(group.head.block.begin(), 1);
    group.tile.insert(group.tile.begin(), 0);

    Stage& update = pipeline.stage(id);
    update.site = update.variables = pipeline.variables_over(pipeline.region(id).box);
    update.loops.clear();
    update.computed_axes = 0;
    update.value = pipeline.read(id, pipeline.syms(update.site));
    for (int tier = 0; tier < Pipeline::kTiers; ++tier) {
        Syms at = pipeline.syms(update.site);
        at.insert(at.begin(), pipeline.number(tier));
        update.value = pipeline.algebra.op(Op::Add, {update.value, pipeline.read(tiers, at)});
    }
    schedule.groups.push_back(draft_group(pipeline, machine, id, 1));
}

}  // namespace

bool depends_on_order(const Pipeline& pipeline, Expr value) {
    bool found = false;
    for_each_node(pipeline, {value}, [&](Expr expr) { found = found || rounds(pipeline[expr]); });
    return found && !pipeline.strict_float;
}

void keep_sums_accurate(Pipeline& pipeline, const Machine& machine, Schedule& schedule) {
    keep_one_order(pipeline, machine, schedule);
    for (size_t number = 0, count = schedule.groups.size(); number < count; ++number) {
        std::vector<Loops> versions = schedule.groups[number].earlier;
        versions.push_back(schedule.groups[number].head);
        for (const Loops& loops : versions) {
            if (!is_long_sum(pipeline, loops.stage)) continue;
            // The teams of scans and recurrences hold their remainders in registers.
            if (!loops.is_teamed() || (!machine.is_gpu && as_scatter(pipeline, loops.stage))) {
                add_remainders(pipeline, machine, schedule, loops.stage);
            } else if (const auto scatter = as_scatter(pipeline, loops.stage)) {
                add_tiers(pipeline, machine, schedule, number, scatter->term);
            }
        }
    }
    const auto position = [&](const Group& group) { return std::ranges::find(pipeline.order, group.head.stage); };
    std::ranges::stable_sort(schedule.groups, {}, position);
}

}  // namespace weft
