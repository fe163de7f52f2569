#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Which conversions between `f16` and `f32` a target does exactly by itself.
struct NativeF16 {
    bool to_f32 = false;
    bool from_f32 = false;
};

/// Carries 8- and 16-bit integers, and the bits of `f16` and `bf16`, in 32-bit values, wrapping them only where the
/// upper bits can be seen. Narrow and `bool` parameters become 32-bit ones of which only the low bits count.
///
/// Narrow types are left in two places only, where a target can hold them as zero-extended words:
/// - what is loaded from, or stored to, an array that is still narrow (none after `own_words`). Those arrays become
///   `u8` or `u16`, and each such value is a `cast` from, or goes into a `cast` to, `u32`;
/// - a native conversion: `cast u16`, `bitcast f16`, `cast f32`; or `cast f16`, `bitcast u16`, `cast u32`.
/// `print` is dropped.
void widen_narrow_values(ir::Kernel& kernel, NativeF16 native = {});

}  // namespace weft::passes
