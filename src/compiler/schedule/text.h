// A schedule as text. One line for each group, and one under it for each stage that its tiles keep:
//
//   compute dst tile(y 32, x 1024) slide(y 1) vector(x 16) block(c 3) {
//       keep gray vector(x 16)
//   }
#pragma once

#include <string>

#include "compiler/bounds/pipeline.h"
#include "compiler/schedule/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft {

std::string print_schedule(Pipeline& pipeline, const Machine& machine, const Schedule& schedule);

/// Reads a whole schedule. Throws an `Error` that names the line, if it is malformed or cannot be carried out.
Schedule parse_schedule(Pipeline& pipeline, const Machine& machine, const std::string& text);

}  // namespace weft
