// What a variant for WebAssembly holds beyond plain code: a second module with relaxed SIMD, and which functions may
// run on several threads. docs/bundle.md has the convention.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/targets/cpu/llvm_backend.h"

namespace weft::cpu {

/// Compiles a legalised kernel with relaxed SIMD. Returns nothing if it has no use for that.
std::string build_relaxed(const ir::Kernel& kernel, Machine machine, Output output);

struct WasmObjects {
    std::string_view plain;
    std::string_view relaxed;  ///< May be empty.
};

/// Fills in the modules of `code`, and its functions' driver data. Both lists go by function.
void finish_wasm_code(bundle::Code& code, const std::vector<ir::Kernel>& kernels,
                      const std::vector<WasmObjects>& objects);

}  // namespace weft::cpu
