// Arrays in files, as the parameters of an entry take and give them.
#pragma once

#include <string>

#include "arrays/array.h"
#include "arrays/metadata.h"
#include "arrays/signature.h"
#include "support/files.h"

namespace weft::arrays {

enum class FileFormat : uint8_t { Npy, Png, Jpeg };

struct Loaded {
    Array array;
    FileFormat format = FileFormat::Npy;
    bool deep_image = false;  ///< It came from 16-bit samples.
    Metadata metadata;
};

/// Tells the format from the contents. An image has three axes.
Result<Loaded> load(const std::string& path);

/// Gives what was loaded from `path` the signature's type and rank. Its extents are not checked.
Result<Loaded> fit(Loaded loaded, const std::string& path, const Signature& signature, bool lossy);

/// Where one result goes. Opening it refuses all that can be known to fail before the values are.
struct Destination {
    std::string path;
    FileFormat format = FileFormat::Npy;
    Signature signature;
    bool lossy = false;
    bool deep_image = false;  ///< Floats get 16 bits in a PNG.
    /// Of the images that the result is made from, in order of preference. An image takes that of the first one of
    /// its own size, or else of the first.
    std::vector<Metadata> origins;

    /// Tells the format from the extension.
    static Result<Destination> choose(const std::string& path, const Signature& signature, const Shape& shape);

    /// Returns how many floats had to be clamped to fit an image.
    Result<size_t> write(const Array& array, PendingFile& file) const;
};

}  // namespace weft::arrays
