#include "ethosu_sim/fast_weights.h"

namespace weft::ethosu_sim {
namespace {

// Positions in the stream, in bits.
constexpr uint32_t kIsRaw = 0, kHasSmallPalette = 1, kAdjustment = 104, kPalette = 112, kWeights = 256;

constexpr int16_t signed_byte(uint32_t bits) { return static_cast<int16_t>(static_cast<int32_t>(bits ^ 128) - 128); }

}  // namespace

FastWeights::FastWeights(const uint8_t* bytes, size_t size, Share share)
    : bytes_(bytes),
      size_(size),
      share_(share),
      index_(uint64_t{1} * share.core * share.block),
      left_in_block_(share.block) {
    weight_bits_ = read(kIsRaw, 1) != 0 ? 8 : read(kHasSmallPalette, 1) != 0 ? 2 : 4;
    adjustment_ = signed_byte(read(kAdjustment, 8));
    for (uint32_t at = kPalette; int16_t& weight : palette_) {
        const auto magnitude = static_cast<int16_t>(read(at + 1, 8));
        weight = static_cast<int16_t>(read(at, 1) != 0 ? -magnitude : magnitude);
        at += 9;
    }
}

/// Up to 8 bits.
uint32_t FastWeights::read(uint64_t first_bit, uint32_t count) {
    const uint64_t first = first_bit / 8, last = (first_bit + count - 1) / 8;
    if (last >= size_) fault_ = "a weight stream ends before its last weight";
    if (fault_ != nullptr) return 0;
    return (bytes_[first] | uint32_t{bytes_[last]} << 8) >> first_bit % 8 & ((1U << count) - 1);
}

int16_t FastWeights::next() {
    const uint32_t code = read(kWeights + index_++ * weight_bits_, weight_bits_);
    if (--left_in_block_ == 0) {
        left_in_block_ = share_.block;
        index_ += uint64_t{1} * (share_.cores - 1) * share_.block;
    }
    if (fault_ != nullptr) return 0;
    return weight_bits_ == 8 ? static_cast<int16_t>(signed_byte(code) - adjustment_) : palette_[code];
}

}  // namespace weft::ethosu_sim
