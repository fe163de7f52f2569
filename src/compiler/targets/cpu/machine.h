#pragma once

#include "compiler/targets/target.h"

namespace weft::cpu {

/// What code generation needs to know of one instruction set.
struct Machine {
    const char* triple = "";
    const char* processor = "";
    const char* llvm_features = "";
    bool is_x86 = true;
    uint32_t vector_bytes = 16;
    uint32_t vector_registers = 16;
    bool has_fma = false;
    bool converts_f16 = false;
    bool has_gather = false;          ///< Also masked loads and stores; all of 32- and 64-bit elements only.
    bool has_mask_registers = false;  ///< Also scatters, and masked loads and stores of 8- and 16-bit elements.
};

Machine machine_for(const Target& target);

}  // namespace weft::cpu
