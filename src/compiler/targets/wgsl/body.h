#pragma once

#include "compiler/targets/wgsl/arrays.h"
#include "compiler/targets/wgsl/synchronisation.h"

namespace weft::wgsl {

/// A kernel's statements. They use the names that print.cpp declares: `launch`, `group`, `thread`, `subgroup_lane`,
/// `subgroup_size`, `broadcast` and `float_of`.
std::string print_body(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, const std::vector<Array>& arrays,
                       const Synchronisation& synchronisation);

}  // namespace weft::wgsl
