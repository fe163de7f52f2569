#pragma once

#include "compiler/ir/builder.h"

namespace weft::check {

/// `i + step`, or `end` where that would be no less. For i < end and a positive step; it never overflows.
ir::Value next_counter(ir::Builder& builder, ir::Value i, ir::Value end, ir::Value step);

/// A source loop may end within one step of `INT32_MAX`, which the IR's `for` may not. Rewrites those that might.
void keep_steps_in_range(ir::Kernel& kernel);

}  // namespace weft::check
