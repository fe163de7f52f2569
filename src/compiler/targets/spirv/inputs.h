// What a thread is given: its place in the grid, and the launch words of bundle/spirv_launch.h.
#pragma once

#include <map>

#include "compiler/ir/kernel.h"
#include "compiler/targets/spirv/module.h"

namespace weft::spirv {

/// Each input is read once, in the function's prologue, and only if it is asked for.
class Inputs {
  public:
    /// The global arrays after the first `bound_buffers` are reached by address.
    Inputs(const ir::Kernel& kernel, Module& module, uint32_t bound_buffers);

    uint32_t bound_buffers() const { return bound_buffers_; }

    /// Any operation of class `Leaf` but a constant.
    Id leaf(Op op, uint32_t immediate);
    Id launch_word(uint32_t index);
    /// The address of a binding, counted from the first that has no descriptor, as a pair of words.
    Id address(uint32_t index) { return word_pair(first_address_word_ + 2 * index); }
    std::array<uint32_t, 3> local_size() const;

  private:
    Id prologue(spv::Op op, Id type, Words operands) {
        return module_.value(op, type, std::move(operands), Section::Prologue);
    }
    Id word_pair(uint32_t index);
    Id built_in(spv::BuiltIn name, uint32_t components, uint32_t component = 0);
    Id local_id(uint32_t axis);
    Id parameter(uint32_t number);

    const ir::Kernel& kernel_;
    Module& module_;
    uint32_t bound_buffers_;
    /// Subgroups must take the threads in order, and some drivers start a new one with each row of the group.
    bool one_row_ = false;
    Words parameter_words_;
    uint32_t first_address_word_ = 0;
    uint32_t word_count_ = 0;
    Id push_constants_ = 0;
    Id launch_buffer_ = 0;
    std::map<uint32_t, Id> words_;
    std::map<spv::BuiltIn, Id> built_ins_;
};

}  // namespace weft::spirv
