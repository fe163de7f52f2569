// Arm's Vela compiler, as a child process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::importer {

/// Gives the .tflite that Vela makes of a plain one for `npu`. Throws `Error`.
std::string compile_with_vela(std::string_view model, const std::string& npu, const std::vector<std::string>& flags);

}  // namespace weft::importer
