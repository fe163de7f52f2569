#pragma once

#include "compiler/analysis/contraction.h"
#include "compiler/lower/kernel_writer.h"

namespace weft::lower {

/// Where the last ranges of a sum of products are short, and together walk the left operand's memory in order, makes
/// one range of them. So a filter's taps, or the three channels under them, are packed as whole vectors.
void join_short_ranges(KernelWriter& writer, Contraction& contraction);

}  // namespace weft::lower
