#pragma once

#include "compiler/targets/target.h"

namespace weft::spirv {

/// One SPIR-V 1.3 module for each kernel, to be called as bundle/spirv_launch.h says.
Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);

/// The same modules in the syntax of `spirv-as`, each starting with a "; SPIR-V" line.
Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);

}  // namespace weft::spirv
