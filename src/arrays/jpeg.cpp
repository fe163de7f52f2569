#include <cstdio>  // Ahead of jpeglib.h, which does not include what it needs.

#include <jpeglib.h>

#include <jerror.h>

#include <csetjmp>
#include <cstdlib>

#include "arrays/image.h"

namespace weft::arrays {
namespace {

/// libjpeg's error handler must not return, so it takes a long jump. The frames that it leaves may own nothing.
class Guard : public jpeg_error_mgr {
  public:
    Guard() {
        jpeg_std_error(this);
        error_exit = fail;
        emit_message = warn;
    }

    template <typename Work>
    bool succeeds(const Work& work) {
        if (setjmp(resume_) != 0) return false;
        work();
        return true;
    }

    std::string failure() const { return failure_; }

  private:
    [[noreturn]] static void fail(j_common_ptr codec) {
        auto* self = static_cast<Guard*>(codec->err);
        self->format_message(codec, self->failure_);
        std::longjmp(self->resume_, 1);
    }

    /// After most warnings libjpeg makes pixels up. Cameras cause the others, which lose nothing.
    static void warn(j_common_ptr codec, int level) {
        const int code = codec->err->msg_code;
        const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL ||
                              code == JWRN_ADOBE_XFORM;
        if (level < 0 && !harmless) fail(codec);
    }

    std::jmp_buf resume_{};
    char failure_[JMSG_LENGTH_MAX] = {};
};

struct Reader : jpeg_decompress_struct {
    Guard guard;

    Reader() : jpeg_decompress_struct{} { err = &guard; }
    ~Reader() { jpeg_destroy_decompress(this); }
    Error error() const { return {"it is a damaged or unsupported JPEG: " + guard.failure()}; }
};

struct Writer : jpeg_compress_struct {
    Guard guard;
    unsigned char* bytes = nullptr;
    unsigned long size = 0;

    Writer() : jpeg_compress_struct{} { err = &guard; }
    ~Writer() {
        jpeg_destroy_compress(this);
        std::free(bytes);
    }
};

std::string_view exif_of(const Reader& reader) {
    constexpr std::string_view kPrefix("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = reader.marker_list; marker != nullptr; marker = marker->next) {
        const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
        if (contents.starts_with(kPrefix)) return contents.substr(kPrefix.size());
    }
    return {};
}

/// Adobe's files store each ink inverted.
Array cmyk_to_rgb(const Array& inks, bool inverted) {
    Array image = *Array::zeros(Type::U8, {inks.shape[0], inks.shape[1], 3});
    const auto light = [&](size_t at) { return static_cast<uint8_t>(inverted ? inks.bytes[at] : ~inks.bytes[at]); };
    for (size_t pixel = 0; pixel < inks.size() / 4; ++pixel) {
        for (size_t c = 0; c < 3; ++c) {
            image.bytes[3 * pixel + c] = static_cast<char>((light(4 * pixel + c) * light(4 * pixel + 3) + 127) / 255);
        }
    }
    return image;
}

}  // namespace

Result<Array> decode_jpeg(std::string_view bytes) {
    Reader reader;
    const bool has_header = reader.guard.succeeds([&] {
        jpeg_create_decompress(&reader);
        jpeg_mem_src(&reader, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
        jpeg_save_markers(&reader, JPEG_APP0 + 1, UINT16_MAX);
        jpeg_read_header(&reader, TRUE);
    });
    if (!has_header) return reader.error();
    WEFT_TRY(check_image_size(reader.image_height, reader.image_width));
    if (reader.out_color_space == JCS_UNKNOWN) return Error{"it is a JPEG that is neither grey, RGB nor CMYK"};

    Array image{Type::U8, {reader.image_height, reader.image_width, reader.num_components}};
    const size_t row_bytes = image.shape[1] * image.shape[2];
    image.bytes.reserve(row_bytes * image.shape[0]);
    const bool has_pixels = reader.guard.succeeds([&] {
        jpeg_start_decompress(&reader);
        while (reader.output_scanline < reader.output_height) {
            image.bytes.resize(row_bytes * (reader.output_scanline + 1));
            auto* row = reinterpret_cast<JSAMPROW>(&image.bytes[row_bytes * reader.output_scanline]);
            jpeg_read_scanlines(&reader, &row, 1);
        }
    });
    if (!has_pixels) return reader.error();
    if (reader.out_color_space == JCS_CMYK) image = cmyk_to_rgb(image, reader.saw_Adobe_marker != 0);
    return apply_exif_orientation(std::move(image), exif_of(reader));
}

Result<std::string> encode_jpeg(const Array& image) {
    constexpr int kQuality = 95;
    Writer writer;
    const size_t row_bytes = image.shape[1] * image.shape[2];
    const bool written = writer.guard.succeeds([&] {
        jpeg_create_compress(&writer);
        jpeg_mem_dest(&writer, &writer.bytes, &writer.size);
        writer.image_height = image.shape[0];
        writer.image_width = image.shape[1];
        writer.input_components = static_cast<int>(image.shape[2]);
        writer.in_color_space = image.shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
        jpeg_set_defaults(&writer);
        jpeg_set_quality(&writer, kQuality, TRUE);
        writer.comp_info[0].h_samp_factor = writer.comp_info[0].v_samp_factor = 1;  // Colour at full resolution.
        jpeg_start_compress(&writer, TRUE);
        while (writer.next_scanline < writer.image_height) {
            auto* row = reinterpret_cast<JSAMPROW>(const_cast<char*>(&image.bytes[row_bytes * writer.next_scanline]));
            jpeg_write_scanlines(&writer, &row, 1);
        }
        jpeg_finish_compress(&writer);
    });
    if (!written) return Error{writer.guard.failure()};
    return std::string(reinterpret_cast<const char*>(writer.bytes), writer.size);
}

}  // namespace weft::arrays
