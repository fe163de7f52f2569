#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Loads from a varying offset without a gather, if it has a shape that allows that: a clamped or divided linear
/// index. `mask` is not `MaybeNone`.
std::optional<Terms> load_without_gather(Context& context, const ir::Instruction& load, const Mask& mask);

/// Stores a vector, in all its lanes, at a fixed pattern of nearby places: by shuffles and masked stores. Returns
/// whether it could.
bool store_without_scatter(Context& context, const ir::Instruction& store, const Term& value);

}  // namespace weft::cpu
