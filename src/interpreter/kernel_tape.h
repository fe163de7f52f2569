#pragma once

#include "interpreter/interpreter.h"
#include "interpreter/tape.h"

namespace weft::interpreter {

/// A kernel as a tape, for one call. Each value lives in the register of its number.
struct KernelTape {
    static constexpr uint32_t kEnd = 0;   ///< Of the kernel, or of a `lanes` region.
    static constexpr uint32_t kMeet = 1;  ///< Ends a loop's turn, so that no lane runs ahead of the others.

    KernelTape(const ir::Kernel& kernel, const KernelCall& call);

    Tape tape;
    /// What each other pause asks for. A `lanes` region's code follows its pause.
    std::vector<const ir::Instruction*> requests = {nullptr, nullptr};
    /// Set by whoever runs the tape.
    std::array<Register, 3> local_id = {};
    std::array<Register, 3> group_id = {};
    Register subgroup_lane = 0;
    Register subgroup_size = 0;
};

}  // namespace weft::interpreter
