// Chooses the shapes that a stream of calls is compiled for. Python and compiler.h both come this way.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/graph/entry.h"
#include "compiler/graph/shape_profile.h"

namespace weft {

/// A dimension, or an integer scalar that sizes a range, an array or a grid, or stands in a subscript.
struct SizeSource {
    std::string name;
    uint32_t parameter = 0;
    std::optional<uint32_t> axis;  ///< None for a scalar.
};

std::vector<SizeSource> sizes_of(const graph::Entry& entry);

/// The first few calls with new sizes get profiles of their own. Later ones fix only the sizes that have never changed,
/// and tell small dimensions from large. In the end all that is new gets the empty profile, for any shape.
/// Sizes that have had a profile always get it again, and so the same bits.
class Specialiser {
  public:
    static constexpr size_t kMostExact = 4;
    static constexpr size_t kMostProfiles = 12;

    explicit Specialiser(const graph::Entry& entry) : sources(sizes_of(entry)) {}

    /// `values` has one for each source. Returns the profile's number.
    size_t choose(std::span<const int64_t> values);
    ShapeProfile profile(size_t number) const;

    const std::vector<SizeSource> sources;

  private:
    using Limits = std::vector<std::optional<ShapeLimit>>;  // For each source.

    std::vector<Limits> profiles_;
};

}  // namespace weft
