// Moves between vectors of one element for each lane, and each lane's elements side by side as memory has them.
#pragma once

#include "compiler/targets/cpu/llvm_text.h"

namespace weft::cpu {

/// Joins each lane's elements into 32 bits.
Term pack(Function& code, const Terms& values);
/// Splits each lane of an integer vector into its first `count` elements.
Terms unpack(Function& code, const Term& words, Element element, uint32_t count);

/// These take log2(count) rounds of shuffles, for a count that is a power of two.
Term zip(Function& code, Terms values);
Terms unzip(Function& code, const Term& zipped, uint32_t count);

/// Takes a power of two of vectors as the rows of squares that lie side by side, and transposes each square.
Terms transpose_squares(Function& code, Terms rows);

}  // namespace weft::cpu
