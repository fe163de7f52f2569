// Decides which binding serves each buffer of a legalised kernel.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/kernel.h"

namespace weft::wgsl {

struct Bindings {
    std::vector<std::optional<uint32_t>> of_buffer;  ///< Nothing for a buffer that is not global, or has been pooled.
    uint32_t launch = 0;                             ///< The uniform buffer's, which is the number of arguments.
};

Bindings number_bindings(const ir::Kernel& kernel);

/// Moves the arguments from number `first` on into one more buffer. Each gains a parameter: the word where it starts.
void pool_buffers(ir::Kernel& kernel, Bindings& bindings, uint32_t first);

}  // namespace weft::wgsl
