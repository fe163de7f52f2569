// An operation runs a band at a time: some rows of its output, from a dense copy of the input under them.
#pragma once

#include "ethosu/operation.h"
#include "ethosu_sim/lanes.h"

namespace weft::ethosu_sim {

/// Of every part of the working memory: a cache line.
constexpr int64_t kAlignment = 64;

/// The regions, and after them the shared RAM.
using Bases = uint8_t * [ethosu::kRegions + 1];

/// The shape of an operation's bands, and the offsets of their parts in working memory.
struct BandLayout {
    explicit BandLayout(const ethosu::Operation& operation);

    int32_t rows;                   ///< Of output, at most.
    int64_t input_row, output_row;  ///< In elements. The input is upscaled and padded.
    int64_t results, spare, origins, size;
};

class Band {
  public:
    Band(const ethosu::Operation& operation, const Bases& bases, uint8_t* memory);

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
    /// Room for a row of a second operand, a panel of sums, or one pixel's 64-bit sums.
    template <typename T>
    T* spare() const {
        return reinterpret_cast<T*>(memory_ + layout_.spare);
    }

  private:
    const ethosu::Operation& operation_;
    const Bases& bases_;
    uint8_t* memory_;
    BandLayout layout_;
    Windows windows_;
    int32_t first_row_ = 0, rows_ = 0;
};

}  // namespace weft::ethosu_sim
