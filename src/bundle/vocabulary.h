// The enumerations that a bundle stores. Their values are part of the format: add to them, never renumber.
// Freestanding, because the runtime core includes it.
#pragma once

#include <stdint.h>

namespace weft::bundle {

enum class ElementType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

/// The size in memory, where a `bool` takes one byte.
constexpr uint32_t element_bytes(ElementType type) {
    constexpr uint8_t kBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    return kBytes[static_cast<uint8_t>(type)];
}

enum class Role : uint8_t { Scalar, Input, Output, InOut };

/// What a module's bytes are, and so which driver can load them.
enum class Format : uint8_t { Source, X86_64, AArch64, Ptx, SpirV, Wgsl, Wasm, Thumb, EthosU };

/// A bit set of what a variant needs, or of what a device has.
using Features = uint64_t;

namespace feature {
constexpr Features kFloat16 = 1ULL << 0;  ///< Native `f16` values and conversions.
constexpr Features kFloat64 = 1ULL << 1;
constexpr Features kInt64 = 1ULL << 2;
constexpr Features kNarrowStorage = 1ULL << 3;  ///< 8- and 16-bit integers, in registers and in arrays.
constexpr Features kFloatAtomicAdd = 1ULL << 4;
constexpr Features kSubgroups = 1ULL << 5;
constexpr Features kStrictFloat = 1ULL << 6;
constexpr Features kBufferAddresses = 1ULL << 7;      ///< Shaders can reach a buffer by its address.
constexpr Features kCooperativeMatrices = 1ULL << 8;  ///< Subgroups of 32 multiply 16 x 16 `f16`s into `f32`s.
/// A shader's group may have `kLargeGroupThreads` and `kLargeGroupBytes`.
constexpr Features kLargeGroups = 1ULL << 9;
/// The driver can ask for subgroups of one size with every lane in use. No code needs it by name.
constexpr Features kFullSubgroups = 1ULL << 10;
constexpr Features kX86V2 = 1ULL << 32;  ///< The x86-64 psABI levels: SSE4.2; AVX2, FMA and F16C; AVX-512.
constexpr Features kX86V3 = 1ULL << 33;
constexpr Features kX86V4 = 1ULL << 34;
constexpr Features kX86Vnni = 1ULL << 35;  ///< AVX-512's integer dot products.
constexpr Features kNeon = 1ULL << 40;
constexpr Features kHelium = 1ULL << 41;
constexpr Features kSm70 = 1ULL << 48;  ///< This CUDA compute capability or a later one.
constexpr Features kSm80 = 1ULL << 49;
constexpr Features kSm90 = 1ULL << 50;
constexpr Features kSm90a = 1ULL << 51;  ///< Exactly 9.0.
}  // namespace feature

constexpr uint32_t kLargeGroupThreads = 512;
constexpr uint32_t kLargeGroupBytes = 32 << 10;
/// A ballot has a bit for each lane, so a device with wider subgroups does not get `kSubgroups`.
constexpr uint32_t kMostSubgroupLanes = 64;

/// The profile of a variant that wraps code made elsewhere.
constexpr char kForeignProfile[] = "foreign";

/// A plan's arithmetic, on 64-bit signed registers. `a`, `b` and `c` name earlier registers unless said otherwise.
enum class PlanOp : uint8_t {
    Constant,      ///< The step's `value`.
    Dimension,     ///< The family's dimension number `a`.
    Scalar,        ///< Parameter number `a`: an integer extended by its sign, a bool as 0 or 1, a float's bits.
    Stride,        ///< Of parameter number `a` along axis `b`, in elements. Variants only.
    ComputeUnits,  ///< The device's threads or multiprocessors, at least 1. Variants only.
    Add,           ///< `Add`, `Sub`, `Mul` and `Shl` saturate, so that a later check sees an overflow.
    Sub,
    Mul,
    Div,  ///< Rounds down; 0 when `b` is 0.
    Rem,  ///< Has the sign of `b`; 0 when `b` is 0.
    Shl,  ///< 0 when `b` is outside 0..64.
    Shr,  ///< Copies the sign, also when `b` is outside 0..64.
    And,
    Or,
    Xor,
    Min,
    Max,
    Eq,
    Lt,
    Le,
    Select,  ///< `a` != 0 ? `b` : `c`.
    /// Runs `c` dispatches, from number `b` on, as often as `a` says, and counts those turns from 0. The steps after it
    /// are evaluated again for each. Variants only.
    Repeat,
    /// As `Repeat`, but it may stop after any turn at which the first `i32` of scratch buffer number `value` is 0.
    RepeatWhile,
    FloatAdd,  ///< These three take and give the bits of an `f32`.
    FloatMul,
    FloatDiv,
    ToFloat,    ///< The bits of the `f32` nearest to the low 32 bits of `a`, as an `i32`.
    ToInteger,  ///< From the bits of an `f32` to an `i32`, as the language casts.
};

constexpr bool is_loop(PlanOp op) { return op == PlanOp::Repeat || op == PlanOp::RepeatWhile; }

/// How deep a plan's loops may nest.
constexpr uint32_t kDeepestLoops = 16;

/// Each shared array starts at a multiple of this, counted from the start of the group's memory.
constexpr uint32_t kSharedAlignment = 64;

}  // namespace weft::bundle
