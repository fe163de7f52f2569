// The bodies of kernels and fns, as kernel IR.
#pragma once

#include "compiler/check/context.h"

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

/// A `fn` that returns a value, for a pipeline or a constant: it may not use what only kernels have. The code needs
/// `finish_body` before it leaves the front end.
LoweredFunction lower_function(Context& context, const Symbol& function, Location call);

/// Finds the mistakes of a `fn`, whether or not anything calls it.
void check_function(Context& context, const Symbol& function);

/// Moves small arrays to registers, rewrites each loop whose variable might overflow, and drops dead code.
void finish_body(ir::Kernel& code);

}  // namespace weft::check
