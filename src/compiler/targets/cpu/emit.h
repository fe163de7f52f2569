#pragma once

#include <string>

#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {

struct EmittedKernel {
    std::string module_text;
    uint64_t static_shared_bytes = 0;
    bool polls_interrupt = false;
};

/// Writes a legalised kernel, whose group is one thread, as a module of LLVM IR with one global function.
/// `flushes_subnormals` has it set x86's flush-to-zero mode while it runs.
EmittedKernel emit_kernel(const ir::Kernel& kernel, const Machine& machine, bool flushes_subnormals);

}  // namespace weft::cpu
