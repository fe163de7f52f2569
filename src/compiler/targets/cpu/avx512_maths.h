// Functions of `f32` that AVX-512 has shorter formulas for. Every width, a scalar too, takes the same instructions.
#pragma once

#include "compiler/targets/cpu/llvm_text.h"

namespace weft::cpu {

constexpr int kCurrentRounding = 4;  ///< The last operand of an instruction that could round in its own way.

Term avx512_exp(Function& code, const Term& x);

/// For a positive finite base, and an exponent of at most 2^100 in size.
Term avx512_pow(Function& code, const Term& base, const Term& exponent);

}  // namespace weft::cpu
