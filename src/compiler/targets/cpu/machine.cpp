#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {

Machine machine_for(const Target& target) {
    constexpr const char* kX86 = "x86_64-unknown-linux-gnu";
    if (target.format == bundle::Format::AArch64) {
        return {.triple = "aarch64-unknown-linux-gnu",
                .processor = "generic",
                .llvm_features = "+neon,-outline-atomics",
                .is_x86 = false,
                .vector_registers = 32,
                .has_fma = true,
                .converts_f16 = true};
    }
    if ((target.features & bundle::feature::kX86V3) == 0) return {.triple = kX86, .processor = "x86-64-v2"};

    const bool avx512 = (target.features & bundle::feature::kX86V4) != 0;
    return {.triple = kX86,
            .processor = avx512 ? "x86-64-v4" : "x86-64-v3",
            .llvm_features = avx512 ? "+fast-gather,-prefer-256-bit" : "+fast-gather",
            .vector_bytes = avx512 ? 64U : 32U,
            .vector_registers = avx512 ? 32U : 16U,
            .has_fma = true,
            .converts_f16 = true,
            .has_gather = true,
            .has_mask_registers = avx512};
}

}  // namespace weft::cpu
