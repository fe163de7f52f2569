// The loops and branches of a pipeline, as loops of the plan.
#pragma once

#include "compiler/lower/lowering.h"
#include "compiler/schedule/kernel_loops.h"
#include "support/function_ref.h"

namespace weft::lower {

/// Follows the stages in order, and puts the dispatches that are added between a loop's two ends into the loop.
class LoopLowerer {
  public:
    LoopLowerer(Lowering& lowering, const Schedule& schedule, const std::vector<KernelLoop>& kernel_loops)
        : lowering_(lowering),
          schedule_(schedule),
          kernel_loops_(kernel_loops),
          carried_(lowering.pipeline.entry.loops.size()) {}

    /// Call it for each stage. `add_dispatches` adds the stage's own.
    void pass(StageId id, FunctionRef<void()> add_dispatches);

  private:
    struct Open {
        uint32_t loop = 0;
        Register repeat = 0;
        std::optional<Lowering::Gate> outer_gate;
        std::optional<uint32_t>
            gate;  ///< Its own: whether it still runs, and whether it has taken an odd number of turns.
        bool is_in_kernel = false;  ///< So its body has been written.
    };

    void begin(uint32_t loop);
    void end();
    void set_gate(const Open& open, StageId flag, bool is_first);
    void swap_in_odd_turns(const Open& open);

    Lowering& lowering_;
    const Schedule& schedule_;
    const std::vector<KernelLoop>& kernel_loops_;
    std::vector<size_t> carried_;  ///< For each loop, how many of its `Carried` stages have passed.
    std::vector<Open> open_;
    Open closed_;  ///< The latest to end.
};

}  // namespace weft::lower
