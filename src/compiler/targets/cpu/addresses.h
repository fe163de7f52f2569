// Takes an offset apart, so that what the lanes have in common stays scalar.
#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Lane 0's element, for an offset that is not varying.
Term first_address(Context& context, const Storage& storage, ir::Value offset);

/// Lane i's element is `start[offsets[i]]`.
struct ScatteredAddress {
    Term start;
    Term offsets;  ///< Of 32 bits where the ranges allow.
};

ScatteredAddress scattered_address(Context& context, const Storage& storage, ir::Value offset);

/// Lane i's element is `start[index[i] * scale]`, for just one value that is not uniform.
struct IndexedAddress {
    Term start;
    ir::Value index = 0;
    int64_t scale = 1;
};

std::optional<IndexedAddress> indexed_address(Context& context, const Storage& storage, ir::Value offset);

/// Lane i's element is `start[steps[i]]`, for steps that are known now.
struct PatternedAddress {
    Term start;
    std::vector<int64_t> steps;
};

std::optional<PatternedAddress> patterned_address(Context& context, const Storage& storage, ir::Value offset);

/// The low bits of each lane's offset.
Term wrapped_offsets(Context& context, ir::Value offset, Element element);

/// A power of two that divides a uniform or linear value in lane 0.
uint64_t alignment_of(const Context& context, ir::Value value, int depth = 12);

}  // namespace weft::cpu
