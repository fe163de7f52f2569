#include "compiler/schedule/loop_shapes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/rewrite/accumulation.h"
#include "compiler/schedule/shape_of_work.h"
#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

constexpr int kWidestLanes = 64;
constexpr int64_t kMostUnrolledPlanes = 4;
constexpr double kLeastTaskCost = 2e5;  // Some microseconds: less is not worth waking a thread for.

int power_at_least(double value) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp(std::ceil(value), 1.0, 1e9))));
}
int power_at_most(double value) {
    return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::clamp(value, 1.0, 1e9))));
}

/// Shapes one stage's loops from its expression, expanded or not.
class Shaper {
  public:
    Shaper(Pipeline& pipeline, const Machine& machine, StageId id, const Stage& stage)
        : pipeline_(pipeline),
          machine_(machine),
          stage_(stage),
          box_(pipeline.region(id).box),
          row_(row_axis(pipeline, id)),
          work_(measure_work(pipeline, machine, id, stage.value)),
          reductions_(outer_reductions(pipeline, {stage.value})),
          loops_{id, std::vector<int>(stage.rank, 1)} {}

    Loops shape() {
        if (stage_.kind == StageKind::Update) {
            shape_update();
        } else if (wants_team()) {
            shape_team();
        } else if (row_) {
            unroll_planes();
            machine_.is_gpu ? shape_thread(*row_) : shape_vectors(*row_);
        }
        return loops_;
    }

  private:
    double extent(size_t axis) const { return pipeline_.estimate_points({box_[axis]}); }
    double trips(Expr reduce) const { return estimate_trips(pipeline_, loops_.stage, pipeline_[reduce].ranges()); }

    /// The nearest axis before `axis` that is free and not unrolled.
    std::optional<size_t> column_axis(size_t axis) const {
        while (axis-- > 0) {
            if (is_free(stage_, axis) && loops_.block[axis] == 1 && extent(axis) > 1) return axis;
        }
        return std::nullopt;
    }

    int natural_lanes() const {
        return std::min(machine_.vector_bytes / std::max(work_.narrowest_bytes, work_.widest_bytes / 2), kWidestLanes);
    }

    bool wants_team() const {
        if (reductions_.empty() || !can_team(pipeline_, stage_.value)) return false;
        return std::all_of(reductions_.begin(), reductions_.end(), [&](Expr reduce) {
            const double length = estimate_trips(pipeline_, loops_.stage, {pipeline_[reduce].ranges().back()});
            // With many results that share their operands, registers full of results do better.
            const bool is_product = machine_.is_gpu && row_ && column_axis(*row_) && extent(*row_) >= 32;
            return length >= (machine_.is_gpu ? 128 : 16) && !is_product &&
                   reads_along_reduction(pipeline_, stage_, reduce);
        });
    }

    void shape_team() {
        const graph::Range along = pipeline_[reductions_[0]].ranges().back();
        const double length = estimate_trips(pipeline_, loops_.stage, {along});
        const int period = period_of(pipeline_, {stage_.value}, along.variable, machine_.is_gpu ? 8 : 4);
        if (machine_.is_gpu) {
            loops_.run = std::lcm(
                period, machine_.wide_accesses ? std::min(machine_.vector_bytes / work_.narrowest_bytes, 8) : 1);
            loops_.lanes = std::clamp(power_at_most(length / loops_.run / 4), 32, machine_.threads);
        } else {
            loops_.run = period;
            loops_.lanes =
                std::max(2, std::min(kWidestLanes, power_at_most(std::min(length / period, 4.0 * machine_.vector_bytes /
                                                                                               work_.widest_bytes))));
        }
    }

    /// A few channels or planes are computed together, since they usually share most of their work.
    void unroll_planes() {
        int64_t unrolled = 1;
        for (size_t axis = stage_.rank; axis-- > 0;) {
            const int64_t count = box_[axis].extent().number().value_or(0);
            if (axis == row_ || count < 1 || unrolled * count > kMostUnrolledPlanes) continue;
            loops_.block[axis] = static_cast<int>(count);
            unrolled *= count;
        }
    }

    /// Whether neighbours along `axis` would load some of the same values in a long reduction.
    bool shares_loads_along(size_t axis) const {
        return std::any_of(reductions_.begin(), reductions_.end(), [&](Expr reduce) {
            const std::vector<Access> accesses = accesses_in(pipeline_, {reduce});
            return trips(reduce) >= 16 && work_.nodes < 24 &&
                   std::any_of(
                       accesses.begin(), accesses.end(),
                       [&](const Access& access) {
                           return !pipeline_.algebra.depends_on(access.read, stage_.variables[axis]) &&
                                  pipeline_.algebra.depends_on(access.read, stage_.variables[row_.value_or(0)]);
                       });
        });
    }

    void shape_vectors(size_t row) {
        loops_.vector_axis = row;
        loops_.lanes = natural_lanes();
        if (block_size(loops_) * work_.nodes < 1000)
            loops_.block[row] = period_of(pipeline_, {stage_.value}, stage_.variables[row], 4);
        const auto column = column_axis(row);
        if (!reductions_.empty() && block_size(loops_) == 1 && work_.nodes < 24) {
            // Several registers of sums hide the latency of each.
            const int registers = column && shares_loads_along(*column) ? machine_.vector_registers / 8 : 4;
            loops_.lanes =
                std::clamp(registers * machine_.vector_bytes / work_.widest_bytes, loops_.lanes, kWidestLanes);
            if (column && shares_loads_along(*column))
                loops_.block[*column] = static_cast<int>(std::min(6.0, extent(*column)));
        }
        const double steps = extent(row) / loops_.block[row];
        if (steps < loops_.lanes) loops_.lanes = std::max(power_at_most(steps), std::min(power_at_least(steps), 4));
    }

    void shape_thread(size_t row) {
        const int channels = row + 1 < stage_.rank ? loops_.block[row + 1] : 1;
        const int bytes = bytes_of(stage_.type);
        if (machine_.wide_accesses)
            loops_.block[row] =
                std::clamp(power_at_least(static_cast<double>(machine_.vector_bytes) / bytes / channels), 1, 8);
        if (machine_.wide_accesses && channels == 3) loops_.block[row] = 4;
        const auto column = column_axis(row);
        if (column) loops_.block[*column] = shares_loads_along(*column) ? 8 : block_size(loops_) > 8 ? 2 : 4;

        // Smaller blocks, where there are too few to fill the machine or their code would be huge.
        const double points = pipeline_.estimate_points(box_);
        const auto is_too_big = [&] {
            return points / block_size(loops_) < machine_.busy_tiles * machine_.threads / 2 ||
                   block_size(loops_) * work_.nodes > 16000;
        };
        while (column && loops_.block[*column] > 1 && (is_too_big() || loops_.block[*column] > extent(*column)))
            loops_.block[*column] /= 2;
        // A thread keeps at least a word, which spares some targets their atomics.
        while (loops_.block[row] > 1 && loops_.block[row] * channels * bytes > 4 &&
               (is_too_big() || loops_.block[row] > extent(row)))
            loops_.block[row] /= 2;
    }

    /// Whether an update's free variables alone would leave a GPU idle.
    bool is_mostly_loops() const {
        return estimate_trips(pipeline_, loops_.stage, stage_.loops) > 1000 &&
               estimate_free_points(pipeline_, loops_.stage) < machine_.busy_tiles * machine_.threads;
    }

    void shape_update() {
        const bool is_dense = row_ && is_free(stage_, *row_) && extent(*row_) >= 4;
        if (!machine_.is_gpu && is_dense) {
            loops_.vector_axis = row_;
            loops_.lanes = std::min(natural_lanes(), power_at_least(extent(*row_)));
        } else if (machine_.is_gpu && can_scatter_atomically(pipeline_, loops_.stage) && is_mostly_loops()) {
            loops_.lanes = machine_.threads;
            const ExprList& site = stage_.site;
            int narrowest = work_.narrowest_bytes;
            for (const Expr place : site)
                narrowest = std::min(narrowest, measure_work(pipeline_, machine_, loops_.stage, place).narrowest_bytes);
            loops_.run = machine_.wide_accesses ? machine_.vector_bytes / narrowest : 1;
        } else if (!stage_.loops.empty() && work_.nodes < 24) {
            loops_.run = machine_.is_gpu ? 32 : 4;
            // Independent rows hide the latency of a recurrence.
            const auto column = machine_.is_gpu ? std::nullopt : column_axis(stage_.rank);
            if (column && extent(*column) >= 256) loops_.block[*column] = 4;
        }
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const Stage& stage_;
    const Box& box_;
    std::optional<size_t> row_;
    Work work_;
    ExprList reductions_;
    Loops loops_;
};

double extent_of(Pipeline& pipeline, const Group& group, size_t axis) {
    return pipeline.estimate_points({pipeline.region(group.head.stage).box[axis]});
}

/// Shares a group's threads among the axes, from the last one back.
void tile_for_gpu(Pipeline& pipeline, const Machine& machine, Group& group) {
    const Stage& stage = pipeline.stage(group.head.stage);
    const Loops& head = group.head;
    int budget = head.is_teamed() ? 1 : machine.threads;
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
        const int most =
            group.threads < 32 ? std::max(32 / group.threads, budget / power_at_least(outer_blocks)) : budget;
        const int threads = std::min({power_at_least(blocks), most, budget});
        group.tile[axis] = int64_t{threads} * head.block[axis];
        group.threads *= threads;
        budget /= threads;
    }
}

/// Strips of whole rows where they are cheap enough to share out; `rows` and `columns` are upper limits.
void tile_for_cpu(Pipeline& pipeline, const Machine& machine, Group& group, double cost, int64_t rows,
                  int64_t columns) {
    const Stage& stage = pipeline.stage(group.head.stage);
    const Loops& head = group.head;
    const double points = estimate_free_points(pipeline, head.stage);
    double budget = std::max(kLeastTaskCost / std::max(cost, 1.0), points / (4 * machine.busy_tiles));
    group.slide_axis.reset();
    for (size_t axis = stage.rank; axis-- > 0;) {
        if (!is_free(stage, axis)) continue;
        const double extent = extent_of(pipeline, group, axis);
        const int64_t unit = int64_t{head.block[axis]} * (axis == head.vector_axis ? head.lanes : 1);
        if (pipeline.region(head.stage).box[axis].extent().number() == head.block[axis]) {
            group.tile[axis] = 0;
            budget /= extent;
            continue;
        }
        double size = std::max(budget, 1.0);
        if (axis == head.vector_axis) {
            size = std::min(std::max(size, 4.0 * static_cast<double>(unit)), static_cast<double>(columns));
        } else if (!group.slide_axis && extent > 1) {
            group.slide_axis = axis;
            size = std::min(size, static_cast<double>(rows));
        }
        // Tiles of equal size, in whole vectors and blocks.
        const double count = std::ceil(extent / size);
        const bool is_known = pipeline.region(head.stage).box[axis].extent().number().has_value();
        group.tile[axis] =
            unit * static_cast<int64_t>(std::ceil((is_known ? extent / count : size) / static_cast<double>(unit)));
        budget = count > 1 && axis != head.vector_axis
                     ? 1
                     : budget / std::min(extent, static_cast<double>(group.tile[axis]));
    }
    if (stage.kind != StageKind::Pure || (group.slide_axis && head.block[*group.slide_axis] > 1))
        group.slide_axis.reset();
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

void refine_for_cpu(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots,
                    const Layout& draft) {
    const double cost = cost_per_element(pipeline, machine, group, draft);
    const bool is_product = group.head.vector_axis && !outer_reductions(pipeline, {draft.head.value}).empty() &&
                            block_size(group.head) > kMostUnrolledPlanes;
    // One panel of a product stays in cache while the rows pass over it.
    int64_t columns = is_product ? group.head.lanes : 8192;
    int64_t rows = 256;
    tile_for_cpu(pipeline, machine, group, cost, rows, columns);
    while (!group.members.empty()) {
        const Layout layout(pipeline, machine, group, roots);
        if (layout.estimate_bytes(pipeline) <= static_cast<double>(machine.local_bytes)) break;
        const bool all_slide = std::all_of(layout.members.begin(), layout.members.end(),
                                           [](const Kept& kept) { return kept.ring.has_value(); });
        if (group.head.vector_axis) columns = std::min(columns, group.tile[*group.head.vector_axis]);
        if (group.slide_axis) rows = std::min(rows, group.tile[*group.slide_axis]);
        const bool can_narrow = group.head.vector_axis && columns > 128;
        if (group.slide_axis && !all_slide && rows > (can_narrow ? std::max<int64_t>(columns / 8, 16) : 1)) {
            rows /= 2;
        } else if (can_narrow) {
            columns /= 2;
        } else {
            break;
        }
        tile_for_cpu(pipeline, machine, group, cost, rows, columns);
    }
}

}  // namespace

int block_size(const Loops& loops) {
    return std::accumulate(loops.block.begin(), loops.block.end(), 1, std::multiplies());
}

double count_tiles(Pipeline& pipeline, const Group& group) {
    double tiles = 1;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
        if (group.tile[axis] > 0)
            tiles *= std::max(extent_of(pipeline, group, axis) / static_cast<double>(group.tile[axis]), 1.0);
    }
    return tiles;
}

bool can_team(Pipeline& pipeline, Expr value) {
    const ExprList reductions = outer_reductions(pipeline, {value});
    return std::all_of(reductions.begin(), reductions.end(), [&](Expr reduce) {
        const graph::Node& node = pipeline[reduce];
        const bool is_joinable =
            node.reduction() < graph::Reduction::ArgMin && node.reduction() != graph::Reduction::Product;
        return is_joinable && node.type != Type::Bool && !(pipeline.strict_float && is_float(node.type));
    });
}

bool can_scatter_atomically(Pipeline& pipeline, StageId update) {
    const Stage& stage = pipeline.stage(update);
    const auto scatter = as_scatter(pipeline, update);
    if (!scatter || scatter->op == Op::Mul || stage.loops.empty()) return false;
    const bool has_atomics = stage.type == Type::I32 || stage.type == Type::U32 || stage.type == Type::F32;
    return has_atomics && std::all_of(stage.loops.begin(), stage.loops.end(),
                                      [&](const graph::Range& loop) { return is_fixed(pipeline, loop); });
}

Loops draft_loops(Pipeline& pipeline, const Machine& machine, StageId id) {
    return Shaper(pipeline, machine, id, pipeline.stage(id)).shape();
}

Loops draft_member(Pipeline& pipeline, const Machine& machine, StageId id, const Group& group) {
    Loops loops = draft_loops(pipeline, machine, id);
    if (!machine.is_gpu) return loops;
    if (loops.is_teamed()) loops.lanes = group.threads;
    // A tile with its halo seldom divides into tall blocks, and the odd ones out would keep the whole group waiting.
    const Box& box = pipeline.region(id).box;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        if (axis != row_axis(pipeline, id) && box[axis].extent().number() != loops.block[axis])
            loops.block[axis] = std::min(loops.block[axis], 2);
    }
    return loops;
}

Group draft_group(Pipeline& pipeline, const Machine& machine, StageId head, double cost) {
    Group group{draft_loops(pipeline, machine, head), std::vector<int64_t>(pipeline.stage(head).rank)};
    machine.is_gpu ? tile_for_gpu(pipeline, machine, group) : tile_for_cpu(pipeline, machine, group, cost, 128, 1024);
    return group;
}

void refine_group(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots) {
    const Layout layout(pipeline, machine, group, roots);
    if (machine.is_gpu) {
        if (!group.members.empty()) return;  // Their shared memory was reckoned for this tile.
        group.head = Shaper(pipeline, machine, group.head.stage, layout.head).shape();
        return tile_for_gpu(pipeline, machine, group);
    }
    group.head = Shaper(pipeline, machine, group.head.stage, layout.head).shape();
    group.members.clear();
    for (const Kept& kept : layout.members) {
        Stage expanded = pipeline.stage(kept.loops.stage);
        expanded.value = kept.value;
        group.members.push_back(Shaper(pipeline, machine, kept.loops.stage, expanded).shape());
    }
    refine_for_cpu(pipeline, machine, group, roots, layout);
}

}  // namespace weft
