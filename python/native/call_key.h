// What decides the code that serves a call.
#pragma once

#include <utility>
#include <vector>

#include "bundler/specialiser.h"
#include "signature.h"

namespace weft::python {

struct Argument;

struct CallKey {
    std::vector<int64_t> sizes;  ///< One for each of the specialiser's sources.
    /// The inputs that are not packed, by parameter, with their strides. None unless code could read them all in place.
    std::vector<std::pair<uint32_t, std::vector<int64_t>>> views;
    /// Some array's rows are contiguous but lie apart, as a crop's do. Code for any shape takes that in place.
    bool has_gaps = false;

    bool operator==(const CallKey&) const = default;
};

/// The given arrays are on loan, and lie on `home`.
CallKey key_of(const Signature& signature, const std::vector<SizeSource>& sources,
               const std::vector<Argument>& arguments, const OpenDevice& home, const OpenDevice& device);

}  // namespace weft::python
