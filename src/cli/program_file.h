#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace weft::cli {

/// A command's FILE: checked source, or else a bundle's bytes.
struct ProgramFile {
    std::optional<graph::Program> source;
    std::vector<uint8_t> bundle;
};

Result<ProgramFile> read_program(const std::string& path);

/// For the commands that only compile.
Result<graph::Program> read_source(const std::string& path);

/// All that the flags say, but the targets.
Result<CompileOptions> compile_options(const Options& options);

}  // namespace weft::cli
