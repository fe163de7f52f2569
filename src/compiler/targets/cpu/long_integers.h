// The operations on 64-bit integers for which LLVM would call a library on a 32-bit Arm, where an image has none.
#pragma once

#include "compiler/targets/cpu/llvm_text.h"
#include "support/function_ref.h"

namespace weft::cpu {

/// LLVM holds a vector of two lanes, or one beside doubles, as 64-bit integers. This keeps an operation on it narrow.
Term lane_by_lane(Function& code, const Term& a, const Term& b, Element result,
                  FunctionRef<Term(const Term&, const Term&)> compute);

/// From and to 32 bits or fewer, lane by lane. `float_to_word` saturates.
Term word_to_float(Function& code, const Term& word, bool with_sign, Element to = Element::Double);
Term float_to_word(Function& code, const Term& value, bool with_sign, Element to);

/// Unsigned. No lane of `divisor` is 0.
Term divide_long(Function& code, const Term& dividend, const Term& divisor);

/// Rounds once, to nearest.
Term long_to_float(Function& code, const Term& value, bool with_sign, Element to);

/// Toward zero, and saturating; NaN gives 0.
Term float_to_long(Function& code, const Term& value, bool with_sign);

}  // namespace weft::cpu
