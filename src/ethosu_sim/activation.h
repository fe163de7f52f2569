// The last stage of every operation: the zero point, the clamp, and a table or a built-in function.
#pragma once

#include "ethosu/operation.h"

namespace weft::ethosu_sim {

/// Turns scaled results into the output's values, in place.
void activate(const ethosu::Activation& activation, int32_t zero_point, const uint8_t* shram, int32_t* values,
              int32_t count);

}  // namespace weft::ethosu_sim
