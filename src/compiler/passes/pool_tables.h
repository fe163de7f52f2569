#pragma once

#include <vector>

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// A shader compiler may give each thread its own copy of a table that is written in the code. So this moves all but
/// the short ones into a new global buffer of `u32`, which comes last, and returns its words: one for each entry, or
/// two for 64 bits, the low one first. With no words there is no new buffer.
std::vector<uint32_t> pool_tables(ir::Kernel& kernel);

}  // namespace weft::passes
