// A *kernel loop* is a loop whose turns a GPU takes inside one kernel. One workgroup computes all the groups of each
// turn, with barriers between them; or one for each few lines does. A launch takes a *stint* of turns, which keeps it
// short enough to be interrupted.
#pragma once

#include "compiler/schedule/choices.h"
#include "compiler/schedule/loop_bodies.h"

namespace weft {

/// A box of an array that stays in shared memory during a stint.
struct HeldArray {
    StageId array = 0;
    Syms origin;
    std::vector<int64_t> extents;
    /// What is copied in, and back if it is written. Nothing for an array that does not outlast a turn.
    std::optional<Region> copied;
};

struct KernelLoop {
    LoopBody body;
    std::optional<LoopBody::Lines> lines;
    int64_t tile = 1;  ///< The lines of one workgroup.
    int threads = 1;
    int64_t stint = 1;
    Sym first_line;  ///< A variable: the workgroup's.
    Sym first_turn;  ///< A variable: the value of a stepped stage's loop when a stretch begins.
    std::vector<HeldArray> held;
    int64_t held_bytes = 0;

    KernelLoop(Pipeline& pipeline, LoopBody turn, std::optional<LoopBody::Lines> cut);

    /// Chooses the arrays to hold, for the present `tile`.
    void hold_arrays(Pipeline& pipeline, const Machine& machine);
    /// Chooses the stint for the present shape, and these teams. Returns false if a turn is too long to share a launch.
    bool set_stint(const Schedule& schedule);
    bool holds(StageId array) const;
};

/// Returns the loops whose groups are plain, have the same threads, and have tiles that cut nothing but lines.
std::vector<KernelLoop> find_kernel_loops(Pipeline& pipeline, const Machine& machine, const Schedule& schedule);

/// Gives the groups of loops such a shape where that is cheaper than launches, but not those that `choices` places.
void shape_kernel_loops(Pipeline& pipeline, const Machine& machine, Schedule& schedule, const Choices& choices);

/// Returns the likely time of one turn, in nanoseconds.
double price_turn(Pipeline& pipeline, const Machine& machine, const Schedule& schedule, const KernelLoop& loop);

}  // namespace weft
