// Source text in, bundle bytes out, through the disk cache. The command line and compiler.h both come this way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bundler/bundle_file.h"
#include "bundler/disk_cache.h"
#include "compiler/compile.h"

namespace weft {

/// Checks a program whose imports are on disk.
Result<graph::Program> check_source(const std::string& path, const std::string& bytes);

/// Checks a file of the standard library, such as "std/image.weft", if there is one of that path.
std::optional<Result<graph::Program>> check_standard_source(const std::string& path);

/// The entries in the list `name`, or all of them if that is empty. A generic's name stands for its instances. Never
/// none.
Result<std::vector<const graph::Entry*>> entries_named(const graph::Program& program, std::string_view name);

/// The entry called `name`, or the only one if that is empty.
Result<const graph::Entry*> entry_named(const graph::Program& program, std::string_view name);

struct BuiltBundle : BundleParts {
    size_t compiled = 0;  ///< How many entries the cache lacked.
};

Result<BuiltBundle> build_bundle(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                                 const CompileOptions& options, const DiskCache& cache);

}  // namespace weft
