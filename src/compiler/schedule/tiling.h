// The geometry of one tile of a group: what the scheduler weighs, and what lowering builds.
#pragma once

#include <set>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// One tile of a group's head, in terms of variables that stand for the tile's place.
struct Tiling {
    struct Axis {
        std::optional<Sym> index;  ///< On an axis that is cut: the tile's number; or, if evened out, its first step.
        Sym first;                 ///< Where tile 0 starts.
        Sym size;                  ///< A variable on the axis whose tiles the plan evens out among the threads.
    };
    std::vector<Axis> axes;
    Box box;  ///< It may stick out of the head's region.

    Tiling(Pipeline& pipeline, const Machine& machine, const Group& group);

    /// A bound on an extent that holds for every tile, and mentions none of their variables.
    std::optional<Sym> largest(Pipeline& pipeline, Sym extent) const;
};

/// Grows a box to whole blocks, which start at multiples of their size on the last axis that is not a channel.
Box whole_blocks(Pipeline& pipeline, const Loops& loops, Box box);

/// A stage that a tile keeps.
struct Kept {
    /// Rows that pass through a ring buffer.
    struct Ring {
        size_t axis = 0;
        Sym lead;  ///< The last row that is ready after the step `Layout::step`.
        int64_t rows = 0;
    };

    Loops loops;
    Expr value = 0;  ///< With the inlined stages expanded.
    Box box;         ///< All that the tile needs; it may stick out of the stage's region.
    Syms origin;     ///< Of its memory.
    Syms extents;    ///< Of its memory: the same for every tile.
    std::optional<Ring> ring;
    size_t slot = 0;            ///< Members with the same slot have the same memory, one after the other.
    std::vector<int64_t> gaps;  ///< None, or for each axis the elements left free after each step along it.
};

/// Rows start on a vector's boundary, so that stores into them are aligned.
/// On a CPU they are an odd number of vectors long, so that neighbouring rows fall in different sets of the cache.
void pad_rows(Pipeline& pipeline, const Machine& machine, Kept& kept);

struct Layout {
    Tiling tiling;
    Stage head;                  ///< With the inlined stages expanded. With siblings, its value is a tuple.
    std::vector<Stage> earlier;  ///< Likewise.
    std::vector<Kept> members;
    Sym step;             ///< Counts the steps along the sliding axis, from 0 at the tile's first row.
    int64_t warm_up = 0;  ///< Steps before that, which only fill the rings.

    Layout(Pipeline& pipeline, const Machine& machine, const Group& group, const std::set<StageId>& roots);

    double estimate_bytes(Pipeline& pipeline) const;
    /// A row that depends on `step`, at another step.
    Sym at_step(Sym row, Sym other) const { return row.algebra->substitute(row, {{step.expr, other.expr}}); }
    /// The head's rows in one step.
    Bounds head_rows(const Group& group) const;
};

/// A member's stage, with the inlined stages expanded.
Stage expanded_stage(Pipeline& pipeline, const Kept& kept);

/// The expanded stages that a group has loops for: its earlier versions, its head, and then its members.
std::vector<std::pair<StageId, Stage>> computed_stages(Pipeline& pipeline, const Group& group, const Layout& layout);

/// The stages that live in global memory.
std::set<StageId> roots_of(const Pipeline& pipeline, const Schedule& schedule);

}  // namespace weft
