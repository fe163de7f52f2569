#include "arrays/image.h"

#include <fmt/core.h>

namespace weft::arrays {
namespace {

/// EXIF's orientation tag, from the first directory: 1 to 8 if it is there and sound.
uint32_t orientation_of(std::string_view exif) {
    constexpr uint32_t kOrientationTag = 0x0112;
    constexpr uint32_t kLongType = 4;
    constexpr size_t kEntryBytes = 12;
    const bool big_endian = exif.starts_with("MM");
    const auto number = [&](size_t at, size_t width) {
        uint32_t value = 0;
        if (at + width > exif.size()) return value;
        for (size_t i = 0; i < width; ++i) {
            value = value << 8U | static_cast<uint8_t>(exif[at + (big_endian ? i : width - 1 - i)]);
        }
        return value;
    };
    const size_t directory = number(4, 4);
    for (size_t i = 0; i < number(directory, 2); ++i) {
        const size_t entry = directory + 2 + i * kEntryBytes;
        if (number(entry, 2) == kOrientationTag) return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    }
    return 0;
}

}  // namespace

Array apply_exif_orientation(Array image, std::string_view exif) {
    const uint32_t orientation = orientation_of(exif);
    if (orientation < 2 || orientation > 8) return image;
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
