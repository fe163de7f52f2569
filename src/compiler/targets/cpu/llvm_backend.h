// The only door to LLVM. It goes through the C API, whose headers compile quickly and change little.
#pragma once

#include <string>

#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {

enum class Output : uint8_t { Object, Assembly };

/// Turns a module of LLVM IR text into an object file or its assembly. Any number of threads may call it at once.
std::string run_llvm(const std::string& module_text, const Machine& machine, Output output);

}  // namespace weft::cpu
