#include "arrays/array_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "arrays/fit_image.h"
#include "arrays/image.h"
#include "arrays/npy.h"

namespace weft::arrays {
namespace {

using namespace std::string_view_literals;

template <typename T>
Result<T> prefixed(Result<T> result, std::string_view context) {
    if (result) return result;
    return Error{fmt::format("{}: {}", context, result.error().message), {}, result.error().remedy};
}

/// Names what users bring by mistake.
std::string_view describe_foreign(std::string_view bytes) {
    struct Mark {
        size_t at;
        std::string_view magic, name;
    };
    constexpr Mark kMarks[] = {
        {0, "PK\3\4", "a ZIP archive, as .npz and PyTorch files are"},
        {0, "\x1F\x8B", "compressed with gzip"},
        {0, "GIF8", "a GIF image"},
        {0, "BM", "a BMP image"},
        {0, "II*\0"sv, "a TIFF image"},
        {0, "MM\0*"sv, "a TIFF image"},
        {8, "WEBP", "a WebP image"},
        {4, "ftyp", "a HEIF, AVIF or video file"},
        {0, "version https://git-lfs", "a Git LFS pointer"},
    };
    for (const Mark& mark : kMarks) {
        if (bytes.size() > mark.at && bytes.substr(mark.at).starts_with(mark.magic)) return mark.name;
    }
    return bytes.empty() ? "empty" : "in an unknown format";
}

Type type_in_files(Type type) { return type == Type::BF16 ? Type::F32 : type; }

Result<Array> fit_npy(Array array, const std::string& path, const Signature& signature) {
    const Type wanted = type_in_files(signature.type);
    if (array.type == wanted && array.shape.size() == signature.extents.size()) {
        return signature.type == wanted ? std::move(array) : convert_floats(array, signature.type);
    }
    Error error{fmt::format("'{}' holds {}, but the parameter is {}", path, describe(array.type, array.shape),
                            signature.text())};
    if (array.type != wanted) error.remedy = fmt::format("save it with .astype('{}')", numpy_name(wanted));
    return error;
}

std::string cannot_save(const Signature& signature, const Shape& shape, const std::string& path) {
    return fmt::format("cannot save {} as '{}'", describe(signature.type, shape), path);
}

Metadata metadata_for(const Array& image, const std::vector<Metadata>& origins) {
    if (origins.empty()) return {};
    const auto alike = std::ranges::find_if(origins, [&](const Metadata& origin) {
        return origin.height == image.shape[0] && origin.width == image.shape[1];
    });
    return carry_over(alike != origins.end() ? *alike : origins.front(), image);
}

}  // namespace

Result<Loaded> load(const std::string& path) {
    std::string bytes = WEFT_TRY(read_file(path));
    const std::string cannot_read = fmt::format("cannot read '{}'", path);
    if (bytes.starts_with(kNpyMagic)) return Loaded{WEFT_TRY(prefixed(decode_npy(std::move(bytes)), cannot_read))};
    const bool is_png = bytes.starts_with(kPngMagic);
    if (!is_png && !bytes.starts_with(kJpegMagic)) {
        return Error{fmt::format("{}: it is {}", cannot_read, describe_foreign(bytes)),
                     {},
                     "save it as .npy (with numpy.save), PNG or JPEG"};
    }
    auto [image, metadata] = WEFT_TRY(prefixed(is_png ? decode_png(bytes) : decode_jpeg(bytes), cannot_read));
    const bool deep = image.type == Type::U16;
    return Loaded{std::move(image), is_png ? FileFormat::Png : FileFormat::Jpeg, deep, std::move(metadata)};
}

Result<Loaded> fit(Loaded loaded, const std::string& path, const Signature& signature, bool lossy) {
    if (loaded.format == FileFormat::Npy) return Loaded{WEFT_TRY(fit_npy(std::move(loaded.array), path, signature))};
    const std::string misfit = fmt::format("the {} '{}' does not fit the parameter's {}", describe_image(loaded.array),
                                           path, signature.text());
    loaded.array = WEFT_TRY(prefixed(image_to_array(std::move(loaded.array), signature, lossy), misfit));
    return loaded;
}

Result<Destination> Destination::choose(const std::string& path, const Signature& signature, const Shape& shape) {
    const std::string extension = extension_of(path);
    if (extension == "npy" || (extension.empty() && path.starts_with("/dev/"))) {
        return Destination{path, FileFormat::Npy, signature};
    }
    if (extension != "png" && extension != "jpg" && extension != "jpeg") {
        return Error{
            fmt::format("cannot tell a format from the name '{}'", path), {}, "end it in .npy, .png, .jpg or .jpeg"};
    }
    WEFT_TRY(prefixed(check_fits_image(shape, signature), cannot_save(signature, shape, path)));
    return Destination{path, extension == "png" ? FileFormat::Png : FileFormat::Jpeg, signature};
}

Result<size_t> Destination::write(const Array& array, PendingFile& file) const {
    if (format == FileFormat::Npy) {
        if (array.type != type_in_files(array.type)) return write(convert_floats(array, Type::F32), file);
        WEFT_TRY(file.append(npy_header(array)));
        WEFT_TRY(file.append(array.bytes));
        return 0;
    }
    const std::string context = cannot_save(signature, array.shape, path);
    Rendering rendering =
        WEFT_TRY(prefixed(array_to_image(array, signature, deep_image ? Type::U16 : Type::U8), context));
    Array& image = rendering.image;
    if (format == FileFormat::Jpeg) image = WEFT_TRY(prefixed(to_opaque_8_bit(std::move(image), lossy), context));
    const Metadata metadata = metadata_for(image, origins);
    const std::string bytes = WEFT_TRY(prefixed(
        format == FileFormat::Png ? encode_png(image, metadata) : encode_jpeg(image, metadata, lossy), context));
    WEFT_TRY(file.append(bytes));
    return rendering.clamped;
}

}  // namespace weft::arrays
