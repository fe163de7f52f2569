#pragma once

#include <cstdint>
#include <vector>

#include "bundle/description.h"
#include "support/result.h"

namespace weft::bundle {

/// The bytes of a `.wfb` file: the same for the same description. Fails on one that the reader would refuse.
Result<std::vector<uint8_t>> write(const Bundle& bundle);

/// The description that `bytes` was written from, to inspect it or to join its entries to others.
Result<Bundle> read(const std::vector<uint8_t>& bytes);

}  // namespace weft::bundle
