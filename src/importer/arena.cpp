#include "importer/arena.h"

#include <algorithm>

namespace weft::importer {

bool Block::collides_with(const Block& other) const {
    return first <= other.last && other.first <= last && offset < other.offset + other.bytes &&
           other.offset < offset + bytes;
}

void Arena::add(const Block& block, std::vector<Block>& list) {
    list.push_back(block);
    bytes_ = std::max(bytes_, block.offset + block.bytes);
}

void Arena::add_region(const Block& region) { add(region, regions_); }

bool Arena::try_to_share(const Block& tensor) {
    if (std::ranges::any_of(tensors_, [&](const Block& other) { return tensor.collides_with(other); })) return false;
    add(tensor, tensors_);
    return true;
}

uint64_t Arena::place(uint64_t bytes, size_t first, size_t last) {
    constexpr uint64_t kAlignment = 64;
    std::vector<Block> others = regions_;
    others.insert(others.end(), tensors_.begin(), tensors_.end());
    std::ranges::sort(others, {}, &Block::offset);
    Block block = {0, bytes, first, last};
    for (const Block& other : others) {
        if (block.collides_with(other))
            block.offset = (other.offset + other.bytes + kAlignment - 1) / kAlignment * kAlignment;
    }
    add(block, tensors_);
    return block.offset;
}

}  // namespace weft::importer
