#pragma once

#include <string>

#include "compiler/targets/wgsl/pools.h"

namespace weft::wgsl {

constexpr const char* kEntryPoint = "main";

struct Shader {
    std::string text;
    std::vector<uint32_t> granules;  ///< For each buffer: the bytes of an element of its WGSL array.
    bool uses_subgroups = false;
    bool broadcasts = false;  ///< It takes a word of shared memory for itself.
};

/// Writes a legalised kernel as a module of its own.
Shader print(const ir::Kernel& kernel, const Bindings& bindings);

}  // namespace weft::wgsl
