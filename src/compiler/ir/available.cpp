#include "compiler/ir/available.h"

#include <algorithm>
#include <utility>

#include "support/check.h"

namespace weft::ir {

Available::Key::Key(const Instruction& instruction, const std::vector<Type>& result_types)
    : immediate(instruction.immediate) {
    WEFT_CHECK(instruction.operands.size() <= operands.size() && result_types.size() <= UINT8_MAX);
    std::copy(instruction.operands.begin(), instruction.operands.end(), operands.begin());
    kind = static_cast<uint32_t>(instruction.op) | uint32_t{instruction.flags} << 8U |
           static_cast<uint32_t>(result_types[0]) << 16U | static_cast<uint32_t>(result_types.size()) << 24U;
}

size_t Available::chain_of(const Key& key) const {
    uint64_t hash = key.immediate;
    for (const uint32_t word : {key.kind, key.operands[0], key.operands[1], key.operands[2]}) {
        hash = (hash ^ (hash >> 32U)) * 0x9E3779B97F4A7C15ULL + word;
    }
    return (hash * 0x9E3779B97F4A7C15ULL >> 32U) & (chains_.size() - 1);
}

std::optional<Value> Available::find(const Key& key) const {
    for (uint32_t at = chains_[chain_of(key)]; at != 0; at = entries_[at - 1].older) {
        if (entries_[at - 1].key == key) return entries_[at - 1].first_result;
    }
    return std::nullopt;
}

void Available::link(size_t entry) {
    entries_[entry].older = std::exchange(chains_[chain_of(entries_[entry].key)], static_cast<uint32_t>(entry + 1));
}

void Available::add(const Key& key, Value first_result) {
    if (entries_.size() == chains_.size()) {
        chains_.assign(4 * chains_.size(), 0);
        for (size_t entry = 0; entry < entries_.size(); ++entry) link(entry);
    }
    entries_.push_back({key, first_result});
    link(entries_.size() - 1);
}

void Available::shrink(size_t count) {
    for (; entries_.size() > count; entries_.pop_back()) chains_[chain_of(entries_.back().key)] = entries_.back().older;
}

}  // namespace weft::ir
