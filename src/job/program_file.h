#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bundler/bundle_file.h"
#include "job/options.h"
#include "support/files.h"

namespace weft::tools {

/// A command's FILE: checked source, or else a bundle's bytes.
struct ProgramFile {
    std::optional<graph::Program> source;
    BundleParts bundle;
};

Result<ProgramFile> read_program(const std::string& path, bool strict_float);

/// For the commands that only compile.
Result<graph::Program> read_source(const std::string& path, bool strict_float);

/// Adds the instances that `--entry` and `--types` ask for.
Result<graph::Program> with_instances(graph::Program program, const Options& options);

Error not_source(const std::string& path);

/// Whether both names lead to one ordinary file.
bool same_file(const std::string& a, const std::string& b);

/// Refuses to overwrite one of the `inputs`, which the message calls the sources of this `work`.
Result<PendingFile> create_output(const std::string& path, const std::vector<std::string>& inputs,
                                  std::string_view work);

/// All that the flags say, but the targets.
Result<CompileOptions> compile_options(const Options& options);

/// A block for other targets or shapes is no error, but whoever named its file will want to know.
void note_unused_schedule(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                          const CompileOptions& compiling);

}  // namespace weft::tools
