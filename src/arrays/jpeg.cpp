#include <cstdio>  // Ahead of jpeglib.h, which does not include what it needs.

#include <jpeglib.h>

#include <jerror.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdlib>
#include <memory>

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

constexpr std::string_view kExifPrefix("Exif\0\0", 6);
constexpr int kExifMarker = JPEG_APP0 + 1, kProfileMarker = JPEG_APP0 + 2;
constexpr size_t kMostMarkerBytes = 65533;
/// JFIF's units.
constexpr uint8_t kNoUnit = 0, kInch = 1, kCentimetre = 2;

Exif exif_of(const Reader& reader) {
    for (jpeg_saved_marker_ptr marker = reader.marker_list; marker != nullptr; marker = marker->next) {
        const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
        if (contents.starts_with(kExifPrefix)) return Exif(contents.substr(kExifPrefix.size()));
    }
    return {};
}

/// Empty if there is none, or it is damaged.
std::string profile_of(Reader& reader) {
    JOCTET* bytes = nullptr;
    unsigned int size = 0;
    reader.guard.succeeds([&] { jpeg_read_icc_profile(&reader, &bytes, &size); });
    const std::unique_ptr<JOCTET, void (*)(void*)> owned(bytes, std::free);
    return {bytes, bytes + size};
}

std::optional<Resolution> resolution_of(const Reader& reader) {
    const uint8_t unit = reader.density_unit;
    const bool has_unit = unit == kInch || unit == kCentimetre;
    if (reader.X_density == 0 || reader.Y_density == 0 || (!has_unit && reader.X_density == reader.Y_density))
        return std::nullopt;
    const double scale = !has_unit ? 1 : unit == kInch ? kInchesPerMetre : kCentimetresPerMetre;
    return Resolution{reader.X_density * scale, reader.Y_density * scale, has_unit};
}

/// JFIF holds whole numbers, so the unit is the one that needs less rounding.
void set_resolution(Writer& writer, const Resolution& resolution) {
    const auto rounding = [&](double scale) {
        return std::abs(std::remainder(resolution.x, scale)) + std::abs(std::remainder(resolution.y, scale));
    };
    constexpr double kPngRounding = 1;  // It holds whole pixels per metre.
    const bool suits_inches = rounding(kInchesPerMetre) <= std::max(rounding(kCentimetresPerMetre), kPngRounding);
    writer.density_unit = !resolution.has_unit ? kNoUnit : suits_inches ? kInch : kCentimetre;
    const double scale = !resolution.has_unit ? std::ceil(std::max(resolution.x, resolution.y) / UINT16_MAX)
                         : suits_inches       ? kInchesPerMetre
                                              : kCentimetresPerMetre;
    const auto density = [&](double value) {
        return static_cast<UINT16>(std::clamp<double>(std::round(value / scale), 1, UINT16_MAX));
    };
    writer.X_density = density(resolution.x);
    writer.Y_density = density(resolution.y);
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

Result<Picture> decode_jpeg(std::string_view bytes) {
    Reader reader;
    const bool has_header = reader.guard.succeeds([&] {
        jpeg_create_decompress(&reader);
        jpeg_mem_src(&reader, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
        jpeg_save_markers(&reader, kExifMarker, UINT16_MAX);
        jpeg_save_markers(&reader, kProfileMarker, UINT16_MAX);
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
    return stand_upright(
        std::move(image),
        {.icc_profile = profile_of(reader), .exif = exif_of(reader), .resolution = resolution_of(reader)});
}

Result<std::string> encode_jpeg(const Array& image, const Metadata& metadata, bool lossy) {
    constexpr int kQuality = 95;
    const std::string exif = std::string(kExifPrefix) + metadata.exif.bytes();
    if (exif.size() > kMostMarkerBytes && !lossy)
        return Error{"that would lose its EXIF block, as a JPEG holds only 64 KB of one",
                     {},
                     "save it as a PNG, or pass --lossy"};
    const bool has_exif = !metadata.exif.bytes().empty() && exif.size() <= kMostMarkerBytes;
    const std::string& profile = metadata.icc_profile;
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
        if (metadata.resolution) set_resolution(writer, *metadata.resolution);
        jpeg_start_compress(&writer, TRUE);
        if (has_exif)
            jpeg_write_marker(&writer, kExifMarker, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
        if (!profile.empty())
            jpeg_write_icc_profile(&writer, reinterpret_cast<const JOCTET*>(profile.data()), profile.size());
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
