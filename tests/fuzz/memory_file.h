#pragma once

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/check.h"

namespace weft::fuzz {

/// A file that holds the bytes until the next call.
inline std::string path_to(std::string_view bytes) {
    static const int kFile = memfd_create("model", 0);
    WEFT_CHECK(ftruncate(kFile, 0) == 0 && pwrite(kFile, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
    return fmt::format("/proc/self/fd/{}", kFile);
}

}  // namespace weft::fuzz
