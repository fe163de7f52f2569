// The price of a kernel loop, and the search for its lines, threads and teams.
#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/cost.h"
#include "compiler/schedule/kernel_loops.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/motion.h"

namespace weft {
namespace {

// In cycles of an H100's multiprocessor, which starts four warps' instructions in each, and one pass of a warp's
// access.
constexpr double kCyclesPerNanosecond = 1.7;
constexpr double kIssuePorts = 4;
constexpr double kDependentCycles = 3;  // Between two instructions of one thread.
constexpr double kSharedWait = 30;      // For shared memory, a shuffle or a barrier.
constexpr double kGlobalWait = 200;
constexpr double kFarBytesPerCycle = 40;  // From the second-level cache.
constexpr double kNearBytes = 160 << 10;  // What stays in the first.
constexpr double kOperationsOfAxis = 8;   // To find a point's place along it.
constexpr double kWarp = 32;
constexpr int kRun = 4;

/// What does not depend on a part's shape.
struct PartWork {
    struct Reach {
        StageId array = 0;
        double times = 1;  ///< For each point.
        bool is_term = false;
        double term_bytes = 0;           ///< From one term to the next.
        std::vector<double> axis_bytes;  ///< From one point to the next, along each axis.
    };

    std::vector<double> extents;
    double operations = 0;       ///< Of one point, outside its reductions.
    double term_operations = 0;  ///< Inside them.
    double terms = 0;
    double steps = 1;
    double joins = 0;  ///< The words that a team would join; or 0 if it can have none.
    std::vector<Reach> reaches;

    PartWork(Pipeline& pipeline, const Machine& machine, const LoopBody::Part& part) {
        const Stage& stage = part.stage;
        for (size_t axis = 0; axis < stage.rank; ++axis)
            extents.push_back(is_free(stage, axis) ? pipeline.estimate_points({pipeline.region(part.id).box[axis]})
                                                   : 1);
        steps = estimate_trips(pipeline, part.id, stage.loops);
        for (const Expr reduce : outer_reductions(pipeline, {stage.value})) {
            term_operations += measure_work(pipeline, machine, part.id, reduce).cost;
            terms += estimate_trips(pipeline, part.id, pipeline[reduce].ranges());
            if (stage.kind == StageKind::Pure && can_team(pipeline, stage.value))
                joins += std::max(bytes_of(pipeline[reduce].type) / 4, 1);
        }
        operations = std::max(measure_work(pipeline, machine, part.id, stage.value).cost - term_operations, 0.0) +
                     machine.load_cost;
        for (const Access& access : part.accesses) {
            const graph::Node& read = pipeline[access.read];
            const auto bytes_along = [&](Expr variable) {
                const Motion motion = motion_of(pipeline, access.read, variable);
                return motion.chosen_bytes > 0 ? kGpuLineBytes : std::abs(motion.stride) * bytes_of(read.type);
            };
            Reach reach{pipeline.owner_of(read.stage()), estimate_trips(pipeline, part.id, access.ranges),
                        access.ranges.size() > stage.loops.size()};
            if (reach.is_term) reach.term_bytes = bytes_along(access.ranges.back().variable);
            for (size_t axis = 0; axis < stage.rank; ++axis)
                reach.axis_bytes.push_back(is_free(stage, axis) ? bytes_along(places_of(stage)[axis]) : 0);
            reaches.push_back(std::move(reach));
        }
    }
};

class Pricer {
  public:
    Pricer(Pipeline& pipeline, const Machine& machine, const LoopBody& body) : pipeline_(pipeline), machine_(machine) {
        for (const LoopBody::Part& part : body.parts) works_.emplace_back(pipeline, machine, part);
    }

    const PartWork& work_of(size_t part) const { return works_[part]; }

    /// Returns the nanoseconds of one run of a part, in all workgroups.
    double price(const KernelLoop& loop, size_t part, int team) const {
        const PartWork& work = works_[part];
        std::vector<double> extents = work.extents;
        if (loop.lines) extents[loop.lines->part_axes[part]] = static_cast<double>(loop.tile);
        // Threads are dealt out over the bounds of all axes but the outermost, and some then find no point.
        double points = 1;
        double places = 1;
        double placing = kOperationsOfAxis;
        for (size_t axis = 0; axis < extents.size(); ++axis) {
            const double most =
                loop.lines && axis == loop.lines->part_axes[part] ? extents[axis] : loop.body.parts[part].extents[axis];
            placing += places > 1 && most > 1 ? kOperationsOfAxis : 0;
            places *= places > 1 ? most : extents[axis];
            points *= extents[axis];
        }
        const double warps = std::ceil(points * team / kWarp);
        const double rounds = std::ceil(places * team / loop.threads);
        const double join_steps = work.joins * std::log2(team);
        const double operations = work.steps * (work.operations + work.term_operations / team) + 6 * join_steps;
        const double all_operations =
            warps * operations + std::max(places * team, 1.0 * loop.threads) / kWarp * placing;

        double passes = 0;
        double far_bytes = 0;
        double wait = kSharedWait;
        double term_wait = kSharedWait;
        for (const PartWork::Reach& reach : work.reaches) {
            if (loop.holds(reach.array)) continue;
            const double bytes = bytes_in_warp(reach, extents, team);
            const double count = warps * (reach.is_term ? std::ceil(reach.times / team) : reach.times);
            const bool is_far = is_beyond_first_cache(loop, reach.array);
            passes += count * std::ceil(bytes / kGpuLineBytes);
            far_bytes += is_far ? count * bytes / 4 : 0;
            if (!reach.is_term || is_far) (reach.is_term ? term_wait : wait) = kGlobalWait;
        }
        const double busy = std::max({all_operations / kIssuePorts, passes, far_bytes / kFarBytesPerCycle});
        const double waits = work.steps * (wait + std::ceil(work.terms / team / kRun) * term_wait) +
                             join_steps * kSharedWait * (machine_.subgroup_lanes > 1 ? 1 : 3);
        const double latency = rounds * ((operations + placing) * kDependentCycles + waits) + kSharedWait;

        const double groups =
            loop.lines ? std::ceil(pipeline_.estimate_points({loop.lines->bounds}) / static_cast<double>(loop.tile))
                       : 1;
        const double on_unit = std::ceil(groups / machine_.compute_units);
        constexpr double kMostResident = 32;
        const double resident =
            std::floor(std::clamp(std::min(machine_.unit_threads / loop.threads,
                                           machine_.unit_shared_bytes / static_cast<double>(loop.held_bytes + 1024)),
                                  1.0, kMostResident));
        return std::hypot(busy * on_unit, latency * std::ceil(on_unit / resident)) / kCyclesPerNanosecond;
    }

  private:
    /// Returns the bytes of the cache lines that a warp's access touches.
    static double bytes_in_warp(const PartWork::Reach& reach, const std::vector<double>& extents, int team) {
        double bytes = 4;
        const auto spread = [&](double count, double step) {
            bytes = step >= kGpuLineBytes ? std::max<double>(bytes, kGpuLineBytes) * count : bytes + (count - 1) * step;
        };
        spread(team, reach.term_bytes);
        double left = kWarp / team;
        for (size_t axis = extents.size(); axis-- > 0 && left > 1;) {
            spread(std::min(left, extents[axis]), reach.axis_bytes[axis]);
            left /= extents[axis];
        }
        return bytes;
    }

    bool is_beyond_first_cache(const KernelLoop& loop, StageId array) const {
        double bytes =
            pipeline_.estimate_points(pipeline_.stored_region(array).box) * bytes_of(pipeline_.stage(array).type);
        if (loop.lines && loop.lines->array_axes.contains(array))
            bytes /= std::min(pipeline_.estimate_points({loop.lines->bounds}) / static_cast<double>(loop.tile),
                              machine_.compute_units);
        return bytes > 2 * kNearBytes;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    std::vector<PartWork> works_;
};

Group plain_group(Pipeline& pipeline, StageId id) {
    const size_t rank = pipeline.stage(id).rank;
    return {.head = {id, std::vector<int>(rank, 1)}, .tile = std::vector<int64_t>(rank, 0)};
}

/// Returns the schedule with plain groups for all that a loop's groups store or keep.
std::optional<Schedule> with_plain_groups(Pipeline& pipeline, Schedule schedule, const LoopSite& site) {
    const std::vector<size_t> numbers = groups_in(site, schedule);
    std::set<StageId> added;
    for (const size_t number : numbers) {
        for (const Loops& member : schedule.groups[number].members) added.insert(member.stage);
    }
    const bool keeps_stages = !added.empty();
    for (const size_t number : numbers) {
        Group& group = schedule.groups[number];
        Group plain = plain_group(pipeline, group.head.stage);
        // A kept stage may read a sibling, which must then be stored before it.
        if (keeps_stages) added.insert(group.siblings.begin(), group.siblings.end());
        if (!keeps_stages) plain.siblings = group.siblings;
        group = std::move(plain);
    }
    for (const StageId id : added) {
        if (std::ranges::count(site.stages, id) == 0) return std::nullopt;
        schedule.groups.push_back(plain_group(pipeline, id));
    }
    std::ranges::stable_sort(schedule.groups, {},
                             [&](const Group& group) { return std::ranges::find(pipeline.order, group.head.stage); });
    return schedule;
}

class Shaper {
  public:
    Shaper(Pipeline& pipeline, const Machine& machine, Schedule& schedule)
        : pipeline_(pipeline), machine_(machine), schedule_(schedule), model_(pipeline, machine) {}

    void shape(const LoopSite& site) {
        auto plain = with_plain_groups(pipeline_, schedule_, site);
        const auto body = plain ? LoopBody::of(pipeline_, machine_, *plain, site) : std::nullopt;
        if (!plain || !body) return;
        Best best{price_as_it_is(*body) * (1 - machine_.search_margin)};
        const Pricer pricer(pipeline_, machine_, *body);
        KernelLoop whole(pipeline_, *body, std::nullopt);
        try_threads(pricer, whole, *plain, best);
        for (size_t axis = 0; axis < body->parts[0].stage.rank; ++axis) {
            KernelLoop loop(pipeline_, *body, body->lines_along(pipeline_, axis));
            const double count = loop.lines ? pipeline_.estimate_points({loop.lines->bounds}) : 0;
            for (; static_cast<double>(loop.tile) < count && loop.tile <= machine_.most_threads; loop.tile *= 2)
                try_threads(pricer, loop, *plain, best);
        }
        if (!best.schedule) return;
        schedule_ = std::move(*best.schedule);
        for (const auto& [id, price] : best.prices) known_prices_[id] = price;
    }

  private:
    struct Best {
        double price = 0;  ///< Of a turn.
        std::optional<Schedule> schedule;
        std::map<StageId, double> prices;  ///< Of one run of each group.
    };

    double price_as_it_is(const LoopBody& body) {
        const std::set<StageId> roots = roots_of(pipeline_, schedule_);
        double total = 0;
        for (const LoopBody::Part& part : body.parts) {
            const auto group =
                std::ranges::find(schedule_.groups, part.id, [](const Group& one) { return one.head.stage; });
            if (group == schedule_.groups.end()) continue;
            if (!known_prices_.contains(part.id)) {
                const Price price = model_.price(*group, Layout(pipeline_, machine_, *group, roots), roots);
                known_prices_[part.id] =
                    price.nanoseconds(machine_, machine_.compute_units) / estimate_turns(pipeline_, part.id);
            }
            total += known_prices_[part.id] * part.likely_runs;
        }
        return total;
    }

    void try_threads(const Pricer& pricer, KernelLoop& loop, Schedule& plain, Best& best) {
        loop.hold_arrays(pipeline_, machine_);
        for (loop.threads = static_cast<int>(kWarp); loop.threads <= machine_.most_threads; loop.threads *= 2) {
            Best tried;
            for (size_t number = 0; number < loop.body.parts.size(); ++number) {
                const LoopBody::Part& part = loop.body.parts[number];
                tried.prices[part.id] = shape_part(pricer, loop, number, plain.groups[part.group]);
                tried.price += tried.prices[part.id] * part.likely_runs;
            }
            if (tried.price >= best.price || !loop.set_stint(plain)) continue;
            tried.schedule = plain;
            best = std::move(tried);
        }
    }

    /// Gives a group the loop's shape and its cheapest team, and returns its price.
    static double shape_part(const Pricer& pricer, const KernelLoop& loop, size_t part, Group& group) {
        const PartWork& work = pricer.work_of(part);
        std::ranges::fill(group.tile, 0);
        if (loop.lines) group.tile[loop.lines->part_axes[part]] = loop.tile;
        group.threads = loop.threads;
        double least = INFINITY;
        for (int team = 1; team <= (work.joins > 0 ? kWarp : 1); team *= 2) {
            const double price = pricer.price(loop, part, team);
            if (price < least) group.head.lanes = team;
            least = std::min(least, price);
        }
        group.head.run = work.joins > 0 && group.head.lanes == 1 && work.terms >= 2 * kRun ? kRun : 1;
        return least;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    Schedule& schedule_;
    CostModel model_;
    std::map<StageId, double> known_prices_;  ///< By head: of one run of its group, as the schedule now stands.
};

}  // namespace

void shape_kernel_loops(Pipeline& pipeline, const Machine& machine, Schedule& schedule, const Choices& choices) {
    if (!machine.is_gpu) return;
    const std::vector<LoopSite> sites = find_loop_sites(pipeline);
    Shaper shaper(pipeline, machine, schedule);
    // Inner loops first, so that an outer one has to beat what they can do alone.
    for (auto site = sites.rbegin(); site != sites.rend(); ++site) {
        const auto is_chosen = [&](size_t number) { return choices.touches(schedule.groups[number]); };
        if (std::ranges::none_of(groups_in(*site, schedule), is_chosen)) shaper.shape(*site);
    }
}

double price_turn(Pipeline& pipeline, const Machine& machine, const Schedule& schedule, const KernelLoop& loop) {
    const Pricer pricer(pipeline, machine, loop.body);
    double total = 0;
    for (size_t number = 0; number < loop.body.parts.size(); ++number) {
        const LoopBody::Part& part = loop.body.parts[number];
        total += part.likely_runs * pricer.price(loop, number, schedule.groups[part.group].head.lanes);
    }
    return total;
}

}  // namespace weft
