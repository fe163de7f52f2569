// Random kernels, for holding the analysis and the passes against the interpreter.
#pragma once

#include <random>

#include "compiler/ir/builder.h"

namespace weft::testing {

constexpr int kGroup = 8;
constexpr int kGroups = 3;
constexpr int kThreads = kGroup * kGroups;

/// Integer arithmetic and casts under random branches and loops. Buffer 0 holds random `u64`s. Each thread writes
/// `recorded[k]` to element `k * kThreads + thread` of buffer 1, and 1 to that of buffer 2.
struct RandomArithmetic {
    explicit RandomArithmetic(unsigned seed);

    ir::Kernel kernel;
    ir::Values recorded;
    std::vector<bool> outermost;  ///< Whether all threads compute `recorded[k]` together.
};

/// Loads and stores near each other, in two `u16` arrays. With `lanes`, the lanes' elements overlap.
ir::Kernel random_accesses(unsigned seed, bool lanes);

/// Favours small numbers, powers of two and the ends of each type.
uint64_t awkward_bits(std::mt19937_64& random);

}  // namespace weft::testing
