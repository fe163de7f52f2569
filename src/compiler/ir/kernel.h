// The kernel IR: structured SSA that says what one thread does. Every value is a scalar.
//
// Beyond the scalar operations of scalar/op.h ("#" is the instruction's immediate):
//
//   local_id #axis, group_id #axis, grid_size #axis, subgroup_lane, subgroup_size -> i32
//   has_matrix_units -> bool               Whether warps can multiply fragments. Lowering resolves it.
//   stride #place -> index                 Of a global buffer, in elements. Lowering resolves it: no target sees one.
//   in_bounds #place (i, extent) -> bool   0 <= i < extent, both i32 or both i64. The interpreter stops when false.
//   dot_product #n (a, b, total) -> i32    Adds the products of the n signed integers, 2 or 4, packed in each i32.
//   mixed_dot_product (a, b, total) -> i32 Likewise of four bytes, those of `a` being unsigned.
//   load #buffer (offset, guard) -> v...   Consecutive elements from an index-typed offset; zeros unless `guard`.
//   store #buffer (offset, guard, v...)    Likewise; nothing unless `guard`.
//   prefetch #buffer (offset)              A hint, for the second-level cache. Any offset is safe.
//   atomic_* #buffer (offset, guard, v) -> old; atomic_compare_exchange takes (offset, guard, expected, v).
//   print #format (v...)
//   subgroup_shuffle (v, lane: i32); subgroup_ballot (bool) -> u64; the other subgroup operations (v) -> v.
//
//   if (condition) -> r... { yield r... } { yield r... }
//   for (begin, end, step, initial...) -> r... { (i, carried...) yield carried... }
//       i = begin, begin + step, ... while i < end, in i32. The step is positive and i + step does not overflow.
//   while (initial...) -> r... { (carried...) yield condition } { (carried...) yield carried... }
//       The first region is the test. The results are the carried values when it fails.
//   lanes #width (count) -> r... { (lane) yield r... }
//       CPU only, in a group of one thread. Runs lanes 0..count, where 0 < count <= width, together as SIMD. Its
//       subgroup is the active lanes, in step with each other. It does not nest, and yields only uniform values.
//
// A region sees the values defined before it in the regions around it. Distinct buffers never overlap.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bundle/ptx_launch.h"
#include "compiler/scalar/op.h"
#include "compiler/scalar/scalar.h"
#include "support/result.h"

namespace weft::ir {

using Value = uint32_t;
using Values = std::vector<Value>;
using BufferId = uint32_t;

namespace flag {
/// On a scalar operation: wherever the result matters, the operands are ones on which all machines agree. `add`, `sub`
/// and `mul` do not wrap; integer `div` and `rem` have a dividend >= 0 and a divisor > 0; a shift's count is below the
/// width; a cast's value fits. A float `div` or `exp` may be approximate.
constexpr uint8_t kPlain = 1;
/// On a store: nothing will read it soon, so it may bypass the caches.
constexpr uint8_t kStreaming = 2;
/// On a store to shared memory: it may take effect as late as the `await_copies` for its batch.
constexpr uint8_t kDeferred = 4;
}  // namespace flag

struct Instruction;

struct Region {
    Values arguments;
    std::vector<Instruction> body;
    Values yields;
};

struct Instruction {
    Op op = Op::Const;
    uint8_t flags = 0;
    uint64_t immediate = 0;
    Values operands;
    Values results;
    std::vector<Region> regions;
    Location location;

    Value result() const { return results[0]; }
    BufferId buffer() const { return static_cast<BufferId>(immediate); }
    /// Of `if`, `for` and `while`: the values that decide whether, and how often, the regions run.
    Values deciders() const {
        if (op == Op::While) return regions[0].yields;
        return {operands.begin(), operands.begin() + (op == Op::For ? 3 : 1)};
    }
};

/// The immediate of `stride` and `in_bounds`.
struct Place {
    BufferId buffer = 0;
    uint32_t axis = 0;

    static Place of(uint64_t immediate) {
        return {static_cast<BufferId>(immediate / 8), static_cast<uint32_t>(immediate % 8)};
    }
    uint64_t immediate() const { return uint64_t{buffer} * 8 + axis; }
};

enum class Space : uint8_t {
    Global,    ///< An argument of the dispatch. These are bound in the order in which they are declared.
    Shared,    ///< The group's. Starts undefined.
    Private,   ///< The thread's (each lane's, where `lanes` uses it). Starts undefined.
    Constant,  ///< A table, held in the code.
};

struct Buffer {
    std::string name;  ///< The user's text: never print it into code as it is.
    Type type = Type::F32;
    Space space = Space::Global;
    bool written = false;
    uint32_t alignment = 1;                  ///< Of element 0, in bytes. Every space but `Global` has 16 or more.
    uint32_t size = 0;                       ///< In elements. For `Global`: how many may be read, or 0 if unknown.
    std::optional<uint32_t> size_parameter;  ///< For `Shared`: the i32 parameter that gives the size instead.
    std::vector<uint64_t> data;              ///< For `Constant`: each element's `Scalar::bits`.
};

/// A value that the plan supplies. An `index` travels as an i32 under `small_indices`, otherwise as an i64.
struct Parameter {
    std::string name;
    Type type = Type::I32;
    int64_t low = INT64_MIN;  ///< What is known of a signed integer, beyond its type.
    int64_t high = INT64_MAX;
    uint32_t multiple_of = 1;
};

/// A kernel; or a scalar function, whose body takes arguments and yields a result.
struct Kernel {
    std::string name;  ///< A valid identifier in every target, unique among the kernels compiled together.
    std::string label;
    std::array<uint32_t, 3> group = {1, 1, 1};
    std::array<uint32_t, 3> grid_limit = {INT32_MAX, INT32_MAX, INT32_MAX};  ///< No launch has more groups.
    uint32_t least_resident = 0;  ///< A hint: a GPU's multiprocessor should have registers for this many groups.
    bool strict_float = false;
    bool small_indices = false;  ///< Every `index` whose value matters fits i32. Always so for Vulkan and WebGPU.
    std::vector<Buffer> buffers;
    std::vector<Parameter> parameters;
    std::vector<bundle::TensorMap> tensor_maps;  ///< For `copy_box`.
    std::vector<std::string> formats;            ///< For `print`, with a "{}" for each value.
    std::vector<Type> types;                     ///< Of each value.
    Region body;

    Type type_of(Value value) const { return types[value]; }
    Value new_value(Type type) {
        types.push_back(type);
        return static_cast<Value>(types.size() - 1);
    }
};

/// Calls `visit` on each instruction, before those that it holds. `AnyRegion` may be const.
template <typename AnyRegion, typename Visit>
void walk(AnyRegion& region, const Visit& visit) {
    for (auto& instruction : region.body) {
        visit(instruction);
        for (auto& inner : instruction.regions) walk(inner, visit);
    }
}

}  // namespace weft::ir
