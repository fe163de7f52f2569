// Moves rows of feature maps between the NPU's layouts and dense arrays. The caller has checked their footprints.
#pragma once

#include "ethosu/operation.h"

namespace weft::ethosu_sim {

/// Row `y` as width x depth values, less the zero point. `T` is int32_t, or int16_t where that holds them.
template <typename T>
void load_row(const ethosu::FeatureMap& map, const uint8_t* region, int32_t y, T* values);

/// Row `y` as it is stored.
void copy_row(const ethosu::FeatureMap& map, const uint8_t* region, int32_t y, uint8_t* bytes);

/// One element of any size, less the zero point.
int64_t load_element(const ethosu::FeatureMap& map, const uint8_t* region, int32_t y, int32_t x, int32_t c);

/// Stores row `y` of the result, transposed or reversed as the operation asks. Each value keeps its low bits.
void store_row(const ethosu::Operation& operation, uint8_t* region, int32_t y, const int32_t* values);
void store_wide_row(const ethosu::Operation& operation, uint8_t* region, int32_t y, const int64_t* values);

}  // namespace weft::ethosu_sim
