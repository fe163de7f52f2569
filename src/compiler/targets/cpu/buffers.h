#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Up to this many elements from lane to lane, an access is one wide load or store and shuffles.
constexpr int64_t kMaxShuffledStride = 8;

/// The pointers with which `bundle::CpuLaunch` starts.
enum class LaunchPointer : uint8_t { Buffers, Scalars, Print, PrintContext };

Term launch_pointer(Context& context, LaunchPointer field);
Term grid_size(Context& context, uint64_t axis);
/// Returns `CpuLaunch::interrupt`.
Term interrupt_flag(Context& context);
Term kernel_parameter(Context& context, uint64_t number);

/// Fills in `context.buffers`, and returns how many bytes of the group's memory precede its dynamic arrays.
uint64_t place_buffers(Context& context, const Term& group_memory);

}  // namespace weft::cpu
