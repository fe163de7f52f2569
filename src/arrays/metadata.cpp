#include "arrays/metadata.h"

namespace weft::arrays {
namespace {

/// Whether the profile's header names this space of samples.
bool is_profile_for(std::string_view profile, std::string_view space) {
    constexpr size_t kSpaceAt = 16;
    return profile.size() > kSpaceAt && profile.substr(kSpaceAt).starts_with(space);
}

}  // namespace

Metadata carry_over(Metadata metadata, const Array& image) {
    const bool has_colour = image.shape[2] >= 3;
    if (!is_profile_for(metadata.icc_profile, has_colour ? "RGB " : "GRAY")) metadata.icc_profile.clear();
    if (!has_colour) {
        metadata.png_colour_chunks.erase("cHRM");
        metadata.png_colour_chunks.erase("cICP");
    }
    if (metadata.height != image.shape[0] || metadata.width != image.shape[1]) metadata.exif.remove_positions();
    metadata.height = image.shape[0];
    metadata.width = image.shape[1];
    metadata.exif.set_size(metadata.width, metadata.height);
    metadata.exif.remove_thumbnail();
    return metadata;
}

}  // namespace weft::arrays
