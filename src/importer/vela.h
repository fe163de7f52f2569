// Arm's Vela compiler, as a child process.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::importer {

struct Compiled {
    std::string tflite;
    std::map<std::string, std::string> reasons;  ///< For each kind of operator that it left to the CPU: its first.
    std::string estimate;                        ///< As estimate.h has it. May be empty.
};

/// Compiles a plain .tflite or a TOSA graph for `npu`. It leaves the `withheld` operators to the CPU. Throws `Error`.
Compiled compile_with_vela(std::string_view model, const std::string& npu, const std::vector<std::string>& flags,
                           const std::vector<std::string>& withheld = {});

}  // namespace weft::importer
