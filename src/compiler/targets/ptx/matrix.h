// The instructions of ir/matrix.h.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/ir/matrix.h"
#include "compiler/targets/ptx/memory.h"

namespace weft::ptx {

/// Whether it needs `sm_90a`.
bool multiplies_panels(const ir::Kernel& kernel);
bool needs_hopper(const ir::Kernel& kernel);

/// For each deferred store that only passes on what one load brought from global memory: that load.
std::unordered_map<const ir::Instruction*, const ir::Instruction*> find_copies(const ir::Kernel& kernel);
void emit_copy(Assembler& out, const Address& to, const Address& from, size_t bytes);

/// Totals cannot be moved while they are unfinished. Where a loop's body computes new ones and yields them in that
/// state, this gives each one's place among the yields, and the value that the first multiplication takes.
std::vector<std::pair<size_t, ir::Value>> find_restarted_totals(const ir::Region& body);

/// `addresses` stand for the instruction's offsets, which `operands` leave out.
std::vector<Operand> emit_matrix(Assembler& out, const ir::Instruction& instruction, std::span<const Address> addresses,
                                 std::span<const Operand> operands);

}  // namespace weft::ptx
