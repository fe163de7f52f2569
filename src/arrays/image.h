// An image is an `Array` of `u8` or `u16`, shaped [height, width, channels]. One to four channels mean grey, grey and
// alpha, RGB, and RGB and alpha. Samples stay as stored: no gamma or colour profile is applied.
#pragma once

#include <string>
#include <string_view>

#include "arrays/array.h"
#include "arrays/metadata.h"

namespace weft::arrays {

constexpr std::string_view kPngMagic = "\x89PNG";
constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";

/// A few bytes can claim a huge image, so the decoders refuse more than this.
constexpr int64_t kMaxImagePixels = int64_t{1} << 29;

struct Picture {
    Array image;
    Metadata metadata;
};

/// Palettes, transparent colours and depths under 8 bits are expanded.
Result<Picture> decode_png(std::string_view bytes);
Result<std::string> encode_png(const Array& image, const Metadata& metadata);

/// CMYK becomes RGB.
Result<Picture> decode_jpeg(std::string_view bytes);
/// Takes 8-bit grey or RGB. An EXIF block that JPEG has no room for is dropped if `lossy`, and is otherwise an error.
Result<std::string> encode_jpeg(const Array& image, const Metadata& metadata, bool lossy);

/// Turns and mirrors an image as its EXIF block says, and makes the metadata describe the result.
Picture stand_upright(Array image, Metadata metadata);

/// Refuses an image that is over `kMaxImagePixels`.
Status check_image_size(int64_t height, int64_t width);

/// "640 x 480 8-bit RGB image".
std::string describe_image(const Array& image);

}  // namespace weft::arrays
