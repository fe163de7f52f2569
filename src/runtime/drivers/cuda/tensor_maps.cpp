#include "runtime/drivers/cuda/tensor_maps.h"

#include <string.h>

namespace weft::cuda {
namespace {

using bundle::TensorMap;

TensorMap map_of(const weft_function_info& function, uint32_t number) {
    TensorMap map;
    memcpy(&map, static_cast<const uint8_t*>(function.driver_data) + number * sizeof map, sizeof map);
    return map;
}

}  // namespace

bool has_valid_maps(const Api& api, const weft_function_info& function) {
    bool valid = count_maps(function) <= (api.encode_map != nullptr ? TensorMap::kMostInKernel : 0);
    for (uint32_t number = 0; number < count_maps(function); ++number) {
        const TensorMap map = map_of(function, number);
        valid = valid && map.buffer < function.buffer_count && map.rank <= TensorMap::kMostAxes;
        for (const TensorMap::Axis& axis : map.axes)
            valid = valid && axis.extent < function.scalar_count && axis.stride < function.scalar_count;
    }
    return valid;
}

Result encode_map(const Api& api, const weft_function_info& function, uint32_t number, const weft_dispatch& dispatch,
                  EncodedMap& encoded) {
    constexpr int kSwizzle128 = 3, kPromote128 = 2;
    const TensorMap map = map_of(function, number);
    uint64_t extents[TensorMap::kMostAxes], strides[TensorMap::kMostAxes];
    uint32_t box[TensorMap::kMostAxes], steps[TensorMap::kMostAxes];
    for (uint32_t axis = 0; axis < map.rank; ++axis) {
        extents[axis] = dispatch.scalars[map.axes[axis].extent];
        if (static_cast<int64_t>(extents[axis]) <= 0) return kSuccess;  // Nothing will be read.
        strides[axis] = extents[axis] == 1 ? 16 : dispatch.scalars[map.axes[axis].stride] * map.element_bytes;
        box[axis] = map.axes[axis].box;
        steps[axis] = 1;
    }
    // The first three types are unsigned integers of 1, 2 and 4 bytes.
    return api.encode_map(&encoded, map.element_bytes / 2, map.rank, dispatch.pointers[map.buffer], extents,
                          strides + 1, box, steps, 0, kSwizzle128, kPromote128, 0);
}

}  // namespace weft::cuda
