#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::cpu {

/// Joins WebAssembly objects into one module that exports their global functions. docs/bundle.md lists what it
/// imports. An object that needs anything else is an internal error.
std::vector<uint8_t> link_module(const std::vector<std::string_view>& objects);

}  // namespace weft::cpu
