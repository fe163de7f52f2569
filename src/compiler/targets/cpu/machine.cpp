#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {
namespace {

Machine x86(bundle::Features features) {
    constexpr const char* kTriple = "x86_64-unknown-linux-gnu";
    if ((features & bundle::feature::kX86V3) == 0) return {.triple = kTriple, .processor = "x86-64-v2"};

    const bool avx512 = (features & bundle::feature::kX86V4) != 0;
    return {.triple = kTriple,
            .processor = avx512 ? "x86-64-v4" : "x86-64-v3",
            .llvm_features = (features & bundle::feature::kX86Vnni) != 0
                                 ? "+fast-gather,-prefer-256-bit,+avx512vnni,+fast-dpwssd"
                             : avx512 ? "+fast-gather,-prefer-256-bit"
                                      : "+fast-gather",
            .vector_bytes = avx512 ? 64U : 32U,
            .vector_registers = avx512 ? 32U : 16U,
            .has_fma = true,
            .converts_f16 = true,
            .has_gather = true,
            .has_mask_registers = avx512};
}

/// Android, Apple's systems and Windows keep x18 for themselves.
constexpr Machine kAArch64 = {.architecture = Architecture::AArch64,
                              .triple = "aarch64-unknown-linux-gnu",
                              .processor = "generic",
                              .llvm_features = "+neon,-outline-atomics,+reserve-x18",
                              .vector_registers = 32,
                              .has_fma = true,
                              .converts_f16 = true};

/// Every engine with SIMD has the other features too, and takes atomics on a memory that is not shared. LLVM's
/// "generic" would gain more with each release.
constexpr Machine kWasm = {.architecture = Architecture::Wasm,
                           .triple = "wasm32-unknown-unknown",
                           .processor = "mvp",
                           .llvm_features = "+simd128,+sign-ext,+nontrapping-fptoint,+mutable-globals,+atomics",
                           .pointer_bytes = 4,
                           .unused_low_bytes = 1 << 16};

/// Helium flushes subnormals whatever the mode, so strict floats take the scalar unit. Constants are kept out of the
/// code, where LLVM may put them between a predicate and the instructions that it governs.
Machine cortex_m55(bool strict_float) {
    return {.architecture = Architecture::Thumb,
            .triple = "thumbv8.1m.main-none-eabihf",
            .processor = "cortex-m55",
            .llvm_features = strict_float ? "+execute-only,-mve.fp" : "+execute-only",
            .pointer_bytes = 4,
            .vector_registers = 8,
            .has_fma = true,
            .converts_f16 = true,
            .is_single_threaded = true};
}

}  // namespace

Machine machine_for(const Target& target, bool strict_float) {
    switch (target.format) {
        case bundle::Format::AArch64: return kAArch64;
        case bundle::Format::Wasm: return kWasm;
        case bundle::Format::Thumb: return cortex_m55(strict_float);
        default: return x86(target.features);
    }
}

}  // namespace weft::cpu
