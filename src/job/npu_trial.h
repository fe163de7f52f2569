// Vela has compiled some graphs wrongly, and said nothing. So a pipeline's streams are tried before they are kept.
#pragma once

#include "job/job.h"
#include "support/function_ref.h"

namespace weft::tools {

/// Returns the arguments of a trial: random arrays of these shapes, and the scalars that `sizes` fixes. Others are 1.
Result<Call> random_call(const graph::Entry& entry, const std::vector<arrays::Shape>& shapes,
                         const ShapeProfile& sizes);

/// Whether the simulator gives what the CPU does, or the CPU refuses the call. `build` returns a bundle of one entry,
/// for an NPU beside the processor that it is given, and for that alone.
Result<bool> npu_agrees_with_cpu(FunctionRef<Result<BundleParts>(const Target&)> build, const Call& call);

}  // namespace weft::tools
