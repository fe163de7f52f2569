#pragma once

#include "compiler/targets/ptx/frame.h"

namespace weft::ptx {

/// The `.entry` for a kernel that has been made legal.
std::string print_function(const ir::Kernel& kernel, const Target& target, Module& module);

}  // namespace weft::ptx
