// The CUDA target: PTX text, which the device's driver compiles.
// bundle/ptx_launch.h says how it is called.
#pragma once

#include "compiler/targets/target.h"

namespace weft::ptx {

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);
Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);

Result<bundle::Code> wrap(const std::string& text, const ForeignCall& call);

}  // namespace weft::ptx
