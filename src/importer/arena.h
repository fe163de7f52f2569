// Places the tensors that pass between an entry's parts in its one scratch buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::importer {

/// Bytes that are in use from one moment to another, both included.
struct Block {
    uint64_t offset = 0, bytes = 0;
    size_t first = 0, last = 0;

    bool collides_with(const Block& other) const;
};

class Arena {
  public:
    /// Keeps `place` away from what an NPU run uses. A tensor that it shares may still lie there.
    void add_region(const Block& region);
    /// Returns false if another tensor is in the way.
    bool try_to_share(const Block& tensor);
    /// Returns the lowest free offset, aligned as a buffer of its own would be.
    uint64_t place(uint64_t bytes, size_t first, size_t last);

    uint64_t bytes() const { return bytes_; }

  private:
    void add(const Block& block, std::vector<Block>& list);

    std::vector<Block> regions_, tensors_;
    uint64_t bytes_ = 0;
};

}  // namespace weft::importer
