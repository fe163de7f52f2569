#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft {

/// Hashes a list of integers, for tables in memory.
struct WordsHash {
    template <typename Word>
    size_t operator()(const std::vector<Word>& words) const {
        uint64_t hash = words.size();
        for (const Word word : words) {
            hash = (hash ^ static_cast<uint64_t>(word)) * 0x9E3779B97F4A7C15ULL;
            hash ^= hash >> 29U;
        }
        return hash;
    }
};

}  // namespace weft
