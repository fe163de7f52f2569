#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/sha256.h"

namespace weft {

/// Bytes by key, in a folder that any number of processes share. It never fails: what cannot be stored is not, and
/// what is damaged, or was put there by another user, is a miss.
class DiskCache {
  public:
    /// As WEFT_CACHE, WEFT_CACHE_DIR and WEFT_CACHE_MB say.
    static DiskCache from_environment();
    static DiskCache disabled() { return {"", 0}; }

    bool enabled() const { return !folder_.empty(); }
    const std::string& folder() const { return folder_; }
    std::optional<std::vector<uint8_t>> find(const Digest& key) const;
    /// Makes room by dropping what was used longest ago.
    void store(const Digest& key, const std::vector<uint8_t>& bytes) const;

  private:
    DiskCache(std::string folder, uint64_t max_bytes) : folder_(std::move(folder)), max_bytes_(max_bytes) {}
    std::string shard_of(const Digest& key) const;
    std::string path_of(const Digest& key) const;

    std::string folder_;
    uint64_t max_bytes_;
};

/// In lower case.
std::string to_hex(const uint8_t* bytes, size_t count);

}  // namespace weft
