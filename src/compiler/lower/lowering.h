// What the kernels of one variant share while they are being written.
#pragma once

#include <unordered_map>

#include "compiler/bounds/pipeline.h"
#include "compiler/lower/plan.h"
#include "compiler/machines/machine.h"

namespace weft::lower {

/// Where a stage's elements lie in a buffer.
struct Storage {
    Syms origin;
    Syms strides;
    Sym size;  ///< In elements, from the first to just past the last.
    uint32_t alignment = 1;
    std::optional<size_t> ring_axis;  ///< This axis wraps around after `ring_rows`, and has no origin.
    int64_t ring_rows = 0;

    /// Row-major. `gaps` has, for each axis, what is added to its stride.
    static Storage packed(Pipeline& pipeline, Syms origin, const Syms& extents, const std::vector<int64_t>& gaps = {});
    Sym offset(const Syms& subscripts) const;
};

struct GlobalArray {
    bundle::BufferRef buffer;
    Storage storage;
};

struct Lowering {
    Pipeline& pipeline;
    const Machine& machine;
    bool small_indices = false;  ///< The target has no other kind.
    bool unchecked = false;
    PlanBuilder plan;
    std::unordered_map<StageId, GlobalArray> arrays;  ///< By owner.
    std::vector<ir::Kernel> kernels;
    bundle::Variant variant;
    /// A GPU's last large dispatch went forwards, so the ends of its arrays are what the cache still holds.
    bool went_forwards = false;
    bundle::Features relied_on = 0;
    /// A scratch buffer of two `i32`s, and which of them must not be 0 for the kernels now being written to do
    /// anything.
    struct Gate {
        uint32_t scratch = 0;
        int element = 0;
    };
    std::optional<Gate> gate;

    /// Starts a loop of the plan around the dispatches that follow. Returns its register, for `end_repeat`.
    Register begin_repeat(Register turns, std::optional<uint32_t> gate_scratch = std::nullopt);
    void end_repeat(Register repeat);
    /// Returns the number of a new scratch buffer.
    uint32_t add_scratch(Sym elements, Type type);

    /// A variable that stands for a register of the plan.
    Sym planned(std::string name, Register value, index::Interval range);
    Sym compute_units();
};

}  // namespace weft::lower
