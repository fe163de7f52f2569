// `multiply_tiles` and `store_tile`, in SPV_KHR_cooperative_matrix.
#pragma once

#include "compiler/targets/spirv/memory.h"

namespace weft::spirv {

class Matrices {
  public:
    Matrices(Module& module, Memory& memory) : module_(module), memory_(memory) {}

    Words write(const ir::Instruction& instruction, const Words& operands);
    /// Call it when shared memory may have changed.
    void forget_loads() { loaded_.clear(); }

  private:
    enum class Use : uint8_t { Left, Right, Totals };

    Id type(Use use);
    Id load(Use use, ir::BufferId buffer, Id offset, uint32_t pitch, bool is_by_columns);
    Id gather(const Words& operands);

    Module& module_;
    Memory& memory_;
    std::map<std::array<Id, 3>, Id> loaded_;  ///< By block, buffer and offset.
};

}  // namespace weft::spirv
