#pragma once

#include "compiler/targets/target.h"

namespace weft {

/// Each hands the kernels to the target's own function of targets/target.h.
Result<bundle::Code> compile_kernels(std::vector<ir::Kernel> kernels, const Target& target);
Result<std::string> list_kernels(std::vector<ir::Kernel> kernels, const Target& target);

/// Whether the target's level lacks a feature that one of the kernels needs, such as `f64`.
bool lacks_features(const std::vector<ir::Kernel>& kernels, const Target& target);

}  // namespace weft
