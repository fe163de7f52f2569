// The bodies of kernels and fns, as kernel IR.
#pragma once

#include "compiler/check/context.h"
#include "compiler/graph/entry.h"

namespace weft::check {

struct BoundParameter;
struct Instance;
class LaunchBuilder;

struct BoundArray {
    const BoundParameter* parameter = nullptr;
    ir::BufferId buffer = 0;
};

/// Writes the body of `launch.kernel`, whose array parameters already have their buffers.
void lower_kernel(Instance& instance, LaunchBuilder& launch, const std::vector<BoundArray>& arrays);

/// How a `fn` sees an array that its code takes whole. After the `fn`'s own arguments, the code takes for each such
/// array an extent and an offset on each axis, and then the value outside it.
struct HeldArray {
    size_t rank = 0;
    std::vector<size_t> axes;  ///< Those that the `fn` has subscripts for.
    std::optional<graph::Border> border;
};

/// A `fn` that returns a value, for a pipeline or a constant: it may not use what only kernels have. The code needs
/// `finish_body` before it leaves the front end. Without `held`, its loads from array arguments only mark
/// `table_reads`.
LoweredFunction lower_function(Context& context, const Symbol& function, const Types& types, Location call,
                               const std::vector<HeldArray>& held = {});

/// Finds the mistakes of a `fn`, whether or not anything calls it.
void check_function(Context& context, const Symbol& function, const Types& types);

/// Moves small arrays to registers, rewrites each loop whose variable might overflow, and drops dead code.
void finish_body(ir::Kernel& code);

}  // namespace weft::check
