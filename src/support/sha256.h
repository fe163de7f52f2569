#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft {

using Digest = std::array<uint8_t, 32>;

/// SHA-256, as FIPS 180-4 defines it.
Digest sha256(const void* data, size_t size);

}  // namespace weft
