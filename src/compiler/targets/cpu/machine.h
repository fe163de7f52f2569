#pragma once

#include "compiler/targets/target.h"

namespace weft::cpu {

enum class Architecture : uint8_t { X86, AArch64, Wasm, Thumb };

/// What code generation needs to know of one instruction set.
struct Machine {
    Architecture architecture = Architecture::X86;
    const char* triple = "";
    const char* processor = "";
    const char* llvm_features = "";
    uint32_t pointer_bytes = 8;
    uint32_t vector_bytes = 16;
    uint32_t vector_registers = 16;
    bool has_fma = false;
    bool converts_f16 = false;
    bool has_gather = false;          ///< Also masked loads and stores; all of 32- and 64-bit elements only.
    bool has_mask_registers = false;  ///< Also scatters, and masked loads and stores of 8- and 16-bit elements.
    uint32_t unused_low_bytes = 0;    ///< No array lies below this address.
    bool is_single_threaded = false;  ///< Groups run one after another, so atomics are plain accesses.

    bool is_x86() const { return architecture == Architecture::X86; }
    bool is_aarch64() const { return architecture == Architecture::AArch64; }
    bool is_wasm() const { return architecture == Architecture::Wasm; }
    bool is_thumb() const { return architecture == Architecture::Thumb; }
};

Machine machine_for(const Target& target, bool strict_float);

}  // namespace weft::cpu
