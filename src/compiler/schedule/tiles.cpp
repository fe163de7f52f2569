#include "compiler/schedule/tiles.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/recurrence.h"
#include "compiler/analysis/running_windows.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/product_shapes.h"
#include "compiler/schedule/siblings.h"
#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

/// Whether a stage reads another that is later changed in place, and so cannot be put off.
bool reads_what_changes(Pipeline& pipeline, StageId id) {
    return std::ranges::any_of(accesses_of(pipeline, pipeline.stage(id)), [&](const Access& access) {
        const StageId read = pipeline[access.read].stage();
        return read != id && std::ranges::any_of(pipeline.order, [&](StageId other) {
                   return (is_in_place(pipeline.stage(other)) && pipeline.stage(other).source == read) ||
                          (pipeline.overwrites.contains(other) && pipeline.owner_of(other) == pipeline.owner_of(read));
               });
    });
}

double extent_of(Pipeline& pipeline, const Group& group, size_t axis) {
    return pipeline.estimate_points({pipeline.region(group.head.stage).box[axis]});
}

/// Shares a group's threads among the axes, from the last one back. Where it keeps no stages, narrow elements are
/// moved fastest in long rows.
void tile_for_gpu(Pipeline& pipeline, const Machine& machine, Group& group, int budget, bool is_alone) {
    const Stage& stage = pipeline.stage(group.head.stage);
    const Loops& head = group.head;
    if (head.is_teamed()) budget = has_small_teams(pipeline, head) ? std::max(budget / head.lanes, 1) : 1;
    // A square reads whole sectors down the source's columns as well.
    const size_t along = row_axis(pipeline, head.stage).value_or(0);
    const bool is_turned = along > 0 && head.block[along] > 1 && transposed_axis(pipeline, stage, along);
    if (stage.kind == StageKind::Update && !stage.loops.empty())
        budget = std::min(budget,
                          std::max(32, power_at_most(estimate_free_points(pipeline, head.stage) / machine.busy_tiles)));
    double outer_blocks = estimate_free_points(pipeline, head.stage) / block_size(head);
    group.threads = head.lanes;
    for (size_t axis = stage.rank; axis-- > 0;) {
        if (!is_free(stage, axis)) continue;
        const double blocks = extent_of(pipeline, group, axis) / head.block[axis];
        outer_blocks /= blocks;
        // A warp's worth along the row, unless the outer axes cannot use the rest.
        const int row = is_turned ? 16 : is_alone && bytes_of(stage.type) <= 2 ? 128 : 32;
        const int most =
            group.threads < row ? std::max(row / group.threads, budget / power_at_least(outer_blocks)) : budget;
        const int threads = std::min({power_at_least(blocks), most, budget});
        group.tile[axis] = int64_t{threads} * head.block[axis];
        group.threads *= threads;
        budget /= threads;
    }
    // Neighbouring sparse rows tend to gather from the same places, which a longer tile finds in its cache.
    if (const auto row = row_axis(pipeline, head.stage); row && has_small_teams(pipeline, head)) {
        const double spare =
            estimate_free_points(pipeline, head.stage) * head.lanes / group.threads / machine.busy_tiles;
        group.tile[*row] *= power_at_most(std::clamp(spare / 8, 1.0, 32.0));
    }
    if (!head.is_teamed() || as_scan(pipeline, head.stage, stage)) return;
    if (const auto lines = as_recurrence(pipeline, head.stage, stage))
        group.tile[lines->line_axis] = Recurrence::kLines;
}

struct Limits {
    int64_t least_rows = 1;
    int64_t rows = 256;
    int64_t columns = 8192;
};

/// The axis along which a tile's rows follow each other.
std::optional<size_t> strip_axis(Pipeline& pipeline, const Loops& loops) {
    const Box& box = pipeline.region(loops.stage).box;
    for (size_t axis = loops.vector_axis.value_or(box.size()); axis-- > 0;) {
        if (is_free(pipeline.stage(loops.stage), axis) &&
            box[axis].extent().number().value_or(INT64_MAX) > loops.block[axis])
            return axis;
    }
    return std::nullopt;
}

/// Strips of whole rows, as far as the limits and the need to share them out allow.
void tile_for_cpu(Pipeline& pipeline, const Machine& machine, Group& group, double cost, Limits limits) {
    constexpr double kAbsurdWork = 4e9;
    const Stage& stage = pipeline.stage(group.head.stage);
    const Loops& head = group.head;
    const auto strips = strip_axis(pipeline, head);
    if (stage.kind == StageKind::Pure) group.slide_axis = strips;
    if (group.slide_axis)
        group.slide_rows = static_cast<int>(std::lcm(group.slide_rows, head.block[*group.slide_axis]));

    double budget = std::max(machine.least_task_cost / std::max(cost, 1.0),
                             estimate_free_points(pipeline, head.stage) / (4 * machine.busy_tiles));
    // Many guessed axes multiply to far more than any real call has, whose outer ones may well be 1.
    const auto is_known = [](const Bounds& axis) { return axis.extent().number().has_value(); };
    if (estimate_free_points(pipeline, head.stage) * cost > kAbsurdWork &&
        !std::ranges::all_of(pipeline.region(head.stage).box, is_known))
        budget = std::min(budget, std::max(16 * machine.least_task_cost / cost, 64.0));

    for (size_t axis = stage.rank; axis-- > 0;) {
        if (!is_free(stage, axis)) continue;
        const double extent = extent_of(pipeline, group, axis);
        const auto known = pipeline.region(head.stage).box[axis].extent().number();

        if (known == head.block[axis]) {
            budget /= extent;
            continue;
        }
        const int64_t unit = axis == group.slide_axis
                                 ? group.slide_rows
                                 : int64_t{head.block[axis]} * (axis == head.vector_axis ? head.lanes : 1);
        double size = std::max(budget, 1.0);
        if (axis == head.vector_axis) {
            const bool is_along_row = axis == row_axis(pipeline, head.stage);
            // Short pieces of rows are slower, but better than all of a long update on one thread.
            const bool is_one_row = !stage.loops.empty() && !strips && extent <= 8.0 * static_cast<double>(unit);
            size = std::min(std::max(size, (!is_along_row ? 1.0
                                            : is_one_row  ? 2.0
                                                          : 8.0) *
                                               static_cast<double>(unit)),
                            static_cast<double>(limits.columns));
        } else if (axis == strips) {
            size = std::min(std::max(size, static_cast<double>(limits.least_rows)), static_cast<double>(limits.rows));
        }
        // Tiles of equal size, in whole vectors and blocks.
        const double count = std::ceil(extent / size);
        group.tile[axis] =
            unit * static_cast<int64_t>(std::ceil((known ? extent / count : size) / static_cast<double>(unit)));
        budget = count > 1 && axis != head.vector_axis
                     ? 1
                     : budget / std::min(extent, static_cast<double>(group.tile[axis]));
    }
}

double cost_per_element(Pipeline& pipeline, const Machine& machine, const Group& group, const Layout& layout) {
    const StageId head = group.head.stage;
    double cost = (measure_work(pipeline, machine, head, layout.head.value).cost + 8) *
                  estimate_trips(pipeline, head, layout.head.loops);
    for (const Kept& kept : layout.members) {
        const StageId id = kept.loops.stage;
        cost += measure_work(pipeline, machine, id, kept.value).cost * estimate_free_points(pipeline, id) /
                estimate_free_points(pipeline, head);
    }
    return cost;
}

/// A step is as long as the tallest block needs, and a member that gets fewer rows from it has its block cut.
void fit_blocks_to_step(Pipeline& pipeline, Group& group) {
    const auto head_axis = strip_axis(pipeline, group.head);
    if (!head_axis) return;
    const auto rate_of = [&](const Loops& member, size_t axis) {
        const double rows = pipeline.estimate_points({pipeline.region(member.stage).box[axis]});
        return std::exp2(std::round(std::log2(rows / extent_of(pipeline, group, *head_axis))));
    };
    for (const Loops& member : group.members) {
        const auto axis = strip_axis(pipeline, member);
        if (axis && rate_of(member, *axis) >= 1)
            group.slide_rows = std::max(group.slide_rows, power_at_most(member.block[*axis] / rate_of(member, *axis)));
    }
    for (Loops& member : group.members) {
        const auto axis = strip_axis(pipeline, member);
        const int step = std::max(group.slide_rows, group.head.block[*head_axis]);
        if (axis) member.block[*axis] = std::min(member.block[*axis], power_at_most(step * rate_of(member, *axis)));
    }
}

/// A product packs its right operands for each tile, so the tile must be tall, and computed all at once.
void tile_around_product(Pipeline& pipeline, Group& group) {
    constexpr int64_t kRows = 192;
    const std::vector<int>& block = group.head.block;
    const size_t rows = block.size() < 2 ? 0 : strip_axis(pipeline, group.head).value_or(block.size() - 1);
    for (size_t axis = 0; axis < block.size(); ++axis)
        group.tile[axis] = axis > rows ? 0 : block[axis] * (axis == rows ? kRows / block[axis] : 1);
    group.slide_axis.reset();
    group.slide_rows = 1;
}

/// Each piece of a row would repeat a reduction over all of it, as in softmax.
void keep_rows_whole(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots,
                     size_t axis) {
    const Sym length = pipeline.region(group.head.stage).box[axis].extent();
    if (group.members.empty() || group.tile[axis] == 0 || proves_at_most(length, pipeline.number(group.tile[axis])))
        return;
    const auto spans_row = [&](Expr reduce) {
        const graph::Range range = pipeline[reduce].ranges().back();
        return pipeline.sym(range.end) - pipeline.sym(range.begin) == length;
    };
    const auto reduces_row = [&](const Kept& kept) {
        return std::ranges::any_of(outer_reductions(pipeline, {kept.value}), spans_row);
    };
    const Layout layout(pipeline, machine, group, roots);
    if (std::ranges::none_of(layout.members, reduces_row)) return;
    Group whole = group;
    whole.tile[axis] = 0;
    // The tile's memory must not grow with the row.
    const Layout uncut(pipeline, machine, whole, roots);
    if (std::ranges::equal(uncut.members, layout.members, {}, &Kept::extents, &Kept::extents)) group = whole;
}

/// The product of a member's axes before its last two, as far as they are known.
int64_t count_planes(const Kept& kept) {
    int64_t planes = 1;
    for (size_t axis = 0; axis + 2 < kept.extents.size() && planes < INT32_MAX; ++axis)
        planes *= kept.extents[axis].number().value_or(1);
    return planes;
}

void reshape_for_cpu(Pipeline& pipeline, const Machine& machine, Group& group, const Layout& draft) {
    group.head = reshape_loops(pipeline, machine, group.head, draft.head);
    group.members.clear();
    for (const Kept& kept : draft.members) {
        const Stage expanded = expanded_stage(pipeline, kept);
        const auto product = find_large_product(pipeline, kept.loops.stage, expanded);
        group.members.push_back(product ? shape_product(pipeline, machine, kept.loops.stage, *product).head
                                        : reshape_loops(pipeline, machine, kept.loops, expanded));
    }
}

}  // namespace

void fit_cpu_tiles(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots,
                   const Layout& draft) {
    constexpr int64_t kManyPlanes = 32;
    constexpr int64_t kNarrowVectors = 8;
    if (draft.head.kind == StageKind::Pure && std::ranges::any_of(group.members, &Loops::is_product))
        return tile_around_product(pipeline, group);
    const int drafted_rows = std::exchange(group.slide_rows, 1);
    std::fill(group.tile.begin(), group.tile.end(), 0);
    fit_blocks_to_step(pipeline, group);

    const double cost = cost_per_element(pipeline, machine, group, draft);
    Limits limits;
    const auto strips = strip_axis(pipeline, group.head);
    const size_t row = group.head.vector_axis.value_or(0);
    const size_t across = group.head.vector_axis ? transposed_axis(pipeline, draft.head, row).value_or(row) : row;
    if (strips && group.members.empty() && group.head.vector_axis && group.head.block[*strips] > 4 &&
        !outer_reductions(pipeline, {draft.head.value}).empty() && !has_running_window(pipeline, draft.head, *strips)) {
        limits.columns = group.head.lanes;  // One panel of a product stays in cache while the rows pass over it.
    } else if (strips && group.members.empty() && has_running_window(pipeline, draft.head, *strips)) {
        limits = {.least_rows = 128, .rows = 1024, .columns = 512};  // The rows of a window stay in cache.
    } else if (across != row && (across == strips.value_or(across) || group.head.block[across] == 1)) {
        limits = {
            .least_rows = 1024, .rows = 1024, .columns = group.head.lanes};  // The reads run along their own rows.
    } else if (strips && std::all_of(draft.members.begin(), draft.members.end(),
                                     [](const Kept& kept) { return kept.ring.has_value(); })) {
        // Tall enough to repay the filling of the rings. From two strips, the plan makes one for each thread.
        const auto half = static_cast<int64_t>(std::ceil(extent_of(pipeline, group, *strips) / 2));
        limits = {.least_rows = std::min(8 * draft.warm_up * drafted_rows, half), .rows = 1024};
    }

    // Where only the run knows how many rows of halo a tile repeats, a tall and narrow one loses least.
    const bool has_open_halo = std::ranges::any_of(draft.members, [&](const Kept& kept) {
        const auto axis = strip_axis(pipeline, kept.loops);
        return axis && kept.loops.vector_axis && !kept.ring && !kept.extents[*axis].number() &&
               !pipeline.algebra.variables_of(kept.box[*axis].low.expr).empty() &&
               pipeline.algebra.upper_bound(kept.extents[*axis]) > 4096;
    });
    if (has_open_halo && strips) limits = {.least_rows = 128, .rows = 128, .columns = 512};

    // Many planes make more streams than a prefetcher follows, so they must stay close to the first cache.
    const auto has_many_planes = [&](const Kept& kept) { return count_planes(kept) >= kManyPlanes; };
    if (std::ranges::any_of(draft.members, has_many_planes))
        limits.columns = std::min(limits.columns, kNarrowVectors * std::max(machine.vector_bytes / 4, 8));

    tile_for_cpu(pipeline, machine, group, cost, limits);
    Group best = group;
    for (double least = INFINITY; !group.members.empty();) {
        const Layout layout(pipeline, machine, group, roots);
        const double excess = layout.estimate_bytes(pipeline) / static_cast<double>(machine.local_bytes);
        // Where data choose what is read, smaller tiles keep as much, and only repeat it more often.
        if (excess <= 1 || excess < 0.8 * least) {
            best = group;
            least = excess;
        }
        if (excess <= 1) break;
        const bool all_slide = std::all_of(layout.members.begin(), layout.members.end(),
                                           [](const Kept& kept) { return kept.ring.has_value(); });
        if (group.head.vector_axis) limits.columns = std::min(limits.columns, group.tile[*group.head.vector_axis]);
        if (group.slide_axis) limits.rows = std::min(limits.rows, group.tile[*group.slide_axis]);
        const bool can_narrow = group.head.vector_axis && limits.columns > 256;
        if (group.slide_axis && !all_slide &&
            limits.rows > (can_narrow ? std::max<int64_t>(limits.columns / 8, 16) : 1)) {
            limits.rows /= 2;
        } else if (can_narrow) {
            limits.columns = std::max<int64_t>(limits.columns / (all_slide ? power_at_least(excess) : 2), 256);
        } else {
            break;
        }
        tile_for_cpu(pipeline, machine, group, cost, limits);
    }
    group = best;
    if (group.head.vector_axis) keep_rows_whole(pipeline, machine, group, roots, *group.head.vector_axis);
}

double count_tiles(Pipeline& pipeline, const Group& group) {
    double tiles = 1;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
        if (group.tile[axis] > 0)
            tiles *= std::max(extent_of(pipeline, group, axis) / static_cast<double>(group.tile[axis]), 1.0);
    }
    return tiles;
}

Loops draft_member(Pipeline& pipeline, const Machine& machine, StageId id, const Group& group) {
    const auto product = machine.is_gpu ? std::nullopt : find_large_product(pipeline, id, pipeline.stage(id));
    if (product) return shape_product(pipeline, machine, id, *product).head;
    Loops loops = shape_loops(pipeline, machine, id, pipeline.stage(id));
    if (!machine.is_gpu) return loops;
    if (loops.is_teamed()) {
        loops.lanes = group.threads;
        std::ranges::fill(loops.block, 1);
    }
    // A tile with its halo seldom divides into tall blocks, and the odd ones out would keep the whole group waiting.
    const Box& box = pipeline.region(id).box;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        if (axis != row_axis(pipeline, id) && box[axis].extent().number() != loops.block[axis])
            loops.block[axis] = std::min(loops.block[axis], 2);
    }
    return loops;
}

void take_few_rows_at_once(Pipeline& pipeline, const Tiling& tiling, const Box& needed, Loops& member) {
    constexpr int64_t kFewRows = 7;
    const size_t row = row_axis(pipeline, member.stage).value_or(0);
    for (size_t axis = 0; axis < row; ++axis) {
        if (needed[axis].extent().number() == 1) member.block[axis] = 1;
    }
    if (row < 2 || member.block[row - 1] == 1) return;
    const auto rows = tiling.largest(pipeline, needed[row - 1].extent());
    const int64_t count = rows ? rows->number().value_or(0) : 0;
    if (count < 3 || count > kFewRows) return;
    std::fill_n(member.block.begin(), row, 1);
    member.block[row - 1] = static_cast<int>(count);
}

Group draft_group(Pipeline& pipeline, const Machine& machine, StageId head, double cost) {
    Group group{shape_loops(pipeline, machine, head, pipeline.stage(head)),
                std::vector<int64_t>(pipeline.stage(head).rank)};
    machine.is_gpu ? tile_for_gpu(pipeline, machine, group, machine.threads, false)
                   : tile_for_cpu(pipeline, machine, group, cost, {.least_rows = 128, .rows = 128});
    return group;
}

Group draft_rows(Pipeline& pipeline, const Machine& machine, StageId head, int threads) {
    Group group = draft_group(pipeline, machine, head, 1);
    std::fill(group.head.block.begin(), group.head.block.end() - 1, 1);
    std::fill(group.tile.begin(), group.tile.end(), 1);
    group.tile.back() = 0;
    group.threads = threads;
    return group;
}

void refine_group(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots) {
    const Layout layout(pipeline, machine, group, roots);
    const auto product = group.members.empty() && has_only_riders(pipeline, group)
                             ? find_large_product(pipeline, group.head.stage, layout.head)
                             : std::nullopt;
    if (const auto dots = product ? shape_dot_products(pipeline, machine, group.head.stage, *product) : std::nullopt) {
        group.head = *dots;
        return fit_cpu_tiles(pipeline, machine, group, roots, layout);
    }
    if (product) {
        const std::vector<StageId> riders = group.siblings;
        group = shape_product(pipeline, machine, group.head.stage, *product);
        group.siblings = riders;
        return;
    }
    if (!machine.is_gpu) {
        reshape_for_cpu(pipeline, machine, group, layout);
        return fit_cpu_tiles(pipeline, machine, group, roots, layout);
    }
    const Loops reshaped = reshape_loops(pipeline, machine, group.head, layout.head);
    if (group.members.empty()) {
        group.head = reshaped;
        // A long thread takes so many registers that few groups fit on a multiprocessor, and small ones fill it better.
        constexpr int64_t kLongThread = 1200;
        const int64_t nodes = measure_block(pipeline, machine, reshaped.stage, layout.head.value, reshaped.block).nodes;

        const bool is_long = layout.head.kind == StageKind::Pure && nodes >= kLongThread;
        return tile_for_gpu(pipeline, machine, group, is_long ? 128 : machine.threads, true);
    }
    // The members' shared memory was reckoned for this tile, so it stays, and other blocks take turns in it.
    for (size_t axis = 0; axis < reshaped.block.size() && !group.head.is_teamed(); ++axis) {
        const int blocks = block_size(group.head) / group.head.block[axis] * reshaped.block[axis];
        const bool fills_threads = std::accumulate(group.tile.begin(), group.tile.end(), int64_t{1},
                                                   std::multiplies()) >= int64_t{blocks} * group.threads;
        if (group.head.block[axis] % reshaped.block[axis] == 0 ||
            (fills_threads && group.tile[axis] % reshaped.block[axis] == 0))
            group.head.block[axis] = reshaped.block[axis];
    }
}

void drop_unfit_depths(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots,
                       const Choices& choices) {
    std::vector<Loops*> all = {&group.head};
    for (Loops& loops : group.earlier) all.push_back(&loops);
    for (Loops& loops : group.members) all.push_back(&loops);
    if (std::none_of(all.begin(), all.end(), std::mem_fn(&Loops::is_product))) return;
    const Layout layout(pipeline, machine, group, roots);
    for_each_product(pipeline, group, layout, [&](const Loops& product, const Stage& stage) {
        if (choices.says_depth(group.head.stage, product.stage)) return;
        if (!product_problem(pipeline, machine, group, product, stage)) return;
        for (Loops* loops : all) loops->depth = loops->stage == product.stage ? 1 : loops->depth;
    });
}

bool shares_tiles(Pipeline& pipeline, StageId version, const Group& group) {
    // An update of part of its stage may have nothing to do when the other versions have.
    const auto is_partial = [&](StageId id) {
        return pipeline.stage(id).kind == StageKind::Update && pipeline.stored_regions.contains(id);
    };
    if (is_partial(version) || is_partial(group.head.stage)) return false;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
        const bool is_alike = pipeline.region(version).box[axis] == pipeline.region(group.head.stage).box[axis];
        if (group.tile[axis] > 0 && !(is_free(pipeline.stage(version), axis) && is_alike)) return false;
    }
    return true;
}

void join_versions(Pipeline& pipeline, Schedule& schedule, const Choices& choices) {
    std::vector<Group>& groups = schedule.groups;
    const std::vector<int> reads = count_reads_by_others(pipeline);
    for (size_t last = groups.size(); last-- > 0;) {
        for (StageId version = groups[last].head.stage; pipeline.stage(version).kind == StageKind::Update;) {
            version = pipeline.stage(version).source;
            if (choices.stored.contains(version)) break;
            const auto source = std::find_if(groups.begin(), groups.end(),
                                             [&](const Group& group) { return group.head.stage == version; });
            if (pipeline.scan_parts.contains(version) || pipeline.scan_parts.contains(groups[last].head.stage)) break;
            if (reads[version] > 0 || reads_what_changes(pipeline, version)) break;
            const auto place = std::ranges::find(pipeline.order, version);
            if (!pipeline.entry.loops.empty() &&
                std::any_of(place, std::find(place, pipeline.order.end(), groups[last].head.stage),
                            [&](StageId id) { return is_fence(pipeline.stage(id)); }))
                break;
            if (source == groups.end() || !source->members.empty() || !source->siblings.empty() ||
                source->head.is_product() || !shares_tiles(pipeline, version, groups[last]))
                break;
            if (count_tiles(pipeline, groups[last]) < std::min(count_tiles(pipeline, *source), 16.0)) break;
            groups[last].earlier.insert(groups[last].earlier.begin(), source->head);
            groups.erase(source);
            --last;
        }
    }
}

}  // namespace weft
