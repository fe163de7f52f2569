#include "ethosu_driver/arrange.h"

#include "weft/weft.h"

namespace weft::ethosu {
namespace {

using Axes = uint32_t[3];

void set_axes(bundle::EthosuCopy& copy, const Axes& extents, const Axes& strides) {
    __builtin_memcpy(copy.extents, extents, sizeof extents);
    __builtin_memcpy(copy.strides, strides, sizeof strides);
}

bool is_transposed(Extents port, Extents tensor) {
    const int32_t *nhwc = port.values, *nchw = tensor.values;
    return port.rank == 4 && tensor.rank == 4 && nhwc[0] == nchw[0] && nhwc[1] == nchw[2] && nhwc[2] == nchw[3] &&
           nhwc[3] == nchw[1];
}

}  // namespace

uint32_t Extents::count() const {
    int64_t product = 1;
    for (size_t axis = 0; axis < rank; ++axis) {
        product *= values[axis];
        if (product <= 0 || product > INT32_MAX) return 0;
    }
    return static_cast<uint32_t>(product);
}

bool arrange(bundle::EthosuCopy& copy, Extents port, Extents tensor, bool channels_last) {
    const uint32_t count = tensor.count();
    if (count == 0 || port.count() == 0) return false;
    if (channels_last && is_transposed(port, tensor)) {
        const uint32_t images = tensor.values[0], channels = tensor.values[1];
        set_axes(copy, {images, channels, count / images / channels}, {count / images, 1, channels});
        return true;
    }
    set_axes(copy, {1, 1, count}, {0, 0, 1});
    if (port.count() == count) return true;
    if (copy.phase == bundle::EthosuPhase::CopyIn || port.rank == 0) return false;
    const uint32_t stored = port.values[port.rank - 1], rows = port.count() / stored, wanted = count / rows;
    const bool is_packed = copy.type == WEFT_I8 && wanted == 2 * stored;
    if (is_packed) copy.bits /= 2;
    set_axes(copy, {1, rows, wanted}, {0, is_packed ? wanted : stored, 1});
    return count % rows == 0 && (is_packed || wanted < stored);
}

}  // namespace weft::ethosu
