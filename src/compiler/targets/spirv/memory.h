// A kernel's arrays in SPIR-V: their variables, and the loads, stores, atomics and barriers on them.
#pragma once

#include <map>

#include "compiler/ir/analysis.h"
#include "compiler/targets/spirv/inputs.h"

namespace weft::spirv {

class Memory {
  public:
    Memory(const ir::Kernel& kernel, Module& module, Inputs& inputs);

    /// `operands` are the instruction's own, as ids.
    Words load(const ir::Instruction& instruction, const Words& operands);
    void store(const ir::Instruction& instruction, const Words& operands);
    Id atomic(const ir::Instruction& instruction, const Words& operands);
    void barrier();
    /// For a matrix in a shared array: the pointer to its first item, and its pitch in items. `offset` and `pitch`
    /// count elements of `bytes` each.
    std::pair<Id, Id> lines_at(ir::BufferId id, Id offset, uint32_t pitch, uint32_t bytes);
    /// Says what may alias, which is known only after the last access.
    void finish();

  private:
    struct Array {
        uint32_t ordinal = 0;  ///< Among the global arrays, or the dynamic shared ones.
        /// Elements to an item of a shared array, which has one type for all its accesses.
        uint32_t unit = 0;
        bool loaded = false;
        bool ordered = false;  ///< A barrier or an atomic may order its accesses between threads.
        /// A global array has a variable for each width at which it is accessed, all on one binding.
        std::map<uint32_t, Id> views;
    };

    /// Consecutive elements that move in one instruction.
    struct Piece {
        uint32_t first = 0;
        uint32_t count = 1;
    };

    void survey();
    bool is_unguarded(Id guard) { return guard == module_.constant(Scalar::of_bool(true)); }
    bool is_addressed(ir::BufferId id) const;
    bool is_changing(ir::BufferId id) const;
    spv::StorageClass storage_of(ir::BufferId id) const;
    uint32_t aligned_width(const ir::Instruction& access, uint32_t first, uint32_t count) const;
    std::vector<Piece> pieces_of(const ir::Instruction& access, uint32_t count) const;
    Id item_type(Type element, uint32_t width);
    Id view(ir::BufferId id, uint32_t width);
    Id declare_global(ir::BufferId id, uint32_t width);
    Id declare_local(ir::BufferId id, uint32_t width);
    Id pointer_to(ir::BufferId id, Id offset, Piece piece);
    Words with_alignment(ir::BufferId id, uint32_t width, Words operands) const;
    Id extract(Id word, uint32_t first, uint32_t bits);
    Words unpack(Type element, Id item, uint32_t count);
    Id pack(Type element, const Words& values);
    Id word_op(spv::Op op, Id a, uint32_t b) {
        return module_.value(op, module_.type(Type::U32), {a, module_.word(b)});
    }

    const ir::Kernel& kernel_;
    Module& module_;
    Inputs& inputs_;
    std::vector<ir::Facts> facts_;
    std::vector<Array> arrays_;
    bool barriers_order_globals_ = false;
    bool converts_bytes_ = false;  ///< To floats.
};

}  // namespace weft::spirv
