#pragma once

#include <string>

#include "compiler/ir/analysis.h"

namespace weft::wgsl {

/// How WGSL sees one buffer. An array has one element type, and a written one cannot be bound twice.
struct Array {
    std::string name;
    bool used = false;
    bool atomic = false;
    uint32_t width = 1;  ///< An array of vectors has 2 or 4.
};

/// One for each buffer of a legalised kernel.
std::vector<Array> choose_arrays(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts);

/// Whether the element that lies `skip` past an offset is known to start a vector of `width`.
bool starts_vector(const ir::Facts& offset, size_t skip, uint32_t width);

}  // namespace weft::wgsl
