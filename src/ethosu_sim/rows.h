// Moves rows of feature maps between the NPU's layouts and dense arrays. The caller has checked their footprints.
#pragma once

#include "ethosu/operation.h"

namespace weft::ethosu_sim {

/// Row `y` as width x depth values, less the zero point. `T` is int32_t, or int16_t where that holds them.
template <typename T>
void load_row(const ethosu::FeatureMap& map, const uint8_t* region, int32_t y, T* values);

/// Row `y` as it is stored.
void copy_row(const ethosu::FeatureMap& map, const uint8_t* region, int32_t y, uint8_t* bytes);

/// Gives scaled results their zero point and activation, in place, and stores them as row `y` of the output.
void store_row(const ethosu::Operation& operation, const uint8_t* shram, uint8_t* region, int32_t y, int32_t* values);

}  // namespace weft::ethosu_sim
