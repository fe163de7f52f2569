#include "compiler/schedule/placement.h"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/planes.h"
#include "compiler/analysis/row_statistics.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"
#include "compiler/schedule/accurate_sums.h"
#include "compiler/schedule/drafts.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/product_shapes.h"
#include "compiler/schedule/shared_slots.h"
#include "compiler/schedule/tiles.h"
#include "compiler/schedule/tiling.h"
#include "compiler/schedule/turns.h"

namespace weft {
namespace {

constexpr double kNever = 1e300;
constexpr int kDeepestInlining = 48;
constexpr size_t kMostMembers = 32;
constexpr double kSmallestTile = 1024;  // On the CPU, in elements of the head.
constexpr double kMostNodes = 2500;
constexpr double kResampledLoads = 6;  // What a read costs whose lanes move by a fraction.

/// One way for a group to get a stage without reading it from global memory.
struct Option {
    double cost = kNever;
    double coverage = 0;  ///< The share of the stage's elements that it computes, repeats included.
    std::optional<Reader> kept;
    double bytes = 0;
    SharedSlots slots;  ///< The group's, with it.
};

using Demands = std::map<size_t, std::vector<Demand>>;  // By draft.

/// Returns how many copies of its code the demands for one element make. Those inside the same loops share one.
double count_copies(const std::vector<Demand>& demands, const Demand& one) {
    std::map<ExprList, double> by_loops;
    for (const Demand& demand : demands) {
        if (demand.access.read != one.access.read || demand.reader != one.reader) continue;
        ExprList variables;
        for (const graph::Range& range : demand.access.ranges) variables.push_back(range.variable);
        by_loops[variables] = std::max(by_loops[variables], demand.copies);
    }
    double copies = 0;
    for (const auto& [variables, each] : by_loops) copies += each;
    return copies;
}

class Placer {
  public:
    Placer(Pipeline& pipeline, const Machine& machine, const Choices& choices, const Wishes& wishes, Doubts& doubts)
        : pipeline_(pipeline),
          machine_(machine),
          choices_(choices),
          wishes_(wishes),
          doubts_(doubts),
          demands_(pipeline.entry.stages.size()),
          work_(demands_.size()),
          upstream_(demands_.size()),
          readers_(demands_.size()),
          forced_(forced_roots(pipeline)),
          nests_(nests_of(pipeline.entry, pipeline.order)),
          reads_(pipeline) {}

    Schedule run() {
        for (const StageId id : pipeline_.order) measure(id);
        for (auto id = pipeline_.order.rbegin(); id != pipeline_.order.rend(); ++id) {
            const StageKind kind = pipeline_.stage(*id).kind;
            if (Draft* host = host_of(*id)) {
                riders_.emplace(host->group.head.stage, *id);
            } else if (kind == StageKind::Update || (kind == StageKind::Pure && forced_[*id]) ||
                       choices_.stored.contains(*id)) {
                start_group(*id);
            } else if (kind == StageKind::Pure && !demands_[*id].empty()) {
                place(*id);
            }
        }
        Schedule schedule;
        for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
            for (size_t i = draft->readers.size(); i-- > 1;) draft->group.members.push_back(draft->readers[i].loops);
            for (auto [rider, end] = riders_.equal_range(draft->group.head.stage); rider != end; ++rider)
                draft->group.siblings.insert(draft->group.siblings.begin(), rider->second);
            schedule.groups.push_back(draft->group);
        }
        return schedule;
    }

  private:
    /// For a rider that nothing places elsewhere: the group of its head, which reads all that it reads.
    Draft* host_of(StageId id) {
        if (!pipeline_.riders.contains(id) || choices_.never_stored.contains(id) ||
            (choices_.stored.contains(id) && !choices_.is_guest(id)))
            return nullptr;
        const auto host = std::ranges::find(drafts_, pipeline_.riders.at(id),
                                            [](const Draft& draft) { return draft.group.head.stage; });
        return host == drafts_.end() ? nullptr : &*host;
    }

    double points_of(StageId id) { return pipeline_.estimate_points(pipeline_.region(id).box); }

    /// Whether a stage is computed once, and may so take any shape that what it reads asks for.
    bool is_plain(StageId id) { return pipeline_.stage(id).kind == StageKind::Pure && !pipeline_.steps.contains(id); }

    /// Of moving all of a stage to or from global memory.
    double traffic_of(StageId id) {
        const double bytes = points_of(id) * bytes_of(pipeline_.stage(id).type);
        return bytes * (bytes < static_cast<double>(machine_.cache_bytes) ? machine_.cached_byte_cost
                                                                          : machine_.memory_byte_cost);
    }

    /// `upstream_` is the price of a stage's inputs to one more group: each is either recomputed or stored.
    void measure(StageId id) {
        Stage& stage = pipeline_.stage(id);
        if (expressions_of(stage).empty()) return;
        work_[id] = measure_work(pipeline_, machine_, id, stage.value);
        if (const auto product = find_large_product(pipeline_, id, stage)) products_.emplace(id, *product);
        std::set<StageId> producers;
        for (const Access& access : accesses_of(pipeline_, stage)) producers.insert(pipeline_[access.read].stage());
        for (const StageId producer : producers) {
            ++readers_[producer];
            if (work_[id].reductions == 0 && points_of(producer) == points_of(id) &&
                (products_.contains(producer) || epilogues_.contains(producer)))
                epilogues_.insert(id);
            const bool is_pure = pipeline_.stage(producer).kind == StageKind::Pure;
            const double recomputed = work_[producer].cost * points_of(producer) + upstream_[producer];
            upstream_[id] += is_pure ? std::min(recomputed, 2 * traffic_of(producer)) : traffic_of(producer);
        }
    }

    /// Of computing one element of a stage in loops of its own.
    double cost_of_stage(StageId id) {
        constexpr double kProductShare = 0.2;  // Its loads are shared, and its arithmetic never waits.
        return work_[id].cost * (products_.contains(id) ? kProductShare : 1);
    }

    Draft draft_of(Group group, double nodes) {
        if (machine_.is_gpu) choices_.adjust(pipeline_, machine_, group);  // A CPU's draft is only a yardstick.
        Draft draft{group, Tiling(pipeline_, machine_, group)};
        draft.tiles = count_tiles(pipeline_, group);
        draft.readers.push_back(
            {group.head, draft.tiling.box,
             estimate_free_points(pipeline_, group.head.stage) * estimate_turns(pipeline_, group.head.stage), nodes});
        return draft;
    }

    void start_group(StageId id) {
        const Group group =
            products_.contains(id)
                ? shape_product(pipeline_, machine_, id, products_.at(id))
                : draft_group(pipeline_, machine_, id,
                              work_[id].cost * estimate_trips(pipeline_, id, pipeline_.stage(id).loops) +
                                  upstream_[id] / points_of(id));
        drafts_.push_back(draft_of(group, static_cast<double>(work_[id].nodes)));
        demand_reads(drafts_.size() - 1, id);
    }

    /// For the draft's newest reader.
    void demand_reads(size_t draft, StageId id) {
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id))) {
            demands_[pipeline_[access.read].stage()][draft].push_back({drafts_[draft].readers.size() - 1, access});
        }
    }

    bool is_staged(const Draft& draft, const std::vector<Demand>& demands) const {
        return machine_.is_gpu && draft.group.head.is_product() && !demands[0].access.ranges.empty();
    }

    Option as_inlined(StageId id, const Draft& draft, const std::vector<Demand>& demands, double reads) {
        if (pipeline_.never_inlined.contains(id) ||
            std::any_of(demands.begin(), demands.end(), [](const Demand& d) { return d.depth >= kDeepestInlining; }))
            return {};
        // A chain of stages that each read the last both inside and outside a reduction doubles at each link.
        constexpr double kMostCopies = 8;
        if (work_[id].reductions > 0 && count_copies(demands, demands[0]) > kMostCopies) return {};
        // Where most elements are never read, inlining saves more than the reader's block, which will shrink.
        const double most_nodes = kMostNodes * (machine_.is_gpu || reads < 0.6 * points_of(id) ? 5 : 1);
        for (const auto& [reader, count] : reads_.per_block(draft, demands, false)) {
            const double nodes = draft.readers[reader].nodes + count * static_cast<double>(work_[id].nodes - 1);
            if (work_[id].nodes > 1 && nodes > most_nodes) return {};
        }
        // A team's reduction, inlined, would be done by each lane alone.
        const double slowdown =
            work_[id].reductions > 0 && shape_loops(pipeline_, machine_, id, pipeline_.stage(id)).is_teamed() ? 8 : 1;
        // Where data choose the element, each of its own reads becomes such a choice.
        const double dearer = cost_of_read(pipeline_, machine_, demands[0].access.read) - machine_.load_cost;
        const Stage& stage = pipeline_.stage(id);
        double cost = work_[id].cost;
        for (const Access& access : dearer > 0 ? accesses_of(pipeline_, pipeline_.stage(id)) : std::vector<Access>()) {
            for (size_t axis = 0; axis < stage.rank; ++axis) {
                const bool is_chosen = !pipeline_.algebra.is_exact(pipeline_[demands[0].access.read].operands[axis]);
                if (is_chosen && pipeline_.algebra.depends_on(access.read, stage.variables[axis])) cost += dearer;
            }
        }
        if (!machine_.is_gpu && is_resampled(pipeline_, demands[0].access.read))
            cost += kResampledLoads * machine_.load_cost * static_cast<double>(work_[id].reads - 1);
        // What a GPU's product stages, it computes with few threads and no registers to spare.
        constexpr double kStagingSlowdown = 4;
        if (is_staged(draft, demands) && reads > 1.5 * points_of(id))
            cost += (kStagingSlowdown - 1) * std::max(cost - machine_.load_cost, 0.0);
        return {reads * cost * slowdown * idleness(draft, id), std::min(reads / points_of(id), 1.0)};
    }

    /// On the CPU. One element is enough if its loops are long.
    double points_in_least_tile(StageId id) {
        const double cost = work_[id].cost * estimate_trips(pipeline_, id, pipeline_.stage(id).loops);
        return std::clamp(machine_.least_task_cost / 8 / std::max(cost, 1.0), 1.0, 256.0);
    }

    /// Work in a group with few tiles leaves the machine idle, where the stage by itself would not.
    double idleness(const Draft& draft, StageId id) {
        if (pipeline_.always_stored.contains(draft.group.head.stage))
            return 1;  // Its parts were cut to fill the machine.
        // A CPU group's tiles are cut again, once its work is known.
        const double tiles =
            machine_.is_gpu ? draft.tiles * draft.group.threads / machine_.threads
                            : std::max(draft.readers[0].points / points_in_least_tile(draft.group.head.stage), 1.0);
        const double own_tiles = points_of(id) * work_[id].cost / (machine_.is_gpu ? 4096 : 1e5);
        return std::max(1.0, std::min(machine_.busy_tiles, own_tiles) / tiles);
    }

    /// A tile around a product is tall only on the axis before its last, and the product's rows must lie there.
    bool keeps_rows_of_product(StageId id) {
        const Stage& stage = pipeline_.stage(id);
        return axis_of(stage, products_.at(id).contraction.rows.back()) + 2 == stage.rank;
    }

    /// A kept stage's team is the whole group. Returns how many times too large that is for its terms.
    double team_excess(StageId id, int threads) {
        return std::max(threads / (2.0 * shape_loops(pipeline_, machine_, id, pipeline_.stage(id)).lanes), 1.0);
    }

    Option as_kept(StageId id, const Draft& draft, const std::vector<Demand>& demands, double reads) {
        const StageId head = draft.group.head.stage;
        const bool is_chosen = choices_.find_local(head, id) != nullptr;  // Its limits are checked afterwards.
        if (!can_keep_stages(pipeline_, machine_, head) || choices_.is_guest(head)) return {};
        if (!is_chosen && (draft.readers.size() > kMostMembers || draft.group.head.is_product())) return {};
        if (!is_chosen && !machine_.is_gpu && products_.contains(id) && (!is_plain(head) || !keeps_rows_of_product(id)))
            return {};
        Reader kept{draft_member(pipeline_, machine_, id, draft.group)};
        for (const Demand& demand : demands) {
            const Reader& reader = draft.readers[demand.reader];
            kept.box =
                hull(kept.box, footprint(pipeline_, demand.access, pipeline_.stage(reader.loops.stage), reader.box));
        }
        if (machine_.is_gpu) take_few_rows_at_once(pipeline_, draft.tiling, kept.box, kept.loops);
        choices_.adjust_member(pipeline_, draft.group, kept.loops);
        if (machine_.is_gpu) kept.box = whole_blocks(pipeline_, kept.loops, kept.box);
        double points = 1;
        double held = 1;
        double gaps = 0;
        const auto chosen_axis = machine_.is_gpu ? chosen_plane_axis(pipeline_, demands[0].access.read) : std::nullopt;
        for (size_t axis = 0; axis < kept.box.size(); ++axis) {
            const auto extent = draft.tiling.largest(pipeline_, kept.box[axis].extent());
            if (!is_chosen && (!extent || (machine_.is_gpu && !extent->number()))) return {};
            const Sym whole = pipeline_.region(id).box[axis].extent();
            const int64_t most = std::max<int64_t>(pipeline_.estimate(extent.value_or(whole)), 1);
            held *= static_cast<double>(most);
            if (axis == chosen_axis) gaps = held * kBankBytes;
            points *= std::min(static_cast<double>(most), pipeline_.estimate_points({pipeline_.region(id).box[axis]}));
        }
        const double bytes = held * bytes_of(pipeline_.stage(id).type) + gaps;
        // On the CPU, ring buffers and narrower tiles will shrink it; on a GPU, the search that wished for it.
        const auto room = static_cast<double>(machine_.local_bytes);
        SharedSlots slots = draft.slots;
        slots.add(pipeline_.stage(id).type, bytes * 1.05 + bundle::kSharedAlignment,
                  std::ranges::min(demands, {}, &Demand::reader).reader);
        const bool is_too_large =
            machine_.is_gpu
                ? slots.total_bytes() > room * (is_wished(id, Placement::Kept) ? 4 : 1)
                : bytes * points / held > room * std::max(draft.readers[0].points / draft.tiles / kSmallestTile, 1.0);
        if (is_too_large && !is_chosen) return {};
        // A CPU group's tiles are cut again, and each of them would repeat a stage that no cut makes smaller.
        const bool is_uncut = !machine_.is_gpu && points >= points_of(id);
        const double final_tiles = std::min(4 * machine_.busy_tiles, draft.readers[0].points / kSmallestTile / 16);
        kept.points =
            points * (is_uncut ? std::max(draft.tiles, final_tiles) : draft.tiles) * estimate_turns(pipeline_, head);
        kept.nodes = static_cast<double>(work_[id].nodes) * block_size(kept.loops);
        // A GPU's whole group waits, however few of its threads have work.
        const double places = !machine_.is_gpu         ? kept.points
                              : kept.loops.is_teamed() ? kept.points * team_excess(id, draft.group.threads)
                                                       : std::max(kept.points, draft.tiles * draft.group.threads);
        const double computing = places *
                                 ((machine_.is_gpu ? work_[id].cost : cost_of_stage(id)) + machine_.local_store_cost) *
                                 idleness(draft, id);
        return {computing + reads * cost_of_read(pipeline_, machine_, demands[0].access.read),
                kept.points / points_of(id), kept, bytes * 1.05 + bundle::kSharedAlignment, slots};
    }

    /// The group that alone reads a stage, if it keeps nothing yet and so may still change its shape.
    std::optional<size_t> sole_reader(StageId id, const Demands& demands) {
        const size_t index = demands.begin()->first;
        const StageId head = drafts_[index].group.head.stage;
        const bool is_sole = demands.size() == 1 && drafts_[index].readers.size() == 1 && is_plain(head);
        return is_sole && !pipeline_.always_stored.contains(id) && !choices_.is_guest(head) ? std::optional(index)
                                                                                            : std::nullopt;
    }

    /// A product is inlined into its element-wise reader, which becomes the product; and into a running maximum, as
    /// its scores.
    bool joins_reader(StageId id, Draft& draft, const std::vector<Demand>& demands) {
        const StageId head = draft.group.head.stage;
        const Choice* choice = choices_.find_local(head, id);
        if (choice != nullptr && choice->place == Choice::Place::Kept) return false;
        const Stage& stage = pipeline_.stage(id);
        const auto expanded = [&](Expr read) {
            return at_point(pipeline_, stage, stage.value, pipeline_.syms(pipeline_[read].operands));
        };
        Stage joined = pipeline_.stage(head);
        if (products_.contains(head)) {
            index::Substitution inlined;
            for (const Demand& demand : demands) {
                if (demand.depth > 0 || demand.access.ranges.empty()) return false;
                inlined[demand.access.read] = expanded(demand.access.read);
            }
            joined.value = replace_in(pipeline_, joined.value, inlined);
            const auto product = find_product(pipeline_, joined);
            if (!product || !product->running || !product->running->inner) return false;
            draft = draft_of(shape_product(pipeline_, machine_, head, *product), draft.readers[0].nodes);
            return true;
        }
        const Expr read = demands[0].access.read;
        const auto is_same = [&](const Demand& demand) {
            return demand.access.read == read && demand.access.ranges.empty() && demand.access.conditions.empty();
        };
        // The reader may give the rows another shape, as a batch of sequences does.
        const ExprList& at = pipeline_[read].operands;
        const auto is_used = [&](Expr variable) { return pipeline_.algebra.depends_on(read, variable); };
        const bool is_reshaped = !joined.variables.empty() && at.back() == joined.variables.back() &&
                                 points_of(head) == points_of(id) && std::ranges::all_of(joined.variables, is_used);
        if (!std::all_of(demands.begin(), demands.end(), is_same) || (at != joined.variables && !is_reshaped))
            return false;
        joined.value = expanded(read);
        const auto product = find_large_product(pipeline_, head, joined);
        if (!product) return false;
        products_.emplace(head, *product);
        draft = draft_of(shape_product(pipeline_, machine_, head, *product), draft.readers[0].nodes);
        return true;
    }

    /// On a GPU, a team's reduction of a row can be kept only by tiles that are whole rows.
    std::optional<Draft> as_rows(StageId id, const Draft& draft, const std::vector<Demand>& demands) {
        const Loops& head = draft.group.head;
        const ExprList& variables = pipeline_.stage(head.stage).variables;
        const auto source = machine_.is_gpu ? reduction_behind(pipeline_, id) : std::nullopt;
        if (!source || variables.size() < 2 || head.is_teamed() || head.is_product()) return std::nullopt;
        const auto is_row = [&](const Demand& demand) {
            return pipeline_[demand.access.read].operands == ExprList(variables.begin(), variables.end() - 1);
        };
        const Loops team = shape_loops(pipeline_, machine_, *source, pipeline_.stage(*source));
        if (!team.is_teamed() || !std::all_of(demands.begin(), demands.end(), is_row)) return std::nullopt;
        // Larger groups leave fewer rows in flight, which then stay in the first cache from pass to pass.
        const double pairs = pipeline_.estimate_points({pipeline_.region(head.stage).box.back()}) / team.run / 2;
        const int threads =
            team.lanes < machine_.threads ? team.lanes : std::clamp(power_at_most(pairs), team.lanes, 2 * team.lanes);
        return draft_of(draft_rows(pipeline_, machine_, head.stage, threads), draft.readers[0].nodes);
    }

    /// On a GPU, a tile takes a few whole rows if any piece of a row needs all of the stage's, as a butterfly does.
    std::optional<Draft> as_whole_rows(StageId id, const Draft& draft, const std::vector<Demand>& demands) {
        constexpr double kLongestRow = 2048;
        const Loops& head = draft.group.head;
        const size_t row = row_axis(pipeline_, head.stage).value_or(0);
        const size_t own = row_axis(pipeline_, id).value_or(0);
        if (!machine_.is_gpu || row == 0 || own == 0 || head.is_teamed() || head.is_product()) return std::nullopt;
        const Sym extent = pipeline_.region(head.stage).box[row].extent();
        const auto length = static_cast<double>(extent.number().value_or(INT32_MAX));
        Box needed;
        for (const Demand& demand : demands) {
            if (!demand.access.ranges.empty()) return std::nullopt;
            needed = hull(needed, footprint(pipeline_, demand.access, pipeline_.stage(head.stage), draft.tiling.box));
        }
        const auto width = draft.tiling.largest(pipeline_, needed[own].extent());
        if (length > kLongestRow || pipeline_.region(id).box[own].extent() != extent || !draft.tiling.axes[row].index ||
            (width &&
             static_cast<double>(pipeline_.estimate(*width)) < length / 2 + static_cast<double>(draft.group.tile[row])))
            return std::nullopt;
        Group group = draft.group;
        std::fill_n(group.head.block.begin(), row, 1);
        std::fill_n(group.tile.begin(), row, 1);
        group.tile[row] = 0;
        group.tile[row - 1] = power_at_most(4 * group.threads / length);
        return draft_of(group, draft.readers[0].nodes);
    }

    /// On a GPU, a tile grows taller while much of what it would keep is halo, and there is room to spare.
    std::optional<Draft> as_taller(StageId id, const Draft& draft, const std::vector<Demand>& demands) {
        constexpr double kMostCoverage = 1.3;
        const auto row = row_axis(pipeline_, draft.group.head.stage);
        if (!machine_.is_gpu || row.value_or(0) == 0 || draft.group.head.is_teamed()) return std::nullopt;
        const auto height_of = [&](StageId stage) {
            const auto axis = row_axis(pipeline_, stage);
            return axis.value_or(0) == 0 ? 0 : pipeline_.estimate_points({pipeline_.region(stage).box[*axis - 1]});
        };
        // A coarser stage is too small a part of the work to pay for the groups that are lost.
        if (height_of(id) < 0.75 * height_of(draft.group.head.stage)) return std::nullopt;
        const double reads = reads_.in_all(draft, demands);
        std::optional<Draft> best;
        for (Option kept = as_kept(id, draft, demands, reads); kept.kept && kept.coverage > kMostCoverage;) {
            Group group = best ? best->group : draft.group;
            group.tile[*row - 1] *= 2;
            Draft taller = draft_of(group, draft.readers[0].nodes);
            const Option next = as_kept(id, taller, demands, reads);
            if (!next.kept || next.coverage > 0.9 * kept.coverage || taller.tiles < 4 * machine_.busy_tiles ||
                next.bytes > static_cast<double>(std::min<int64_t>(machine_.local_bytes, int64_t{128} * group.threads)))
                break;
            kept = next;
            best = std::move(taller);
        }
        return best;
    }

    /// Whether a loop's body reads a stage from outside it that is more than a view.
    bool would_be_repeated(StageId id, const Demands& demands) {
        constexpr double kLeastCost = 6;
        const auto is_inside = [&](const auto& reader) {
            return nests_[drafts_[reader.first].group.head.stage] != nests_[id];
        };
        return (work_[id].reads > 1 || work_[id].reductions > 0 || work_[id].cost > machine_.load_cost + kLeastCost) &&
               std::ranges::any_of(demands, is_inside);
    }

    bool runs_over_product(StageId id) {
        const auto is_product = [&](const Access& access) {
            return products_.contains(pipeline_[access.read].stage());
        };
        const auto running = products_.contains(id) ? products_.at(id).running : std::nullopt;
        return running && std::ranges::any_of(accesses_in(pipeline_, {running->exponent}), is_product);
    }

    void place(StageId id) {
        const Demands demands = std::move(demands_[id]);
        if (would_be_repeated(id, demands) && !choices_.never_stored.contains(id)) return start_group(id);
        // Only at the head of a group does a running maximum take in the product that gives its scores.
        if (runs_over_product(id) && !choices_.never_stored.contains(id)) return start_group(id);
        const auto index = sole_reader(id, demands);
        if (!index) return weigh_places(id, demands);
        if (products_.contains(id) && joins_reader(id, drafts_[*index], demands.at(*index)))
            return pass_on_demands(id, *index, demands.at(*index));
        std::optional<Draft> other = as_rows(id, drafts_[*index], demands.at(*index));
        if (!other) other = as_whole_rows(id, drafts_[*index], demands.at(*index));
        if (!other) other = as_taller(id, drafts_[*index], demands.at(*index));
        if (other) std::swap(*other, drafts_[*index]);
        weigh_places(id, demands);
        if (other && drafts_[*index].readers.size() == 1) std::swap(*other, drafts_[*index]);
    }

    /// Of the arguments that a stage reads and its readers read too, which a group of its own would fetch again.
    double traffic_repeated(StageId id, const Demands& demands) {
        std::set<StageId> inputs;
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id)))
            inputs.insert(pipeline_[access.read].stage());
        // Stored, a row's statistic would take the reduction behind it out of the row's tile.
        const Group& group = drafts_[demands.begin()->first].group;
        const bool is_in_row =
            machine_.is_gpu && demands.size() == 1 && group.tile.size() > 1 && group.tile.back() == 0;
        if (const auto source = is_in_row ? reduction_behind(pipeline_, id) : std::nullopt) {
            for (const Access& access : accesses_of(pipeline_, pipeline_.stage(*source)))
                inputs.insert(pipeline_[access.read].stage());
        }
        double traffic = 0;
        for (const StageId input : inputs) {
            const auto reads_it = [&](const auto& reader) { return demands_[input].contains(reader.first); };
            if (pipeline_.stage(input).kind == StageKind::Input && std::ranges::all_of(demands, reads_it))
                traffic += traffic_of(input);
        }
        return traffic;
    }

    /// What a GPU saves by storing a stage in place of its one producer, which it reads with no halo, and which is too
    /// costly to compute as many `times` as the stage's readers would.
    double trip_saved(StageId id, double times) {
        constexpr int64_t kMostPlanes = 16;
        const Stage& stage = pipeline_.stage(id);
        const std::vector<Access> accesses = accesses_of(pipeline_, pipeline_.stage(id));
        if (!machine_.is_gpu || accesses.empty()) return 0;
        const StageId producer = pipeline_[accesses[0].read].stage();
        const auto has_no_halo = [&](const Access& access) {
            const graph::Node& read = pipeline_[access.read];
            bool is_alike = read.stage() == producer && read.operands.size() == stage.rank;
            for (size_t axis = 0; is_alike && axis < stage.rank; ++axis) {
                is_alike = read.operands[axis] == stage.variables[axis] ||
                           pipeline_.region(id).box[axis].extent().number().value_or(INT64_MAX) <= kMostPlanes;
            }
            return is_alike;
        };
        const bool is_replaced = pipeline_.stage(producer).kind == StageKind::Pure && !forced_[producer] &&
                                 readers_[producer] == 1 && std::ranges::all_of(accesses, has_no_halo) &&
                                 (times - 1) * work_[producer].cost * points_of(producer) > 2 * traffic_of(producer);
        return is_replaced ? machine_.dispatch_cost + 2 * traffic_of(producer) : 0;
    }

    bool is_wished(StageId id, Placement placement) const {
        return wishes_.contains(id) && wishes_.at(id) == placement;
    }

    void weigh_places(StageId id, const Demands& demands) {
        double whole_cost =
            machine_.dispatch_cost + points_of(id) * cost_of_stage(id) + traffic_of(id) + traffic_repeated(id, demands);
        double local_cost = 0;
        double coverage = 0;
        double times = 0;
        std::map<size_t, Option> options;
        for (const auto& [index, of_draft] : demands) {
            const Draft& draft = drafts_[index];
            const double reads = reads_.in_all(draft, of_draft);
            whole_cost += reads * cost_of_read(pipeline_, machine_, of_draft[0].access.read) +
                          std::min(reads / points_of(id), 1.0) * traffic_of(id);
            Option best = as_inlined(id, draft, of_draft, reads);
            if (const Choice* choice = choices_.find_local(draft.group.head.stage, id)) {
                if (choice->place == Choice::Place::Kept) best = as_kept(id, draft, of_draft, reads);
            } else if (is_wished(id, Placement::Kept) ||
                       best.cost >
                           (is_wished(id, Placement::Inlined) ? kNever / 2 : reads * (machine_.load_cost + 1))) {
                Option kept = as_kept(id, draft, of_draft, reads);
                if (kept.cost < (is_wished(id, Placement::Kept) ? kNever : best.cost)) best = std::move(kept);
            }
            local_cost += best.cost;
            coverage += best.coverage;
            times += best.kept ? best.coverage : reads / points_of(id);
            options[index] = std::move(best);
        }
        // One product's result is stored in any case, and as well with its epilogue as without.
        const auto stages_it = [&](const auto& reader) { return is_staged(drafts_[reader.first], reader.second); };
        const bool is_between_products =
            epilogues_.contains(id) && work_[id].nodes > 1 && std::ranges::any_of(demands, stages_it);
        whole_cost -= is_between_products ? machine_.dispatch_cost + 2 * traffic_of(id) : trip_saved(id, times);
        // The overlap of tiles is mostly served from cache, so only a second group pays in full for its inputs.
        double repeats = std::max(coverage - 1, 0.0);
        // An input that is stored for the second group is stored whole, though that group reads only half of it.
        if (!machine_.is_gpu && demands.size() > 1 && repeats > 0.4) repeats = std::max(repeats, 1.0);
        local_cost += repeats * upstream_[id] * (demands.size() > 1 ? 1 : machine_.is_gpu ? 0.2 : 0.3);
        // Left in a product, a widening cast lets it use the narrow type.
        const Expr value = pipeline_.stage(id).value;
        const Expr narrow = narrow_form(pipeline_, value);
        const bool only_widens =
            work_[id].nodes == 2 && narrow != value && pipeline_[narrow].op == Op::Read && local_cost < kNever;
        // In several groups, a float sum would have to give up its team or its panels to have one value in all.
        const bool has_one_home =
            demands.size() > 1 && work_[id].reductions > 0 && depends_on_order(pipeline_, pipeline_.stage(id).value) &&
            (products_.contains(id) || shape_loops(pipeline_, machine_, id, pipeline_.stage(id)).is_teamed());
        doubts_[id] = std::min(whole_cost, local_cost) *
                      (std::min(whole_cost, local_cost) / std::max({whole_cost, local_cost, 1.0}));
        const bool is_better_stored = wishes_.contains(id) ? is_wished(id, Placement::Stored) || local_cost >= kNever
                                                           : whole_cost < local_cost && !only_widens;
        if ((pipeline_.always_stored.contains(id) || has_one_home || is_better_stored) &&
            !choices_.never_stored.contains(id))
            return start_group(id);

        for (const auto& [index, option] : options) {
            if (option.kept) {
                drafts_[index].readers.push_back(*option.kept);
                drafts_[index].slots = option.slots;
                demand_reads(index, id);
            } else {
                pass_on_demands(id, index, demands.at(index));
            }
        }
    }

    /// Inlines a stage: what it reads, its readers now read.
    void pass_on_demands(StageId id, size_t draft, const std::vector<Demand>& demands) {
        for (const auto& [reader, count] : reads_.per_block(drafts_[draft], demands, false)) {
            drafts_[draft].readers[reader].nodes += count * static_cast<double>(work_[id].nodes - 1);
            if (choices_.never_stored.contains(id) && drafts_[draft].readers[reader].nodes > Choices::kMostNodes)
                throw too_much_inlining(pipeline_, id, choices_.never_stored.at(id));
        }
        const Stage& stage = pipeline_.stage(id);
        std::unordered_set<uint64_t> seen;
        for (const Demand& demand : demands) {
            if (!seen.insert(uint64_t{demand.access.read} << 32U | demand.reader).second) continue;
            index::Substitution arguments;
            for (size_t axis = 0; axis < stage.rank; ++axis)
                arguments[stage.variables[axis]] = pipeline_[demand.access.read].operands[axis];
            const Expr value = pipeline_.algebra.substitute(stage.value, arguments);
            const double copies = count_copies(demands, demand);
            for (const Access& access : accesses_in(pipeline_, {value}, demand.access.ranges)) {
                demands_[pipeline_[access.read].stage()][draft].push_back(
                    {demand.reader, access, demand.depth + 1, copies});
            }
        }
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const Choices& choices_;
    const Wishes& wishes_;
    Doubts& doubts_;
    std::vector<Demands> demands_;
    std::vector<Work> work_;
    std::vector<double> upstream_;
    std::vector<int> readers_;  ///< How many stages read each.
    std::vector<bool> forced_;
    std::vector<Nest> nests_;
    std::vector<Draft> drafts_;
    std::map<StageId, Product> products_;
    std::multimap<StageId, StageId> riders_;  ///< By the head of their group.
    std::set<StageId> epilogues_;             ///< The stages that follow from a product element by element.
    ReadCounter reads_;
};

}  // namespace

std::vector<bool> forced_roots(Pipeline& pipeline) {
    std::vector<bool> forced(pipeline.entry.stages.size());
    for (const auto& [id, parameter] : pipeline.homes) {
        forced[id] = true;
        // What is copied back into an `inout` array may depend on the old contents, so it must be complete by then.
        if (pipeline.entry.parameters[parameter].role != graph::Role::InOut) continue;
        for (const Access& access : accesses_of(pipeline, pipeline.stage(id)))
            forced[pipeline[access.read].stage()] = true;
    }
    for (const auto& [id, step] : pipeline.steps) forced[id] = true;
    for (const auto& [id, carried] : pipeline.overwrites) forced[id] = true;
    for (const StageId id : pipeline.snapshots) forced[id] = true;
    for (const auto& [id, parts] : pipeline.scan_parts) forced[parts.helper] = true;
    for (const StageId id : pipeline.order) {
        const Stage& stage = pipeline.stage(id);
        if (is_in_place(stage)) forced[stage.source] = true;
        if (stage.kind != StageKind::Launched) continue;
        for (const graph::Binding& binding : pipeline.entry.launches[stage.launch].bindings) {
            if (binding.before) forced[*binding.before] = true;
        }
    }
    return forced;
}

Schedule place_stages(Pipeline& pipeline, const Machine& machine, const Choices& choices, const Wishes& wishes,
                      Doubts& doubts) {
    return Placer(pipeline, machine, choices, wishes, doubts).run();
}

}  // namespace weft
