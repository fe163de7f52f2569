#include <png.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "arrays/image.h"

namespace weft::arrays {
namespace {

// libpng reports an error by a long jump, so the frames that it leaves may own nothing.

[[noreturn]] void on_error(png_structp png, png_const_charp message) {
    *static_cast<std::string*>(png_get_error_ptr(png)) = message;
    png_longjmp(png, 1);
}

void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

template <typename Work>
bool succeeds(png_structp png, const Work& work) {
    if (png == nullptr) return false;
    if (setjmp(png_jmpbuf(png)) != 0) return false;
    work();
    return true;
}

void read_bytes(png_structp png, png_bytep to, size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) png_error(png, "the file is cut short");
    std::memcpy(to, rest.data(), count);
    rest.remove_prefix(count);
}

void write_bytes(png_structp png, png_bytep from, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(from), count);
}

struct Codec {
    std::string failure = "out of memory";
    png_structp png = nullptr;
    png_infop info = nullptr;
};

struct Reader : Codec {
    Reader() {
        png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &failure, on_error, on_warning);
        info = png_create_info_struct(png);
    }
    ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
    Error error() const { return {"it is a damaged PNG: " + failure}; }
};

struct Writer : Codec {
    Writer() {
        png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &failure, on_error, on_warning);
        info = png_create_info_struct(png);
    }
    ~Writer() { png_destroy_write_struct(&png, &info); }
};

std::vector<png_bytep> rows_of(const Array& image) {
    std::vector<png_bytep> rows(image.shape[0]);
    auto* first = reinterpret_cast<png_bytep>(const_cast<char*>(image.bytes.data()));
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = first + y * (image.bytes.size() / rows.size());
    return rows;
}

/// Has libpng hand on the colour space as it stands. It would otherwise derive chunks from each other, and refuse
/// an sRGB profile that many photographs carry.
void keep_colour_space(png_structp png) {
    constexpr png_byte kNames[] = "cHRM\0cICP\0gAMA\0sRGB";
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, kNames, sizeof kNames / 5);
    png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
}

Metadata metadata_of(png_structp png, png_infop info) {
    Metadata metadata;
    png_bytep bytes = nullptr;
    png_uint_32 size = 0;
    if (png_get_eXIf_1(png, info, &size, &bytes) != 0)
        metadata.exif = Exif({reinterpret_cast<const char*>(bytes), size});
    png_charp name = nullptr;
    int compression = 0;
    if (png_get_iCCP(png, info, &name, &compression, &bytes, &size) != 0)
        metadata.icc_profile.assign(bytes, bytes + size);

    png_unknown_chunkp chunks = nullptr;
    const int count = png_get_unknown_chunks(png, info, &chunks);
    for (const png_unknown_chunk& chunk : std::span(chunks, count))
        metadata.png_colour_chunks[{chunk.name, chunk.name + 4}].assign(chunk.data, chunk.data + chunk.size);

    png_uint_32 x = 0;
    png_uint_32 y = 0;
    int unit = PNG_RESOLUTION_UNKNOWN;
    if (png_get_pHYs(png, info, &x, &y, &unit) != 0 && x != 0 && y != 0)
        metadata.resolution = Resolution{static_cast<double>(x), static_cast<double>(y), unit == PNG_RESOLUTION_METER};
    return metadata;
}

void set_metadata(png_structp png, png_infop info, const Metadata& metadata) {
    const auto bytes_in = [](const std::string& text) {
        return reinterpret_cast<png_bytep>(const_cast<char*>(text.data()));
    };
    keep_colour_space(png);
    png_set_benign_errors(png, 1);  // A damaged profile is left out.
    if (const std::string& profile = metadata.icc_profile; !profile.empty())
        png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, bytes_in(profile), profile.size());
    if (const std::string& exif = metadata.exif.bytes(); !exif.empty())
        png_set_eXIf_1(png, info, exif.size(), bytes_in(exif));
    for (const auto& [name, contents] : metadata.png_colour_chunks) {
        png_unknown_chunk chunk = {.data = bytes_in(contents), .size = contents.size(), .location = PNG_HAVE_IHDR};
        std::ranges::copy(name, chunk.name);
        png_set_unknown_chunks(png, info, &chunk, 1);
    }
    if (const std::optional<Resolution>& resolution = metadata.resolution) {
        const auto whole = [](double value) {
            return static_cast<png_uint_32>(std::clamp<double>(std::round(value), 1, PNG_UINT_31_MAX));
        };
        png_set_pHYs(png, info, whole(resolution->x), whole(resolution->y),
                     resolution->has_unit ? PNG_RESOLUTION_METER : PNG_RESOLUTION_UNKNOWN);
    }
}

}  // namespace

Result<Picture> decode_png(std::string_view bytes) {
    constexpr size_t kBestDeflateRatio = 1032;
    Reader reader;
    png_structp png = reader.png;
    png_infop info = reader.info;
    const bool has_header = succeeds(png, [&] {
        png_set_read_fn(png, &bytes, read_bytes);
        png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
        keep_colour_space(png);
        png_read_info(png, info);
        const size_t packed = png_get_rowbytes(png, info) / kBestDeflateRatio * png_get_image_height(png, info);
        if (packed > bytes.size()) png_error(png, "the file is cut short");
    });
    if (!has_header) return reader.error();
    const int64_t height = png_get_image_height(png, info);
    const int64_t width = png_get_image_width(png, info);
    WEFT_TRY(check_image_size(height, width));

    const bool expanded = succeeds(png, [&] {
        png_set_expand(png);
        png_set_swap(png);
        png_set_interlace_handling(png);
        png_read_update_info(png, info);
    });
    if (!expanded) return reader.error();
    const Type type = png_get_bit_depth(png, info) == 16 ? Type::U16 : Type::U8;
    Array image = WEFT_TRY(Array::zeros(type, {height, width, png_get_channels(png, info)}));
    std::vector<png_bytep> rows = rows_of(image);
    const bool has_pixels = succeeds(png, [&] {
        png_read_image(png, rows.data());
        png_read_end(png, info);
    });
    if (!has_pixels) return reader.error();
    return stand_upright(std::move(image), metadata_of(png, info));
}

Result<std::string> encode_png(const Array& image, const Metadata& metadata) {
    constexpr int kColourTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                    PNG_COLOR_TYPE_RGB_ALPHA};
    constexpr int kCompressionLevel = 3;  // The default is several times slower on photographs, for a few percent.
    Writer writer;
    std::string bytes;
    std::vector<png_bytep> rows = rows_of(image);
    const bool written = succeeds(writer.png, [&] {
        png_set_write_fn(writer.png, &bytes, write_bytes, [](png_structp) {});
        png_set_user_limits(writer.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
        png_set_compression_level(writer.png, kCompressionLevel);
        png_set_IHDR(writer.png, writer.info, image.shape[1], image.shape[0], bits_of(image.type),
                     kColourTypes[image.shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                     PNG_FILTER_TYPE_DEFAULT);
        set_metadata(writer.png, writer.info, metadata);
        png_write_info(writer.png, writer.info);
        png_set_swap(writer.png);
        png_write_image(writer.png, rows.data());
        png_write_end(writer.png, nullptr);  // Given the info, some versions write the EXIF block again.
    });
    if (!written) return Error{writer.failure};
    return bytes;
}

}  // namespace weft::arrays
