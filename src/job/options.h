#pragma once

#include <string>
#include <vector>

#include "compiler/compile.h"

namespace weft::tools {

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
    std::string types;
    std::vector<ShapeProfile> profiles;
    std::string schedule_file;
    std::string listing;
    std::string last_pass;
    std::string output;
    std::string object;
    std::string header;
    std::string depfile;
    std::string weights_file;
    std::string source_file;
    std::string operators_file;
    std::string trace_file;
    std::string layers_folder;
    std::vector<std::string> vela_flags;
    std::vector<std::string> data_files;
    std::vector<std::string> cut_inputs, cut_outputs;
    std::vector<std::string> files_to_format;
    std::vector<std::string> gradients_of;
    double seconds = 0.5;
    double tune_seconds = 60;
    double tolerance = -1;  ///< Negative: by the element type.
    uint32_t threads = 0;
    bool general = false;
    bool compact = false;
    bool strict_float = false;
    bool unchecked = false;
    bool regions = false;
    bool gradient = false;
    bool lossy = false;
    bool check_only = false;
    bool json = false;
    bool time = false;
    bool verbose = false;
};

}  // namespace weft::tools
