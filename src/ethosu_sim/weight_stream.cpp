#include "ethosu_sim/weight_stream.h"

#include <algorithm>
#include <bit>

namespace weft::ethosu_sim {
namespace {

// Codes that stand in place of a divisor.
constexpr uint32_t kNoRuns = 6, kPadding = 7, kUncompressed = 7;

}  // namespace

void WeightStream::Symbols::start(uint32_t count, uint32_t bits) {
    total = count;
    remainder_bits = bits;
    begun = complete = used = quotient = 0;
}

void WeightStream::Symbols::end_quotient() {
    values[begun++ % kRing] = quotient;
    quotient = 0;
}

void WeightStream::fail(const char* fault) {
    if (!fault_) fault_ = fault;
}

uint32_t WeightStream::read(uint32_t count) {
    for (; bit_count_ < count; bit_count_ += 8) {
        if (at_ < size_) {
            bits_ |= uint32_t{bytes_[at_++]} << bit_count_;
        } else {
            fail("a weight stream ends before its last weight");
        }
    }
    const uint32_t value = bits_ & ((1U << count) - 1);
    bits_ >>= count;
    bit_count_ -= count;
    return value;
}

void WeightStream::read_palette() {
    direct_offset_ = read(5);
    palette_size_ = read(5);
    if (palette_size_ > 0) ++palette_size_;
    palette_bits_ = read(3) + 2;
    for (uint32_t i = 0; i < palette_size_; ++i) palette_[i] = read(palette_bits_);
    has_palette_ = true;
}

void WeightStream::start_slice() {
    uint32_t run_bits = read(3);
    for (; run_bits == kPadding; run_bits = read(3)) {
        read(bit_count_);  // Up to the next byte.
        has_palette_ = false;
    }
    const uint32_t count = read(15) + 1;
    uint32_t index_bits = read(3);
    is_truncated_ = read(1);
    const bool has_new_palette = read(1), has_runs = run_bits != kNoRuns;
    if ((has_runs && run_bits > 3) || index_bits == 6) fail("a weight stream has an unknown divisor");
    if (!has_new_palette && (!has_palette_ || has_runs != has_runs_)) fail("a slice of weights lacks a palette");
    if (has_new_palette) read_palette();

    has_runs_ = has_runs;
    is_uncompressed_ = index_bits == kUncompressed;
    if (is_uncompressed_) index_bits = palette_size_ > 0 ? std::bit_width(palette_size_ - 1) : palette_bits_;
    indices_.start(count, index_bits);
    // A run follows each weight, and one more comes first after a new palette.
    runs_.start(has_runs ? count + has_new_palette : 0, run_bits);
    if (has_runs && has_new_palette) zeros_ = take(runs_);
}

void WeightStream::read_remainders(Symbols& symbols, uint32_t end) {
    for (end = std::min(end, symbols.total); symbols.complete < end; ++symbols.complete) {
        uint32_t& value = symbols.values[symbols.complete % Symbols::kRing];
        value = value << symbols.remainder_bits | read(symbols.remainder_bits);
    }
}

void WeightStream::read_chunk() {
    const uint32_t earlier_indices = indices_.begun, earlier_runs = runs_.begun;
    const bool brings_indices = earlier_indices < indices_.total && (!has_runs_ || earlier_indices < earlier_runs + 8);
    const bool brings_runs = earlier_runs < runs_.total && earlier_runs <= earlier_indices;

    // A step of an index's quotient is 0, 1 or 2 in unary, with the first bits of all steps ahead of the second bits.
    const uint32_t first_bits = brings_indices && !is_uncompressed_ ? read(12) : 0;
    if (brings_runs) {
        for (int left = runs_.remainder_bits < 3 ? 12 : 8; left > 0; --left) {
            read(1) ? void(++runs_.quotient) : runs_.end_quotient();
        }
    }
    if (brings_indices) {
        const int steps = is_uncompressed_ && indices_.remainder_bits > 5 ? 8 : 12;
        for (int i = 0; i < steps; ++i) {
            const uint32_t step = (first_bits >> i & 1) != 0 ? 1 + read(1) : 0;
            indices_.quotient += step;
            if (step < 2 || is_truncated_) indices_.end_quotient();
        }
    }
    read_remainders(indices_, earlier_indices);
    read_remainders(runs_, earlier_runs);
}

uint32_t WeightStream::take(Symbols& symbols) {
    while (symbols.used == symbols.complete && !fault_) read_chunk();
    return fault_ ? 0 : symbols.values[symbols.used++ % Symbols::kRing];
}

int16_t WeightStream::next_coded() {
    if (indices_.used == indices_.total && !fault_) {
        start_slice();
        if (zeros_ > 0) return next();
    }
    const uint32_t index = take(indices_);
    if (has_runs_) zeros_ = take(runs_);
    const uint32_t code = index < palette_size_ ? palette_[index] : index - palette_size_ + direct_offset_;
    if (index >= 512 || code >= 512) fail("a weight has more than 9 bits");
    if (fault_) return 0;
    const auto magnitude = static_cast<int16_t>(code >> 1);
    return static_cast<int16_t>((code & 1) != 0 ? -magnitude : magnitude);
}

}  // namespace weft::ethosu_sim
