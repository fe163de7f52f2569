#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

Terms emit_load(Context& context, const ir::Instruction& load);
void emit_store(Context& context, const ir::Instruction& store);
void emit_prefetch(Context& context, const ir::Instruction& prefetch);

}  // namespace weft::cpu
