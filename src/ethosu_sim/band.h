// An operation runs a band at a time: some rows of its output, from a dense copy of the input under them.
#pragma once

#include "ethosu/operation.h"
#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/lanes.h"

namespace weft::ethosu_sim {

/// Of every part of the working memory: a cache line.
constexpr int64_t kAlignment = 64;

/// The regions, and after them the NPU's own memories.
using Bases = uint8_t * [ethosu::kNowhere];

/// Whether its sums outlast a band: they come from elsewhere, stay for the next operation, or need all 64 bits.
constexpr bool keeps_sums(const ethosu::Operation& op) {
    return op.initial_sums != ethosu::InitialSums::None || !op.has_output || op.ofm.element_size == 8;
}

/// The shape of an operation's bands, and the offsets of their parts in working memory.
struct BandLayout {
    explicit BandLayout(const ethosu::Operation& operation);

    int32_t rows;                   ///< Of output, at most.
    int64_t input_row, output_row;  ///< In elements. The input is upscaled and padded.
    int64_t results, spare, origins, size;
};

class Band {
  public:
    /// `sums` has one for each element of the output, if the operation `keeps_sums`.
    Band(const ethosu::Operation& operation, const Bases& bases, uint8_t* memory, int64_t* sums);

    /// Stores the results of the current band, if there is one, and moves on. False after the last.
    bool next();

    /// Returns the input under this band. Padding is `padding`, and a whole vector may be read at any element.
    template <typename T>
    const T* load(T padding = 0) const;

    /// One for each output pixel of this band.
    const Windows& windows() const { return windows_; }
    int32_t first_row() const { return first_row_; }

    /// For the operation to fill: pixels x depth, scaled, with no zero point or activation yet.
    int32_t* results() const { return reinterpret_cast<int32_t*>(memory_ + layout_.results); }
    /// What the accumulator of result `index` starts from. `fresh` unless the operation takes over earlier sums.
    int64_t initial_sum(int32_t index, int64_t fresh = 0) const {
        return operation_.initial_sums == ethosu::InitialSums::None ? fresh : kept_sum(index);
    }
    /// Makes result `index` of its sum. Returns null, or the undocumented case that this runs into.
    const char* finish(int32_t index, int64_t sum, const Channel& channel) const;

    /// Room for a row of each operand, a panel of sums, or one pixel's 64-bit sums.
    template <typename T>
    T* spare() const {
        return reinterpret_cast<T*>(memory_ + layout_.spare);
    }

  private:
    int64_t& kept_sum(int64_t index) const { return sums_[first_row_ * layout_.output_row + index]; }

    const ethosu::Operation& operation_;
    const Bases& bases_;
    uint8_t* memory_;
    int64_t* sums_;
    BandLayout layout_;
    Windows windows_;
    int32_t first_row_ = 0, rows_ = 0;
};

}  // namespace weft::ethosu_sim
