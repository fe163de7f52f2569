#pragma once

#include "compiler/compile.h"
#include "support/sha256.h"

namespace weft {

/// A digest of the compiler's sources, and of the versions of LLVM and of the C++ compiler. The build generates it.
const char* compiler_identity();

/// Differs whenever the variants of `compile_entry` might. Where the entry stands, and what stands beside it, take no
/// part.
Digest cache_key(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options);

/// Differs whenever a family's messages might, since they name and quote lines.
Digest sources_key(const Sources& sources);

}  // namespace weft
