// The one opcode table, shared by the stage graph and the kernel IR.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace weft {

// Scalar operations mean what the language says: wrapping, floored division, saturating float casts. All operands
// have one type (a shift's count too), apart from a select's condition. `f16` and `bf16` take part only in `const`,
// `select`, `cast` and `bitcast`: their arithmetic is a cast to `f32` and back. `not`, `and`, `or`, `xor`, `eq` and
// `ne` also take `bool`s. `fma` may round twice on a machine that lacks it, and no target fuses or reorders
// anything by itself. Float `min` and `max` give their second operand if only the first is NaN.
//
// X(enumerator, name, class, operand count or -1)
#define WEFT_OPS(X)                                                                               \
    X(Const, "const", Leaf, 0) /* immediate: the value's bits */                                  \
    X(Neg, "neg", Scalar, 1)                                                                      \
    X(Not, "not", Scalar, 1)                                                                      \
    X(Abs, "abs", Scalar, 1)                                                                      \
    X(Add, "add", Scalar, 2)                                                                      \
    X(Sub, "sub", Scalar, 2)                                                                      \
    X(Mul, "mul", Scalar, 2)                                                                      \
    X(Div, "div", Scalar, 2)                                                                      \
    X(Rem, "rem", Scalar, 2) /* on floats too, as NumPy's % */                                    \
    X(CeilDiv, "ceil_div", Scalar, 2)                                                             \
    X(Fma, "fma", Scalar, 3)                                                                      \
    X(Shl, "shl", Scalar, 2)                                                                      \
    X(Shr, "shr", Scalar, 2)                                                                      \
    X(And, "and", Scalar, 2)                                                                      \
    X(Or, "or", Scalar, 2)                                                                        \
    X(Xor, "xor", Scalar, 2)                                                                      \
    X(Min, "min", Scalar, 2)                                                                      \
    X(Max, "max", Scalar, 2)                                                                      \
    X(Eq, "eq", Scalar, 2)                                                                        \
    X(Ne, "ne", Scalar, 2)                                                                        \
    X(Lt, "lt", Scalar, 2)                                                                        \
    X(Le, "le", Scalar, 2)                                                                        \
    X(Select, "select", Scalar, 3)                                                                \
    X(Cast, "cast", Scalar, 1)                                                                    \
    X(Bitcast, "bitcast", Scalar, 1)                                                              \
    X(Floor, "floor", Scalar, 1)                                                                  \
    X(Ceil, "ceil", Scalar, 1)                                                                    \
    X(Trunc, "trunc", Scalar, 1)                                                                  \
    X(Round, "round", Scalar, 1)                                                                  \
    X(Sqrt, "sqrt", Scalar, 1)                                                                    \
    X(Rsqrt, "rsqrt", Scalar, 1)                                                                  \
    X(Exp, "exp", Scalar, 1)                                                                      \
    X(Log, "log", Scalar, 1)                                                                      \
    X(Pow, "pow", Scalar, 2)                                                                      \
    X(Sin, "sin", Scalar, 1)                                                                      \
    X(Cos, "cos", Scalar, 1)                                                                      \
    X(Tanh, "tanh", Scalar, 1)                                                                    \
    X(Erf, "erf", Scalar, 1) /* Lowering writes these, up to `hypot`, in terms of the others. */  \
    X(Exp2, "exp2", Scalar, 1)                                                                    \
    X(Expm1, "expm1", Scalar, 1)                                                                  \
    X(Log2, "log2", Scalar, 1)                                                                    \
    X(Log1p, "log1p", Scalar, 1)                                                                  \
    X(Tan, "tan", Scalar, 1)                                                                      \
    X(Asin, "asin", Scalar, 1)                                                                    \
    X(Acos, "acos", Scalar, 1)                                                                    \
    X(Atan, "atan", Scalar, 1)                                                                    \
    X(Cbrt, "cbrt", Scalar, 1)                                                                    \
    X(Hypot, "hypot", Scalar, 2)                                                                  \
    X(Atan2, "atan2", Scalar, 2)                                                                  \
    X(Popcount, "popcount", Scalar, 1)                                                            \
    X(IsNan, "is_nan", Scalar, 1)                                                                 \
    X(IsInf, "is_inf", Scalar, 1)                                                                 \
    X(Parameter, "parameter", Leaf, 0) /* immediate: its number in the entry, or in the kernel */ \
    /* The stage graph's own: see graph/expr.h. */                                                \
    X(Dimension, "dimension", Graph, 0)                                                           \
    X(Turn, "turn", Graph, 0)                                                                     \
    X(Variable, "variable", Graph, 0)                                                             \
    X(Read, "read", Graph, -1)                                                                    \
    X(Reduce, "reduce", Graph, -1)                                                                \
    X(Call, "call", Graph, -1)                                                                    \
    X(Tuple, "tuple", Graph, -1)                                                                  \
    /* The kernel IR's own: see ir/kernel.h. */                                                   \
    X(LocalId, "local_id", Leaf, 0)                                                               \
    X(GroupId, "group_id", Leaf, 0)                                                               \
    X(GridSize, "grid_size", Leaf, 0)                                                             \
    X(SubgroupLane, "subgroup_lane", Leaf, 0)                                                     \
    X(SubgroupSize, "subgroup_size", Leaf, 0)                                                     \
    X(HasMatrixUnits, "has_matrix_units", Leaf, 0)                                                \
    X(Stride, "stride", Leaf, 0)                                                                  \
    X(InBounds, "in_bounds", Pure, 2)                                                             \
    X(DotProduct, "dot_product", Pure, 3)                                                         \
    X(MixedDotProduct, "mixed_dot_product", Pure, 3)                                              \
    X(Load, "load", Memory, 2)                                                                    \
    X(Store, "store", Effect, -1)                                                                 \
    X(Prefetch, "prefetch", Effect, 1)                                                            \
    X(AtomicAdd, "atomic_add", Effect, 3)                                                         \
    X(AtomicMin, "atomic_min", Effect, 3)                                                         \
    X(AtomicMax, "atomic_max", Effect, 3)                                                         \
    X(AtomicAnd, "atomic_and", Effect, 3)                                                         \
    X(AtomicOr, "atomic_or", Effect, 3)                                                           \
    X(AtomicXor, "atomic_xor", Effect, 3)                                                         \
    X(AtomicExchange, "atomic_exchange", Effect, 3)                                               \
    X(AtomicCompareExchange, "atomic_compare_exchange", Effect, 4)                                \
    X(Barrier, "barrier", Effect, 0)                                                              \
    X(Print, "print", Effect, -1)                                                                 \
    /* A matrix unit's: see ir/matrix.h. */                                                       \
    X(CloseCopies, "close_copies", Effect, 0)                                                     \
    X(AwaitCopies, "await_copies", Effect, 0)                                                     \
    X(InitSignal, "init_signal", Effect, 1)                                                       \
    X(ExpectBytes, "expect_bytes", Effect, 1)                                                     \
    X(AwaitSignal, "await_signal", Effect, 2)                                                     \
    X(CopyBox, "copy_box", Effect, -1)                                                            \
    X(MultiplyTiles, "multiply_tiles", Effect, -1)                                                \
    X(StoreTile, "store_tile", Effect, -1)                                                        \
    X(PackPair, "pack_pair", Effect, 2)                                                           \
    X(LoadFragments, "load_fragments", Effect, 1)                                                 \
    X(MultiplyFragments, "multiply_fragments", Effect, 10)                                        \
    X(MultiplyPanels, "multiply_panels", Effect, -1)                                              \
    X(AwaitPanels, "await_panels", Effect, -1)                                                    \
    X(SubgroupSum, "subgroup_sum", Subgroup, 1)                                                   \
    X(SubgroupMin, "subgroup_min", Subgroup, 1)                                                   \
    X(SubgroupMax, "subgroup_max", Subgroup, 1)                                                   \
    X(SubgroupPrefixSum, "subgroup_prefix_sum", Subgroup, 1)                                      \
    X(SubgroupShuffle, "subgroup_shuffle", Subgroup, 2)                                           \
    X(SubgroupBallot, "subgroup_ballot", Subgroup, 1)                                             \
    X(If, "if", Control, 1)                                                                       \
    X(For, "for", Control, -1)                                                                    \
    X(While, "while", Control, -1)                                                                \
    X(Lanes, "lanes", Control, 1)

enum class Op : uint8_t {
#define WEFT_OP_ENUMERATOR(enumerator, name, op_class, operands) enumerator,
    WEFT_OPS(WEFT_OP_ENUMERATOR)
#undef WEFT_OP_ENUMERATOR
};

enum class OpClass : uint8_t {
    Leaf,    ///< No operands, and one value for a thread's whole life.
    Scalar,  ///< A function of its operands, which `evaluate` computes.
    Pure,    ///< Another function of its operands.
    Graph,
    Memory,  ///< Reads memory, and can be dropped when unused.
    Effect,
    Subgroup,
    Control,  ///< Holds regions.
};

/// The immediate of a float `mul` that is written as an operand of a sum, and may be fused into that sum alone.
constexpr uint64_t kFusible = uint64_t{1} << 32U;

/// The immediate of a `select` whose first arm is a term that a filter may rule out, and is worth skipping.
constexpr uint64_t kFiltered = 1;

struct OpInfo {
    std::string_view name;
    OpClass op_class;
    int operand_count;
};

const OpInfo& info_of(Op op);
std::optional<Op> op_named(std::string_view name);

inline bool is_scalar(Op op) { return info_of(op).op_class == OpClass::Scalar; }
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }
/// The functions that each device computes in its own way, within the bounds of docs/maths.md.
constexpr bool is_approximate(Op op) { return op >= Op::Rsqrt && op <= Op::Atan2; }
constexpr bool is_derived(Op op) { return op >= Op::Erf && op <= Op::Hypot; }
constexpr bool is_atomic(Op op) { return op >= Op::AtomicAdd && op <= Op::AtomicCompareExchange; }
constexpr bool is_access(Op op) { return op >= Op::Load && op <= Op::AtomicCompareExchange; }
constexpr bool is_matrix(Op op) { return op >= Op::CloseCopies && op <= Op::AwaitPanels; }
constexpr bool yields_bool(Op op) { return is_comparison(op) || op == Op::IsNan || op == Op::IsInf; }
constexpr bool is_commutative(Op op) { return op == Op::Add || op == Op::Mul || (op >= Op::And && op <= Op::Ne); }

}  // namespace weft
