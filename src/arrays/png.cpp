#include <png.h>

#include <cstring>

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

}  // namespace

Result<Array> decode_png(std::string_view bytes) {
    constexpr size_t kBestDeflateRatio = 1032;
    Reader reader;
    png_structp png = reader.png;
    png_infop info = reader.info;
    const bool has_header = succeeds(png, [&] {
        png_set_read_fn(png, &bytes, read_bytes);
        png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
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

    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png, info, &exif_size, &exif);
    return apply_exif_orientation(std::move(image), {reinterpret_cast<const char*>(exif), exif_size});
}

Result<std::string> encode_png(const Array& image) {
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
        png_set_rows(writer.png, writer.info, rows.data());
        png_write_png(writer.png, writer.info, PNG_TRANSFORM_SWAP_ENDIAN, nullptr);
    });
    if (!written) return Error{writer.failure};
    return bytes;
}

}  // namespace weft::arrays
