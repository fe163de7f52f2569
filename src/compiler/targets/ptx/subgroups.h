#pragma once

#include <span>

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

constexpr uint32_t kWarpSize = 32;

/// Any operation of class `Subgroup`.
Operand emit_subgroup(Assembler& out, Op op, std::span<const Operand> operands);

}  // namespace weft::ptx
