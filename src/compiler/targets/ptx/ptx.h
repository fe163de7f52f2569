// The CUDA target: PTX text, which the device's driver compiles.
//
// A kernel's parameters are each global buffer's address, each scalar in the low bytes of an 8-byte slot, and six
// `u32`s: the launch's first group on each axis, then the whole grid's size. All its shared memory is dynamic.
#pragma once

#include "compiler/targets/target.h"

namespace weft::ptx {

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);
Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);

Result<bundle::Code> wrap(const std::string& text, const ForeignCall& call);

}  // namespace weft::ptx
