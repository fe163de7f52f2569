#include "compiler/schedule/bands.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/tiles.h"

namespace weft {
namespace {

constexpr double kMostLocalBytes = 64 << 20;

/// What one group does to arrays, when it is cut into lines along one axis.
struct Lines {
    size_t axis = 0;
    Bounds bounds;
    std::set<StageId> written;
    /// By array: a bit for each of its axes along which a tile stays within its own lines.
    std::map<StageId, uint32_t> touched;
};

std::vector<StageId> stored_by(const Group& group) {
    std::vector<StageId> stored = group.siblings;
    for (const Loops& version : group.earlier) stored.push_back(version.stage);
    stored.push_back(group.head.stage);
    return stored;
}

std::optional<StageId> stepped_of(const Pipeline& pipeline, const Group& group) {
    const auto step = pipeline.steps.find(group.head.stage);
    return step == pipeline.steps.end() ? std::nullopt : std::optional(step->second.stepped);
}

class Bander {
  public:
    Bander(Pipeline& pipeline, const Machine& machine, const Schedule& schedule)
        : pipeline_(pipeline), machine_(machine), groups_(schedule.groups), roots_(roots_of(pipeline, schedule)) {}

    /// Nothing if the group cannot be cut so.
    const std::optional<Lines>& lines_of(size_t number, size_t axis) {
        const auto [found, is_new] = lines_.try_emplace({number, axis});
        if (is_new && can_cut(groups_[number], axis)) found->second = find_lines(groups_[number], axis);
        return found->second;
    }

    /// Whether the group after those of `band`, which starts at `first`, can join them with these lines.
    bool can_join(size_t first, const std::vector<Lines>& band, const Lines& next) const {
        const auto place_of = [&](size_t number) {
            return std::ranges::find(pipeline_.order, groups_[number].head.stage);
        };
        const auto parts_them = [&](StageId id) {
            return is_fence(pipeline_.stage(id)) || pipeline_.hand_backs.contains(id);
        };
        if (next.bounds != band[0].bounds || std::any_of(place_of(first), place_of(first + band.size()), parts_them))
            return false;
        const auto keeps_to_lines = [](const Lines& user, const Lines& writer) {
            return std::ranges::all_of(writer.written, [&](StageId array) {
                return !user.touched.contains(array) || (user.touched.at(array) >> writer.axis & 1U) != 0;
            });
        };
        return std::ranges::all_of(
            band, [&](const Lines& other) { return keeps_to_lines(next, other) && keeps_to_lines(other, next); });
    }

    /// Drops the steps at either end whose turn has more of them outside, and finds the local arrays.
    Band finish(size_t first, std::vector<Lines> band) {
        const auto share_turns = [&](size_t before) {
            return before + 1 < groups_.size() && stepped_of(pipeline_, groups_[before]) &&
                   stepped_of(pipeline_, groups_[before]) == stepped_of(pipeline_, groups_[before + 1]);
        };
        for (; !band.empty() && first > 0 && share_turns(first - 1); ++first) band.erase(band.begin());
        while (!band.empty() && share_turns(first + band.size() - 1)) band.pop_back();
        Band made{first, band.size()};
        for (const Lines& lines : band) {
            for (const StageId array : lines.written) {
                const double bytes = bytes_in_line(array, lines.axis) * static_cast<double>(line_count(first));
                if (bytes <= kMostLocalBytes && !is_needed_outside(array, made)) made.local[array] = lines.axis;
            }
        }
        return made;
    }

    /// Infinite unless it is known.
    double bytes_in_line(StageId array, size_t axis) const {
        double bytes = bytes_of(pipeline_.stage(array).type);
        const Box& box = pipeline_.stored_region(array).box;
        for (size_t other = 0; other < box.size(); ++other) {
            const auto extent = other == axis ? 1 : box[other].extent().number();
            bytes *= extent ? static_cast<double>(std::max<int64_t>(*extent, 1)) : INFINITY;
        }
        return bytes;
    }

  private:
    int64_t line_count(size_t number) const {
        const Group& group = groups_[number];
        return group.fused_axis ? group.tile[*group.fused_axis] : 1;
    }

    bool can_cut(const Group& group, size_t axis) const {
        const StageId head = group.head.stage;
        const Bounds& bounds = pipeline_.region(head).box[axis];
        const auto stepped = stepped_of(pipeline_, group);
        const auto is_plain = [&](StageId id) {
            return is_free(pipeline_.stage(id), axis) && pipeline_.region(id).box[axis] == bounds &&
                   !pipeline_.scan_parts.contains(id) && !pipeline_.is_displaced(id) &&
                   !pipeline_.rings.contains(pipeline_.owner_of(id));
        };
        return !machine_.is_gpu && bounds.low.number() && bounds.extent().number().value_or(2) > 1 &&
               pipeline_.algebra.is_fixed(bounds.high.expr) && std::ranges::all_of(stored_by(group), is_plain) &&
               (!stepped || (axis < pipeline_.stage(*stepped).rank && is_free(pipeline_.stage(*stepped), axis)));
    }

    std::optional<Lines> find_lines(Group group, size_t axis) {
        if (group.fused_axis != axis) group.tile[axis] = 1;
        group.fused_axis = axis;
        const Layout layout(pipeline_, machine_, group, roots_);
        if (!layout.tiling.axes[axis].index) return std::nullopt;
        Lines lines{axis, pipeline_.region(group.head.stage).box[axis]};
        const Bounds own = layout.tiling.box[axis];
        for (auto& [id, stage] : computed_stages(pipeline_, group, layout)) {
            const auto kept = std::ranges::find(layout.members, id, [](const Kept& one) { return one.loops.stage; });
            Box box = kept != layout.members.end() ? kept->box : pipeline_.region(id).box;
            if (kept == layout.members.end()) box[axis] = own;
            for (const Access& access : accesses_of(pipeline_, stage)) {
                const StageId read = pipeline_[access.read].stage();
                if (!roots_.contains(read)) continue;
                const Box used = footprint(pipeline_, access, stage, box);
                uint32_t& within = lines.touched.try_emplace(pipeline_.owner_of(read), UINT32_MAX).first->second;
                for (size_t i = 0; i < used.size(); ++i) {
                    if (!proves_at_most(own.low, used[i].low) || !proves_at_most(used[i].high, own.high))
                        within &= ~(1U << i);
                }
            }
        }
        for (const StageId id : stored_by(group)) {
            lines.written.insert(pipeline_.owner_of(id));
            uint32_t& within = lines.touched.try_emplace(pipeline_.owner_of(id), UINT32_MAX).first->second;
            within &= 1U << axis;
            if (within == 0) return std::nullopt;
        }
        return lines;
    }

    bool is_needed_outside(StageId array, const Band& band) {
        const auto is_part = [&](StageId id) { return pipeline_.owner_of(id) == array; };
        const auto is_bound = [&](const graph::Binding& binding) { return binding.before && is_part(*binding.before); };
        const auto passes_it = [&](const graph::Launch& launch) {
            return std::ranges::any_of(launch.bindings, is_bound);
        };
        const auto is_helper = [&](const auto& pair) { return is_part(pair.second); };
        const auto is_carried = [&](StageId id) {
            const Stage& stage = pipeline_.stage(id);
            return is_fence(stage) && is_part(stage.source);
        };
        if (pipeline_.homes.contains(array) || std::ranges::any_of(pipeline_.order, is_carried) ||
            pipeline_.stage(array).kind != StageKind::Pure ||
            std::ranges::any_of(pipeline_.entry.launches, passes_it) ||
            std::ranges::any_of(pipeline_.remainders, is_helper) ||
            std::ranges::any_of(pipeline_.scan_parts, [&](const auto& pair) { return is_part(pair.second.helper); }))
            return true;
        for (size_t number = 0; number < groups_.size(); ++number) {
            if (number >= band.first && number < band.first + band.count) continue;
            for (const StageId id : stored_by(groups_[number])) {
                if (is_part(id) || std::ranges::any_of(stages_behind(pipeline_, id, roots_), is_part)) return true;
            }
        }
        return false;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const std::vector<Group>& groups_;
    std::set<StageId> roots_;
    std::map<std::pair<size_t, size_t>, std::optional<Lines>> lines_;
};

/// A band that the scheduler could make.
struct Proposal {
    Band band;
    std::vector<size_t> axes;  ///< Of each group.
    int64_t lines = 0;         ///< In one task.
    double saved_bytes = 0;
};

class Fuser {
  public:
    Fuser(Pipeline& pipeline, const Machine& machine, const Schedule& schedule, const Choices& choices)
        : pipeline_(pipeline),
          machine_(machine),
          groups_(schedule.groups),
          choices_(choices),
          bander_(pipeline, machine, schedule) {}

    /// Returns the best band that starts at a group, which may save nothing.
    Proposal best_from(size_t first) {
        Proposal best;
        for (size_t axis = 0; axis < groups_[first].tile.size(); ++axis) {
            const Lines* lines = lines_if_suited(first, axis);
            if (lines == nullptr) continue;
            std::vector<Lines> band = {*lines};
            while (extend(first, band)) {
                const Proposal proposal = weigh(first, band);
                if (proposal.saved_bytes > best.saved_bytes) best = proposal;
            }
        }
        return best;
    }

  private:
    /// A task has few lines, so a product would pack its operands for each few, and rings would be filled as often.
    const Lines* lines_if_suited(size_t number, size_t axis) {
        const Group& group = groups_[number];
        if (choices_.stored.contains(group.head.stage) || group.head.is_product() ||
            ((axis == group.slide_axis || axis == group.head.vector_axis) && !group.members.empty()) ||
            std::ranges::any_of(group.members, &Loops::is_product))
            return nullptr;
        const std::optional<Lines>& lines = bander_.lines_of(number, axis);
        return lines ? &*lines : nullptr;
    }

    bool extend(size_t first, std::vector<Lines>& band) {
        constexpr size_t kMostGroups = 12;
        const size_t number = first + band.size();
        for (size_t axis = 0;
             number < groups_.size() && band.size() < kMostGroups && axis < groups_[number].tile.size(); ++axis) {
            const Lines* next = pipeline_.region(groups_[number].head.stage).box[axis] == band[0].bounds
                                    ? lines_if_suited(number, axis)
                                    : nullptr;
            if (next == nullptr || !bander_.can_join(first, band, *next)) continue;
            band.push_back(*next);
            return true;
        }
        return false;
    }

    /// Returns the number of lines of which a task's must be a multiple.
    int64_t unit_of(const Group& group, size_t axis) const {
        int64_t unit = axis == group.slide_axis ? group.slide_rows : 1;
        std::vector<Loops> all = group.earlier;
        all.push_back(group.head);
        for (const Loops& loops : all) {
            // Short pieces of rows would waste the prefetchers.
            const int vectors = axis == row_axis(pipeline_, loops.stage) ? 2 : 1;
            unit = std::lcm(unit, loops.block[axis] * (axis == loops.vector_axis ? loops.lanes * vectors : 1));
        }
        return unit;
    }

    /// Bytes, in one line, of the inputs that several groups read.
    struct Rereads {
        double held = 0;
        double saved = 0;
    };

    Rereads rereads_in(const std::vector<Lines>& band) const {
        Rereads rereads;
        std::map<std::pair<StageId, size_t>, int> readers;
        for (const Lines& lines : band) {
            for (const auto& [array, within] : lines.touched) {
                const Stage& stage = pipeline_.stage(array);
                const auto axis = static_cast<size_t>(std::countr_zero(within));
                if (stage.kind != StageKind::Input || axis + 1 >= stage.rank) continue;
                const double bytes = bander_.bytes_in_line(array, axis);
                const int earlier = std::isinf(bytes) ? 0 : readers[{array, axis}]++;
                if (earlier == 1) rereads.held += bytes;
                if (earlier > 0) rereads.saved += bytes;
            }
        }
        return rereads;
    }

    Proposal weigh(size_t first, const std::vector<Lines>& all) {
        Proposal proposal{bander_.finish(first, all)};
        if (proposal.band.first != first || proposal.band.count != all.size()) return {};
        const double count = pipeline_.estimate_points({all[0].bounds});
        int64_t unit = 1;
        double least_tiles = machine_.busy_tiles;
        bool has_update = false;
        std::map<StageId, double> line_bytes;  // Of the arrays that it writes.
        double trips = 0;                      // Of one line's bytes, to memory and back.
        for (size_t i = 0; i < all.size(); ++i) {
            const Group& group = groups_[first + i];
            proposal.axes.push_back(all[i].axis);
            unit = std::lcm(unit, unit_of(group, all[i].axis));
            has_update = has_update || pipeline_.stage(group.head.stage).kind == StageKind::Update ||
                         stepped_of(pipeline_, group);
            for (const auto& [array, bytes] : line_bytes)
                trips += all[i].touched.contains(array) ? bytes * estimate_turns(pipeline_, group.head.stage) : 0;
            for (const StageId array : all[i].written) line_bytes[array] = bander_.bytes_in_line(array, all[i].axis);
            if (pipeline_.stage(group.head.stage).kind == StageKind::Update)
                least_tiles = std::min(least_tiles, count_tiles(pipeline_, group));
        }
        const Rereads rereads = rereads_in(all);
        double held = rereads.held;
        for (const auto& [array, bytes] : line_bytes) held += bytes;
        // As many lines as stay near the first cache, if that leaves enough tasks.
        const auto units = [&](double lines) { return std::max(std::floor(lines / static_cast<double>(unit)), 1.0); };
        proposal.lines = unit * static_cast<int64_t>(std::min(units(4 * machine_.first_cache_bytes / held),
                                                              units(count / (4 * machine_.busy_tiles))));
        const auto lines = static_cast<double>(proposal.lines);
        const bool fits = held * lines <= 2 * static_cast<double>(machine_.local_bytes);
        const bool is_cached = held * count <= static_cast<double>(machine_.cache_bytes);
        // Memory gives short pieces of rows at a fraction of its speed.
        constexpr double kShortPieceBytes = 1024;
        for (size_t i = 0; i < all.size(); ++i) {
            const Group& group = groups_[first + i];
            const StageId array = pipeline_.owner_of(group.head.stage);
            const int64_t before = group.tile[all[i].axis];
            if (all[i].axis == row_axis(pipeline_, array) && !proposal.band.local.contains(array) &&
                (before == 0 || before > proposal.lines) &&
                lines * bytes_of(pipeline_.stage(array).type) < kShortPieceBytes)
                trips -= 2 * line_bytes[array];
        }
        // The pure stages between groups were stored by choice.
        if (fits && !is_cached && std::ceil(count / lines) >= std::max(least_tiles, 2.0))
            proposal.saved_bytes = (has_update ? trips + rereads.saved : rereads.saved + std::min(trips, 0.0)) * count;
        return proposal;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const std::vector<Group>& groups_;
    const Choices& choices_;
    Bander bander_;
};

}  // namespace

std::vector<Band> find_bands(Pipeline& pipeline, const Machine& machine, const Schedule& schedule) {
    const std::vector<Group>& groups = schedule.groups;
    Bander bander(pipeline, machine, schedule);
    std::vector<Band> bands;
    for (size_t first = 0; first < groups.size();) {
        std::vector<Lines> band;
        for (size_t number = first; number < groups.size(); ++number) {
            const std::optional<size_t> axis = groups[number].fused_axis;
            if (!axis || (!band.empty() && groups[number].tile[*axis] != groups[first].tile[band[0].axis])) break;
            const std::optional<Lines>& lines = bander.lines_of(number, *axis);
            if (!lines || (!band.empty() && !bander.can_join(first, band, *lines))) break;
            band.push_back(*lines);
        }
        if (Band made = bander.finish(first, band); made.count > 1) bands.push_back(std::move(made));
        first += std::max<size_t>(band.size(), 1);
    }
    return bands;
}

void fuse_groups(Pipeline& pipeline, const Machine& machine, Schedule& schedule, const Choices& choices) {
    const auto changes_in_place = [&](const Group& group) {
        return pipeline.owner_of(group.head.stage) != group.head.stage;
    };
    double input_bytes = 0;
    for (const StageId id : pipeline.order) {
        if (pipeline.stage(id).kind == StageKind::Input)
            input_bytes += pipeline.estimate_points(pipeline.region(id).box) * bytes_of(pipeline.stage(id).type);
    }
    const bool may_save = input_bytes > static_cast<double>(machine.cache_bytes) ||
                          std::ranges::any_of(schedule.groups, changes_in_place);
    if (machine.is_gpu || machine.has_one_core || !may_save) return;
    Fuser fuser(pipeline, machine, schedule, choices);
    for (size_t first = 0; first < schedule.groups.size();) {
        const Proposal best = fuser.best_from(first);
        for (size_t i = 0; i < best.band.count; ++i) {
            Group& group = schedule.groups[first + i];
            group.fused_axis = best.axes[i];
            group.tile[best.axes[i]] = best.lines;
        }
        first += std::max<size_t>(best.band.count, 1);
    }
}

}  // namespace weft
