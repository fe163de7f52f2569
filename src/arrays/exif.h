// Reads and edits an EXIF block in place. Writing it out afresh would move the maker's notes, whose inner offsets only
// the maker knows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::arrays {

/// Pixels per metre; or, without a unit, only their ratio.
struct Resolution {
    double x = 0, y = 0;
    bool has_unit = false;
};

constexpr double kInchesPerMetre = 1 / 0.0254;
constexpr double kCentimetresPerMetre = 100;

/// A damaged block is safe to use: what lies outside it reads as zero, and is not written.
class Exif {
  public:
    Exif() = default;
    /// Takes the block from its TIFF header on. Without such a header it is empty.
    explicit Exif(std::string_view bytes);

    const std::string& bytes() const { return bytes_; }
    /// 1 to 8.
    uint32_t orientation() const;
    std::optional<Resolution> resolution() const;

    /// Records that the pixels have been turned as the orientation said.
    void set_upright();
    void set_size(uint32_t width, uint32_t height);
    /// Removes what is measured in pixels: where the subject is, and how large a pixel is on the sensor.
    void remove_positions();
    /// Erases its pixels too, which may show what the new image hides.
    void remove_thumbnail();

  private:
    /// An offset in the block. 0 stands for none.
    using Place = size_t;

    uint32_t read(Place at, size_t width) const;
    void write(Place at, size_t width, uint32_t value);
    Place main_directory() const;
    Place camera_directory() const;
    /// Returns where the link to the next directory is, which follows the entries.
    Place end_of(Place directory) const;
    Place find(Place directory, uint32_t tag) const;
    uint32_t integer(Place entry) const;
    double rational(Place entry) const;
    void set_integer(Place entry, uint32_t value);
    void remove(Place directory, uint32_t tag);

    std::string bytes_;
};

}  // namespace weft::arrays
