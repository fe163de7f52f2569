#include "arrays/image.h"

#include <fmt/core.h>

namespace weft::arrays {
namespace {

Array apply_orientation(Array image, uint32_t orientation) {
    if (orientation == 1) return image;
    const bool last_row_first = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const bool last_column_first = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;

    Shape shape = image.shape;
    Shape strides = {shape[1] * shape[2], shape[2], 1};
    int64_t first = 0;
    for (const int axis : {0, 1}) {
        if (!(axis == 0 ? last_row_first : last_column_first)) continue;
        first += (shape[axis] - 1) * strides[axis];
        strides[axis] = -strides[axis];
    }
    if (orientation >= 5) {
        std::swap(shape[0], shape[1]);
        std::swap(strides[0], strides[1]);
    }
    return gather(image, shape, strides, first);
}

}  // namespace

Picture stand_upright(Array image, Metadata metadata) {
    const uint32_t orientation = metadata.exif.orientation();
    image = apply_orientation(std::move(image), orientation);
    metadata.height = image.shape[0];
    metadata.width = image.shape[1];
    if (!metadata.resolution) metadata.resolution = metadata.exif.resolution();
    if (metadata.resolution && orientation >= 5) std::swap(metadata.resolution->x, metadata.resolution->y);
    metadata.exif.set_upright();
    return {std::move(image), std::move(metadata)};
}

Status check_image_size(int64_t height, int64_t width) {
    if (height * width <= kMaxImagePixels) return Ok{};
    return Error{fmt::format("it is {} x {} pixels, and the limit for an image is {} in all; use a .npy file", width,
                             height, kMaxImagePixels)};
}

std::string describe_image(const Array& image) {
    constexpr const char* kChannels[] = {"grey", "grey and alpha", "RGB", "RGBA"};
    return fmt::format("{} x {} {}-bit {} image", image.shape[1], image.shape[0], bits_of(image.type),
                       kChannels[image.shape[2] - 1]);
}

}  // namespace weft::arrays
