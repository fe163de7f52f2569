#pragma once

#include "compiler/compile.h"
#include "support/sha256.h"

namespace weft {

/// A digest of the compiler's sources, and of the versions of LLVM and of the C++ compiler. The build generates it.
const char* compiler_identity();

/// Differs whenever `compile_entry` might. The text of the file's other entries takes no part.
Digest cache_key(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options);

}  // namespace weft
