#pragma once

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

/// What the functions of one module share.
struct Module {
    std::string declarations;
    size_t constant_bytes = 0;
};

/// Where a buffer's first element is.
struct Storage {
    std::string_view space;
    Operand start;
};

/// A kernel's parameters and memory, laid out by the convention in bundle/ptx_launch.h.
class Frame {
  public:
    /// Writes the function's prologue, and adds its tables to the module.
    Frame(Assembler& out, const std::vector<ir::Facts>& facts, Module& module);

    const Storage& storage(ir::BufferId buffer) const { return storage_[buffer]; }
    /// Any instruction of class `Leaf` but a constant.
    Operand leaf(const ir::Instruction& instruction) const;
    /// The function up to its first instruction's brace, and its local arrays.
    std::string opening() const;

  private:
    Operand scalar(size_t index) const;
    Storage place_table(ir::BufferId id, bool uniform, Module& module) const;
    void place_shared();

    Assembler& out_;
    std::vector<Storage> storage_;
};

}  // namespace weft::ptx
