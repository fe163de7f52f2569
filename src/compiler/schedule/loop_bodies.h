// What one turn of a loop does, for the question whether a GPU's workgroups can take its turns by themselves.
#pragma once

#include <map>
#include <span>

#include "compiler/schedule/tiling.h"

namespace weft {

/// A loop of the pipeline, or the innermost loop of a stepped stage.
struct LoopSite {
    std::optional<uint32_t> loop;
    StageId stepped = 0;
    /// The stages of a turn, in order, with those of the loops inside it. Steps that open a stretch of this very loop
    /// are left out: they keep dispatches of their own.
    std::vector<StageId> stages;
    bool has_stretches = false;
};

/// Returns the loops that may take several turns, each before those that it holds.
std::vector<LoopSite> find_loop_sites(Pipeline& pipeline);

/// Returns the stages of a pipeline's loop, without its two ends.
std::span<const StageId> body_of(const Pipeline& pipeline, uint32_t loop);

/// Returns the pairs of arrays, by owner, that a loop swaps after each turn: the carried one, and its next version's.
std::vector<std::pair<StageId, StageId>> swapped_arrays(Pipeline& pipeline, uint32_t loop);

/// Returns the numbers of the groups whose heads are in a loop.
std::vector<size_t> groups_in(const LoopSite& site, const Schedule& schedule);

struct LoopBody {
    /// One group's share of a turn.
    struct Part {
        size_t group = 0;
        StageId id = 0;
        Stage stage;                   ///< With the inlined stages expanded.
        std::vector<Access> accesses;  ///< Its stores too, spelt as reads.
        std::vector<double> extents;   ///< The most along each axis, or infinity. 1 on an axis that is not free.
        double most_terms = 0;         ///< Of the reductions of one element, or of one step of an update.
        double most_steps = 1;         ///< Of an update's loops.
        double likely_runs = 1;        ///< In a turn.
        double most_runs = 1;
    };

    /// *Lines* never meet in the loop, as the members of a batch do not. This says where they lie.
    struct Lines {
        Bounds bounds;
        std::vector<size_t> part_axes;
        std::map<StageId, size_t> array_axes;  ///< Of the arrays whose every access stays in its own line.
    };

    LoopSite site;
    std::vector<Part> parts;
    std::set<StageId> written;                         ///< By owner.
    std::vector<std::pair<StageId, StageId>> swapped;  ///< By this loop, or by one inside it.

    /// Nothing if the body holds a launch, a call, a loop with no known bound, or a group that is not plain: one that
    /// keeps stages, has blocks, or has a form with a kernel of its own.
    static std::optional<LoopBody> of(Pipeline& pipeline, const Machine& machine, const Schedule& schedule,
                                      const LoopSite& site);

    /// Returns the lines that run along an axis of the first part, if there are any.
    std::optional<Lines> lines_along(Pipeline& pipeline, size_t axis) const;
};

}  // namespace weft
