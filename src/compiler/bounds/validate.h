#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Checks what every transform must keep true of the stages that have regions. A failure is Weft's own fault.
Status validate(Pipeline& pipeline);

}  // namespace weft
