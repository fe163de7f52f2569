// The WebGPU target. bundle/wgsl_launch.h says how its code is called.
#pragma once

#include "compiler/targets/target.h"

namespace weft::wgsl {

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);

Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);

Result<bundle::Code> wrap(const std::string& text, const ForeignCall& call);

}  // namespace weft::wgsl
