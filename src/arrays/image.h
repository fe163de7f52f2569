// An image is an `Array` of `u8` or `u16`, shaped [height, width, channels]. One to four channels mean grey, grey and
// alpha, RGB, and RGB and alpha. Samples stay as stored: no gamma or colour profile is applied.
#pragma once

#include <string>
#include <string_view>

#include "arrays/array.h"

namespace weft::arrays {

constexpr std::string_view kPngMagic = "\x89PNG";
constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";

/// A few bytes can claim a huge image, so the decoders refuse more than this.
constexpr int64_t kMaxImagePixels = int64_t{1} << 29;

/// Palettes, transparent colours and depths under 8 bits are expanded.
Result<Array> decode_png(std::string_view bytes);
Result<std::string> encode_png(const Array& image);

/// CMYK becomes RGB.
Result<Array> decode_jpeg(std::string_view bytes);
/// Takes 8-bit grey or RGB.
Result<std::string> encode_jpeg(const Array& image);

/// Turns and mirrors an image as its EXIF block (from the TIFF header on) says. One that says nothing changes nothing.
Array apply_exif_orientation(Array image, std::string_view exif);

/// Refuses an image that is over `kMaxImagePixels`.
Status check_image_size(int64_t height, int64_t width);

/// "640 x 480 8-bit RGB image".
std::string describe_image(const Array& image);

}  // namespace weft::arrays
