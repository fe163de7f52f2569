// The instructions of matrix units, which products and tiles are lowered to. "#" is the immediate.
//
//   close_copies                     Ends a batch of the thread's `flag::kDeferred` stores.
//   await_copies #n                  Waits until at most its last n batches are unfinished.
//   init_signal #form (offset)       Readies a `u64` of the `left` buffer, in its phase 0. A phase ends when
//                                    `left_lines` threads have arrived, and the bytes that they expect are copied.
//                                    No copy may use it until one that `kCloses` the batch.
//   expect_bytes #form (offset)      Arrives at the signal, expecting 16 times `left_lines` bytes.
//   await_signal #form (offset, parity: i32)
//   copy_box #form (offset, signal's offset, coordinates...)
//       Starts to copy a box of the kernel's tensor map `left_lines` into `left`. The signal is in `right`.
//   pack_pair (low, high) -> u32     Of two 16-bit values.
//   load_fragments #form (offset) -> 4 u32
//       A warp loads four blocks of 8 lines of 16 bytes from the `left` buffer. Each lane gives one line's offset.
//   multiply_fragments #form (4 u32, 2 u32, 4 totals) -> 4 totals
//       A warp adds the product of 16 rows and 8 columns, 32 bytes deep. With `f64`s for the `u32`s, 8 terms deep.
//   multiply_panels #form (offset or 4 u32, offset, totals...) -> totals...
//       Four warps start to add the product of 64 rows and up to 256 columns, 32 bytes deep. It uses its totals up,
//       and only another of its kind or `await_panels` may take its results.
//   await_panels #n (totals...) -> totals...
//       Waits until at most the last n batches of `multiply_panels` are unfinished.
//
// Fragments and totals are spread over the lanes as PTX says. A panel is made of 128-byte lines, in which the number
// of each 16-byte piece is exclusive-ored with the line's number modulo 8.
//
// Vulkan has only these two. A subgroup's 16 x 16 totals are spread over its lanes in a way that only the device knows,
// and `left_lines` and `right_lines` are the pitches of plain panels.
//
//   multiply_tiles #form (offset, offset, 8 totals) -> 8 totals     Adds a product that is 16 terms deep.
//   store_tile #form (offset, 8 totals)                             Into `left`, row by row.
#pragma once

#include <bit>
#include <cstdint>

#include "compiler/scalar/type.h"

namespace weft::ir {

struct MatrixForm {
    static constexpr uint8_t kLeftTurned = 1;  ///< Its lines run along the rows or columns, and not along the depth.
    static constexpr uint8_t kRightTurned = 2;
    static constexpr uint8_t kLeftInRegisters = 4;
    static constexpr uint8_t kOpens = 8;    ///< Its registers were last written by another kind of instruction.
    static constexpr uint8_t kCloses = 16;  ///< The last of its batch.

    Type type = Type::F16;
    uint8_t traits = 0;
    uint8_t left = 0;  ///< Buffers.
    uint8_t right = 0;
    uint16_t left_lines = 0;  ///< From one line of a turned panel to the one that continues it.
    uint16_t right_lines = 0;

    bool has(uint8_t trait) const { return (traits & trait) != 0; }
    static MatrixForm of(uint64_t immediate) { return std::bit_cast<MatrixForm>(immediate); }
    uint64_t immediate() const { return std::bit_cast<uint64_t>(*this); }
};

/// Panels come first in a group's memory, and are multiples of this long.
constexpr uint32_t kPanelAlignment = 1024;

}  // namespace weft::ir
