// Moves bytes between memory's order and lanes of 32 bits. AVX-512 permutes words freely, but bytes only within 16,
// so each move is one of either kind.
#pragma once

#include "compiler/targets/cpu/llvm_text.h"

namespace weft::cpu {

constexpr uint32_t kPermutedLanes = 16;

/// Result i has, in each lane, the byte of `bytes` at `place(lane, i)`. It costs nothing to widen.
Terms spread_bytes(Function& code, const Term& bytes, uint32_t lanes, uint32_t count,
                   FunctionRef<int64_t(int64_t, uint32_t)> place);

/// Interleaves three vectors of bytes that have just been narrowed.
Term join_three_bytes(Function& code, const Terms& values);

}  // namespace weft::cpu
