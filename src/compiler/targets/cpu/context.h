// The state that the parts of the emitter share while one kernel is written.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/analysis.h"
#include "compiler/targets/cpu/llvm_text.h"
#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {

/// The lanes that take part in an operation.
struct Mask {
    enum class Kind : uint8_t {
        All,
        Leading,   ///< The first `count`, at least one.
        Some,      ///< At least one.
        MaybeNone  ///< Never the mask of running code, only of an access with a guard.
    };
    Kind kind = Kind::All;
    Term lanes;  ///< A vector of `i1`.
    Term count;

    bool is_all() const { return kind == Kind::All; }
    static Mask all(uint32_t width) { return {Kind::All, integer({Element::I1, width}, 1)}; }
};

/// Where a buffer is while the kernel runs.
struct Storage {
    Term pointer;
    Element element = Element::I8;
    std::string alias_tag;  ///< Follows each access, and tells LLVM that no other buffer overlaps.
    uint32_t padding = 0;   ///< This many bytes on both sides may be read, and written back unchanged.
    uint32_t pitch = 1;     ///< How many lanes have a copy of each element, side by side.
    bool is_on_stack = false;
};

/// A value is held as its `Spread` says: a uniform one as a scalar, a linear one as the scalar of lane 0, and a
/// varying one as a vector.
struct Context {
    Context(const ir::Kernel& kernel, const Machine& machine, Function& code);

    const ir::Kernel& kernel;
    const Machine& machine;
    Function& code;
    const std::vector<ir::Facts> facts;
    std::vector<const ir::Instruction*> definitions;  ///< Null for a region's arguments.
    std::vector<bool> used;
    std::vector<bool> is_used_as_is;    ///< By anything but a cast to 32 bits or more.
    std::vector<uint32_t> loop_depths;  ///< Of the innermost loop in which each value changes.
    Terms terms;
    Terms wide_counters;  ///< A uniform loop's variable is also held as wide as an address.
    std::vector<Storage> buffers;
    Term launch;
    uint32_t width = 0;  ///< Of the `lanes` region being written; 0 outside one.
    ir::Value lane = 0;  ///< Its argument.
    Mask mask;
    bool has_streamed = false;

    Type type_of(ir::Value value) const { return kernel.type_of(value); }
    bool is_uniform(ir::Value value) const { return facts[value].spread == ir::Spread::Uniform; }
    bool is_varying(ir::Value value) const { return facts[value].spread == ir::Spread::Varying; }
    std::optional<int64_t> constant_of(ir::Value value) const;
    /// The instruction that defines `value`, if its operation is `op`.
    const ir::Instruction* defined_by(ir::Value value, Op op) const;

    /// A scalar if the value is uniform, otherwise a vector.
    Term expanded(ir::Value value) const;
    Term vector_of(ir::Value value) const { return code.splat(expanded(value), width); }
    /// The integer that is as wide as a pointer.
    Element address_element() const { return integer_element(machine.pointer_bytes); }
    /// An integer that is not varying, in lane 0 and as wide as an address.
    Term address_base(ir::Value value) const;
    /// What `value` is in one lane.
    Term in_lane(ir::Value value, const Term& lane) const;

    Mask leading_mask(const Term& count, uint32_t lanes) const;
    /// The lanes of `mask` in which `condition` holds.
    Mask narrowed(const Term& condition, Mask::Kind kind) const;
    Term first_lane(const Mask& of) const;
    Term last_lane(const Mask& of) const;
};

}  // namespace weft::cpu
