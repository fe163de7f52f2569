#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

enum class Merge : uint8_t {
    /// For GPUs: 2, 4, 8 or 16 bytes at an address that is a multiple of that size. A load may grow to its whole
    /// piece, so a buffer's storage must be readable up to the next multiple of its alignment. Leaves out `Private`
    /// and `Constant` buffers.
    AlignedPieces,
    /// As `AlignedPieces`, before `own_words`: where narrow global elements have no known place in their word, each
    /// unbroken run of them is one access.
    PiecesAndNarrowRuns,
    /// For CPUs, inside `lanes`: n consecutive elements whose offset moves by n from lane to lane; and any
    /// consecutive elements where it moves by more than 8 or, for loads, is varying.
    InterleavedLanes,
};

/// Joins the loads, or the stores, of one buffer and guard whose offsets differ by constants into accesses of several
/// values. None moves out of its region, past a barrier or past an access that may conflict. Run `simplify` first.
/// A `plain` store promises that no other lane touches its element, so it merges however far apart the lanes are.
void merge_accesses(ir::Kernel& kernel, Merge mode);

}  // namespace weft::passes
