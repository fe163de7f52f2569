#pragma once

#include "weft/weft.h"

namespace weft::runtime {

/// Converts the caller's scalar to what a plan sees of the parameter `name`, whose type is `wanted`.
weft_status convert_scalar(weft_type given, weft_value value, weft_type wanted, const char* name, int64_t& result,
                           weft_error* error);

}  // namespace weft::runtime
