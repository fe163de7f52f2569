// The CPU target: kernels become position-independent images that import nothing. See docs/cpu.md.
#pragma once

#include <string>
#include <vector>

#include "compiler/targets/target.h"

namespace weft::cpu {

/// Each function is called as bundle/cpu_launch.h says.
Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);

/// The kernels' assembly.
Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);

}  // namespace weft::cpu
