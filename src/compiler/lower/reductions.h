#pragma once

#include "compiler/lower/kernel_writer.h"

namespace weft::lower {

/// Writes the loops of some reductions and defines each as its result. Those with equal ranges share their loops.
/// A team, if there is one, shares each innermost range.
void write_reductions(KernelWriter& writer, const ExprList& reductions, const Team* team);

}  // namespace weft::lower
