#pragma once

#include "job/options.h"

namespace weft::tools {

Status run(const Options& options);
Status bench(const Options& options);
Status tune(const Options& options);
Status explain(const Options& options);
Status build(const Options& options);
Status import_model(const Options& options);
Status check(const Options& options);
Status emit(const Options& options);
Status format_files(const Options& options);
Status serve_editor(const Options& options);
Status inspect(const Options& options);
Status devices(const Options& options);

constexpr int kExitRefused = 1;
constexpr int kExitUsage = 2;

struct CommandLine {
    Status (*command)(const Options&) = nullptr;  ///< Null once help or a usage error has been printed.
    Options options;
    int exit_status = 0;  ///< When there is no command.
};

CommandLine parse_command_line(int count, char** words);

}  // namespace weft::tools
