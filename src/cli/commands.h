#pragma once

#include <string>
#include <vector>

#include "compiler/compile.h"

namespace weft::cli {

/// `name=value`.
struct Assignment {
    std::string name;
    std::string value;
};

/// Every command's arguments. Each reads those that it offers.
struct Options {
    std::string file;
    std::vector<Assignment> assignments;
    std::string entry;
    std::string device = "cpu";
    std::string targets;
    std::vector<ShapeProfile> profiles;
    std::string schedule_file;
    std::string listing;
    std::string last_pass;
    std::string output;
    std::string header;
    std::string depfile;
    std::string trace_file;
    std::string layers_folder;
    std::vector<std::string> vela_flags;
    std::vector<std::string> data_files;
    double seconds = 0.5;
    double tune_seconds = 60;
    double tolerance = -1;  ///< Negative: by the element type.
    uint32_t threads = 0;
    bool general = false;
    bool strict_float = false;
    bool unchecked = false;
    bool regions = false;
    bool lossy = false;
    bool json = false;
    bool time = false;
    bool verbose = false;
};

Status run(const Options& options);
Status bench(const Options& options);
Status tune(const Options& options);
Status explain(const Options& options);
Status build(const Options& options);
Status import_model(const Options& options);
Status check(const Options& options);
Status emit(const Options& options);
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

}  // namespace weft::cli
