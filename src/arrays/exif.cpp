#include "arrays/exif.h"

#include <algorithm>
#include <utility>

namespace weft::arrays {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kImageWidth = 0x0100, kImageLength = 0x0101, kStripOffsets = 0x0111, kOrientation = 0x0112,
                   kStripByteCounts = 0x0117, kXResolution = 0x011A, kYResolution = 0x011B, kResolutionUnit = 0x0128,
                   kJpegOffset = 0x0201, kJpegLength = 0x0202, kCameraDirectory = 0x8769, kSubjectArea = 0x9214,
                   kPixelXDimension = 0xA002, kPixelYDimension = 0xA003, kFocalPlaneXResolution = 0xA20E,
                   kFocalPlaneYResolution = 0xA20F, kFocalPlaneResolutionUnit = 0xA210, kSubjectLocation = 0xA214;

constexpr uint32_t kShort = 3, kLong = 4, kRational = 5;
constexpr uint32_t kNoUnit = 1, kCentimetre = 3;

constexpr size_t kHeaderBytes = 8;
/// An entry is a tag, a type, a count, and the value or its offset.
constexpr size_t kTypeAt = 2, kCountAt = 4, kValueAt = 8, kEntryBytes = 12;

}  // namespace

Exif::Exif(std::string_view bytes) {
    if (bytes.starts_with("II*\0"sv) || bytes.starts_with("MM\0*"sv)) bytes_ = bytes;
}

uint32_t Exif::read(Place at, size_t width) const {
    uint32_t value = 0;
    if (at + width > bytes_.size()) return value;
    for (size_t i = 0; i < width; ++i)
        value = value << 8U | static_cast<uint8_t>(bytes_[at + (bytes_[0] == 'M' ? i : width - 1 - i)]);
    return value;
}

void Exif::write(Place at, size_t width, uint32_t value) {
    if (at < kHeaderBytes || at + width > bytes_.size()) return;
    for (size_t i = 0; i < width; ++i)
        bytes_[at + (bytes_[0] == 'M' ? width - 1 - i : i)] = static_cast<char>(value >> (8 * i));
}

Exif::Place Exif::main_directory() const { return read(4, 4); }

Exif::Place Exif::camera_directory() const { return integer(find(main_directory(), kCameraDirectory)); }

Exif::Place Exif::end_of(Place directory) const { return directory + 2 + read(directory, 2) * kEntryBytes; }

Exif::Place Exif::find(Place directory, uint32_t tag) const {
    if (directory < kHeaderBytes) return 0;
    const Place end = std::min(end_of(directory), bytes_.size());
    for (Place entry = directory + 2; entry + kEntryBytes <= end; entry += kEntryBytes) {
        if (read(entry, 2) == tag) return entry;
    }
    return 0;
}

uint32_t Exif::integer(Place entry) const {
    if (entry == 0 || read(entry + kCountAt, 4) != 1) return 0;
    return read(entry + kValueAt, read(entry + kTypeAt, 2) == kShort ? 2 : 4);
}

double Exif::rational(Place entry) const {
    if (entry == 0 || read(entry + kTypeAt, 2) != kRational) return 0;
    const Place value = read(entry + kValueAt, 4);
    const double denominator = read(value + 4, 4);
    return denominator == 0 ? 0 : read(value, 4) / denominator;
}

void Exif::set_integer(Place entry, uint32_t value) {
    if (entry == 0) return;
    const bool is_short = value <= UINT16_MAX;
    write(entry + kTypeAt, 2, is_short ? kShort : kLong);
    write(entry + kCountAt, 4, 1);
    write(entry + kValueAt, 4, 0);
    write(entry + kValueAt, is_short ? 2 : 4, value);
}

void Exif::remove(Place directory, uint32_t tag) {
    const Place entry = find(directory, tag);
    if (entry == 0) return;
    const Place end = std::min(end_of(directory) + 4, bytes_.size());
    bytes_.insert(end, kEntryBytes, '\0').erase(entry, kEntryBytes);
    write(directory, 2, read(directory, 2) - 1);
}

uint32_t Exif::orientation() const {
    const uint32_t value = integer(find(main_directory(), kOrientation));
    return value >= 1 && value <= 8 ? value : 1;
}

std::optional<Resolution> Exif::resolution() const {
    const uint32_t unit = integer(find(main_directory(), kResolutionUnit));
    const double scale = unit == kNoUnit ? 1 : unit == kCentimetre ? kCentimetresPerMetre : kInchesPerMetre;
    const double x = rational(find(main_directory(), kXResolution));
    const double y = rational(find(main_directory(), kYResolution));
    if (x == 0 || y == 0) return std::nullopt;
    return Resolution{x * scale, y * scale, unit != kNoUnit};
}

void Exif::set_upright() {
    if (orientation() != 1) remove_positions();
    if (orientation() >= 5 && resolution()) {
        const Place x = find(main_directory(), kXResolution) + kValueAt;
        const Place y = find(main_directory(), kYResolution) + kValueAt;
        const uint32_t old_x = read(x, 4);
        write(x, 4, read(y, 4));
        write(y, 4, old_x);
    }
    set_integer(find(main_directory(), kOrientation), 1);
}

void Exif::set_size(uint32_t width, uint32_t height) {
    set_integer(find(main_directory(), kImageWidth), width);
    set_integer(find(main_directory(), kImageLength), height);
    set_integer(find(camera_directory(), kPixelXDimension), width);
    set_integer(find(camera_directory(), kPixelYDimension), height);
}

void Exif::remove_positions() {
    for (const uint32_t tag :
         {kSubjectArea, kSubjectLocation, kFocalPlaneXResolution, kFocalPlaneYResolution, kFocalPlaneResolutionUnit})
        remove(camera_directory(), tag);
}

void Exif::remove_thumbnail() {
    const Place link = end_of(main_directory());
    const Place directory = read(link, 4);
    write(link, 4, 0);
    for (const auto& [offset_tag, length_tag] :
         {std::pair(kJpegOffset, kJpegLength), std::pair(kStripOffsets, kStripByteCounts)}) {
        const Place begin = integer(find(directory, offset_tag));
        if (begin < kHeaderBytes || begin >= bytes_.size()) continue;
        const size_t length = integer(find(directory, length_tag));
        const bool is_last = begin + length >= bytes_.size();
        bytes_.replace(begin, length, is_last ? 0 : length, '\0');
    }
}

}  // namespace weft::arrays
