// The one analysis behind CPU vectors, barrier legality, WGSL's uniformity rules and wide GPU accesses.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/kernel.h"

namespace weft::ir {

/// How a value differs between the lanes of a `lanes` region; outside one, between the threads of a group.
enum class Spread : uint8_t {
    Uniform,  ///< The same in all that are active.
    Linear,   ///< A uniform value plus `stride` times the lane (or `local_id.x`), wrapping at the type's width.
    Varying,
};

struct Facts {
    Spread spread = Spread::Varying;
    int64_t stride = 0;
    /// The range of an integer or bool. For `u64` and `i64`, `high == INT64_MAX` says that no upper bound is known.
    int64_t low = INT64_MIN;
    int64_t high = INT64_MAX;
    /// The value is `remainder` modulo `modulus`, a power of two.
    uint64_t modulus = 1;
    uint64_t remainder = 0;
};

/// Facts for each value, indexed by it. They hold wherever the value is defined and matters: see `flag::kPlain`.
/// A scalar operation is `Uniform` only if its operands are, so a `stride` may be 0. What a loop carries is `Varying`
/// when its length is, but its variable follows `begin`.
std::vector<Facts> analyse(const Kernel& kernel);

}  // namespace weft::ir
