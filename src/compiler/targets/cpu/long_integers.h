// The operations on 64-bit integers for which LLVM would call a library on a 32-bit Arm, where an image has none.
#pragma once

#include "compiler/targets/cpu/llvm_text.h"

namespace weft::cpu {

/// Unsigned. No lane of `divisor` is 0.
Term divide_long(Function& code, const Term& dividend, const Term& divisor);

/// Rounds once, to nearest.
Term long_to_float(Function& code, const Term& value, bool with_sign, Element to);

/// Toward zero, and saturating; NaN gives 0.
Term float_to_long(Function& code, const Term& value, bool with_sign);

}  // namespace weft::cpu
