#pragma once

#include "compiler/targets/target.h"

namespace weft {

/// Each hands the kernels to the target's own function of targets/target.h.
Result<bundle::Code> compile_kernels(std::vector<ir::Kernel> kernels, const Target& target);
Result<std::string> list_kernels(std::vector<ir::Kernel> kernels, const Target& target);

}  // namespace weft
