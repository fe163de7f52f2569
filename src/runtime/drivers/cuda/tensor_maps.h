// The descriptors of bundle/ptx_launch.h, through which the copy engine reads arrays.
#pragma once

#include "bundle/ptx_launch.h"
#include "runtime/drivers/cuda/api.h"

namespace weft::cuda {

struct alignas(64) EncodedMap {
    uint8_t opaque[128];
};

inline uint32_t count_maps(const weft_function_info& function) {
    return function.driver_data_bytes / sizeof(bundle::TensorMap);
}

bool has_valid_maps(const Api& api, const weft_function_info& function);
Result encode_map(const Api& api, const weft_function_info& function, uint32_t number, const weft_dispatch& dispatch,
                  EncodedMap& encoded);

}  // namespace weft::cuda
