// A workgroup's threads share a small box, one point to a thread or to a team of a few.
#pragma once

#include "compiler/lower/blocks.h"

namespace weft::lower {

/// `most` bounds the box's extents, and is at least 1. Neighbouring threads take neighbouring points.
void share_points(KernelWriter& writer, const Box& box, const Syms& most, FunctionRef<void(const Point&)> body);

/// Computes and stores an expanded stage over such a box, which must not be empty. An update's has one point on each
/// axis that is not free.
void write_shared_stage(KernelWriter& writer, const Loops& loops, const Stage& stage, const Box& box, const Syms& most);

}  // namespace weft::lower
