// A sliding tile takes turns among its stages, and only some of them wait for memory. So each stage fetches a share
// of what the next step will read, and memory works all the time.
#pragma once

#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

/// A row of a global array, to fetch a little at a time.
struct Stream {
    StageId stage = 0;
    Sym offset;
    int64_t elements_per_vector = 0;
    int64_t vectors_per_pass = 0;
};

using Streams = std::vector<Stream>;

/// The shares of each member, and then of the head, in one step.
std::vector<Streams> plan_prefetches(KernelWriter& writer, const Group& group, const Layout& layout, Sym step);

/// For one vector, in one of the stage's passes along a row in this step.
void write_prefetches(KernelWriter& writer, const Streams& streams, Sym pass, Sym vector);

/// Fetches what `value` would read some rows further down each array.
void prefetch_below(KernelWriter& writer, Expr value);

}  // namespace weft::lower
