#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/graph/shape_profile.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft::lower {

struct Lowered {
    std::vector<ir::Kernel> kernels;
    bundle::Variant variant;     ///< All of it but its code and its names.
    bundle::Features needs = 0;  ///< Those of the target's that the schedule relies on, though no instruction shows it.
};

/// With `small_indices` it refuses arrays of 2^31 elements, as shaders always do.
Lowered lower(Pipeline& pipeline, const Machine& machine, const Schedule& schedule, const Target& target,
              const ShapeProfile& profile, bool unchecked, bool small_indices);

}  // namespace weft::lower
