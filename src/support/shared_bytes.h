#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "support/result.h"

namespace weft {

/// Read-only bytes that stay in place while any copy of this lives.
struct SharedBytes {
    std::shared_ptr<const void> owner;
    std::span<const uint8_t> data;

    static SharedBytes of(std::string bytes);

    SharedBytes part(size_t offset, size_t count) const { return {owner, data.subspan(offset, count)}; }
    std::string_view text() const { return {reinterpret_cast<const char*>(data.data()), data.size()}; }
};

/// Maps an ordinary file, so that only the pages in use take memory.
Result<SharedBytes> map_file(const std::string& path);

}  // namespace weft
