#pragma once

#include "compiler/targets/target.h"

namespace weft::spirv {

/// One SPIR-V 1.3 module for each kernel, to be called as bundle/spirv_launch.h says.
Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);

/// Refuses a kernel that needs a feature beyond these.
Status check_support(const ir::Kernel& kernel, bundle::Features features);

/// The same modules in the syntax of `spirv-as`, each starting with a "; SPIR-V" line.
Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);

/// Moves the bindings and push constants to where the driver has them. The function gains a first scalar, as padding.
Result<bundle::Code> wrap(const std::string& bytes, const ForeignCall& call);

}  // namespace weft::spirv
