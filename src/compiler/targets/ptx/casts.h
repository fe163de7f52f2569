#pragma once

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

/// From a float to an integer, only as `expand_integer_ops` leaves it.
Operand emit_cast(Assembler& out, Type type, bool plain, const Operand& from);
Operand emit_bitcast(Assembler& out, Type type, const Operand& from);

}  // namespace weft::ptx
