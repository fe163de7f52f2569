// What an image file says beside its pixels, and how much of that holds for an image made from it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "arrays/array.h"
#include "arrays/exif.h"

namespace weft::arrays {

struct Metadata {
    int64_t height = 0, width = 0;  ///< Of the image that it describes.
    std::string icc_profile;
    std::map<std::string, std::string> png_colour_chunks;  ///< PNG's other ways to name a colour space, by chunk name.
    Exif exif;
    std::optional<Resolution> resolution;

    bool is_empty() const {
        return icc_profile.empty() && png_colour_chunks.empty() && exif.bytes().empty() && !resolution;
    }
};

/// Returns what still holds for `image`, which was computed from the one that `metadata` describes.
Metadata carry_over(Metadata metadata, const Array& image);

}  // namespace weft::arrays
