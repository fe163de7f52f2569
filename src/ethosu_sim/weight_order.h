// The order in which the multipliers take a filter's weights, which is their order in its streams.
#pragma once

#include "ethosu_sim/filter.h"

namespace weft::ethosu_sim {

struct Range {
    int32_t first, count;

    int32_t end() const { return first + count; }
};

/// The part of `0..total` that starts at `first`, and has at most `most` members.
inline Range part(int32_t first, int32_t most, int32_t total) { return {first, std::min(most, total - first)}; }

/// Each sets the weights that one core decodes, and returns null or what is wrong with them.
const char* unpack_for_u55_or_u65(const Filter& filter, const EncodedFilter& encoded, int32_t core);
const char* unpack_for_u85(const Filter& filter, const EncodedFilter& encoded, int32_t core);

}  // namespace weft::ethosu_sim
