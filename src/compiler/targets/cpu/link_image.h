#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::cpu {

/// Adds an ELF object's code and constants to an image, with every reference resolved, and returns where its one
/// global function starts. An object that imports anything is an internal error.
uint32_t link_into(std::vector<uint8_t>& image, std::string_view object);

}  // namespace weft::cpu
