#include "compiler/targets/spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include "support/check.h"

namespace weft::spirv {
namespace {

using namespace spv;

/// An operation's opcode for each kind of operand; 0 where it has none.
struct Opcodes {
    Op op;
    uint32_t on_unsigned;
    uint32_t on_signed;
    uint32_t on_float;
    uint32_t on_bool = 0;
};

// A legalised division has no negative operand, which spares us the signed remainders that some drivers get wrong.
constexpr Opcodes kCore[] = {
    {Op::Neg, OpSNegate, OpSNegate, OpFNegate},
    {Op::Not, OpNot, OpNot, 0, OpLogicalNot},
    {Op::Add, OpIAdd, OpIAdd, OpFAdd},
    {Op::Sub, OpISub, OpISub, OpFSub},
    {Op::Mul, OpIMul, OpIMul, OpFMul},
    {Op::Div, OpUDiv, OpUDiv, OpFDiv},
    {Op::Rem, OpUMod, OpUMod, 0},
    {Op::Shl, OpShiftLeftLogical, OpShiftLeftLogical, 0},
    {Op::Shr, OpShiftRightLogical, OpShiftRightArithmetic, 0},
    {Op::And, OpBitwiseAnd, OpBitwiseAnd, 0, OpLogicalAnd},
    {Op::Or, OpBitwiseOr, OpBitwiseOr, 0, OpLogicalOr},
    {Op::Xor, OpBitwiseXor, OpBitwiseXor, 0, OpLogicalNotEqual},
    {Op::Eq, OpIEqual, OpIEqual, OpFOrdEqual, OpLogicalEqual},
    {Op::Ne, OpINotEqual, OpINotEqual, OpFUnordNotEqual, OpLogicalNotEqual},
    {Op::Lt, OpULessThan, OpSLessThan, OpFOrdLessThan},
    {Op::Le, OpULessThanEqual, OpSLessThanEqual, OpFOrdLessThanEqual},
    {Op::Select, OpSelect, OpSelect, OpSelect, OpSelect},
    {Op::Popcount, OpBitCount, OpBitCount, 0},
    {Op::SubgroupSum, OpGroupNonUniformIAdd, OpGroupNonUniformIAdd, OpGroupNonUniformFAdd},
    {Op::SubgroupPrefixSum, OpGroupNonUniformIAdd, OpGroupNonUniformIAdd, OpGroupNonUniformFAdd},
    {Op::SubgroupMin, OpGroupNonUniformUMin, OpGroupNonUniformSMin, OpGroupNonUniformFMin},
    {Op::SubgroupMax, OpGroupNonUniformUMax, OpGroupNonUniformSMax, OpGroupNonUniformFMax},
};

constexpr Opcodes kExtended[] = {
    {Op::Abs, 0, GLSLstd450SAbs, GLSLstd450FAbs},
    {Op::Min, GLSLstd450UMin, GLSLstd450SMin, GLSLstd450NMin},
    {Op::Max, GLSLstd450UMax, GLSLstd450SMax, GLSLstd450NMax},
    {Op::Fma, 0, 0, GLSLstd450Fma},
    {Op::Floor, 0, 0, GLSLstd450Floor},
    {Op::Ceil, 0, 0, GLSLstd450Ceil},
    {Op::Trunc, 0, 0, GLSLstd450Trunc},
    {Op::Round, 0, 0, GLSLstd450RoundEven},
    {Op::Sqrt, 0, 0, GLSLstd450Sqrt},
    {Op::Rsqrt, 0, 0, GLSLstd450InverseSqrt},
    {Op::Exp, 0, 0, GLSLstd450Exp},
};

uint32_t find_opcode(std::span<const Opcodes> table, Op op, Type type) {
    for (const Opcodes& row : table) {
        if (row.op != op) continue;
        return type == Type::Bool ? row.on_bool
               : is_float(type)   ? row.on_float
               : is_signed(type)  ? row.on_signed
                                  : row.on_unsigned;
    }
    return 0;
}

bool is_long(Type type) { return type == Type::I64 || type == Type::U64; }

Id convert_integer(Module& module, Type to, Type from, Id value) {
    if (is_long(to) == is_long(from)) return value;
    return module.value(is_long(to) && is_signed(from) ? OpSConvert : OpUConvert, module.type(to), {value});
}

Id cast(Module& module, Type to, Type from, Id value) {
    const Id type = module.type(to);
    if (from == Type::Bool) {
        return module.value(OpSelect, type, {value, module.constant(Scalar::of_int(to, 1)), module.constant({to, 0})});
    }
    if (to == Type::Bool) {
        return module.value(is_float(from) ? OpFUnordNotEqual : OpINotEqual, type, {value, module.constant({from, 0})});
    }
    if (to == Type::F16) {  // Left alone, a driver may round toward zero.
        module.require(CapabilityRoundingModeRTE);
        module.set_mode(ExecutionModeRoundingModeRTE, {16});
    }
    if (is_float(to))
        return module.value(is_float(from)    ? OpFConvert
                            : is_signed(from) ? OpConvertSToF
                                              : OpConvertUToF,
                            type, {value});
    if (is_float(from)) return module.value(is_signed(to) ? OpConvertFToS : OpConvertFToU, type, {value});
    // What is cast to a narrow type is only stored or taken as an f16, and both ignore the upper bits.
    return convert_integer(module, to, from, value);
}

Id bitcast(Module& module, Type to, Type from, Id value) {
    const Id type = module.type(to);
    if (to == Type::F16) {
        return module.value(OpCompositeExtract, type, {module.value(OpBitcast, module.type(to, 2), {value}), 0});
    }
    if (from == Type::F16) {
        value = module.value(OpCompositeConstruct, module.type(from, 2), {value, module.constant({from, 0})});
    }
    return type == module.type(from) ? value : module.value(OpBitcast, type, {value});
}

/// Vulkan counts the bits of 32-bit integers only.
Id count_long_bits(Module& module, Id value) {
    const Id word = module.type(Type::U32);
    const Id halves = module.value(OpBitcast, module.type(Type::U32, 2), {value});
    const auto count = [&](uint32_t i) {
        return module.value(OpBitCount, word, {module.value(OpCompositeExtract, word, {halves, i})});
    };
    return convert_integer(module, Type::U64, Type::U32, module.value(OpIAdd, word, {count(0), count(1)}));
}

/// As unsigned numbers with their top bits flipped. Mesa 22 misjudges a widened negative value against a constant.
Id compare_signed_longs(Module& module, Op op, Type type, const Words& operands) {
    const auto flipped = [&](Id value) {
        return module.value(OpBitwiseXor, module.type(type), {value, module.constant({type, uint64_t{1} << 63U})});
    };
    return module.value(op == Op::Lt ? OpULessThan : OpULessThanEqual, module.type(Type::Bool),
                        {flipped(operands[0]), flipped(operands[1])});
}

}  // namespace

Id write_scalar(Module& module, const ir::Kernel& kernel, const ir::Instruction& instruction, const Words& operands) {
    const Op op = instruction.op;
    const Type type = kernel.type_of(instruction.result());
    const Type from = kernel.type_of(instruction.operands.back());
    if (op == Op::Cast) return cast(module, type, from, operands[0]);
    if (op == Op::Bitcast) return bitcast(module, type, from, operands[0]);
    if (op == Op::Abs && is_unsigned(type)) return operands[0];
    if (op == Op::Popcount && is_long(type)) return count_long_bits(module, operands[0]);
    if ((op == Op::Lt || op == Op::Le) && from == Type::I64) return compare_signed_longs(module, op, from, operands);

    const uint32_t core = find_opcode(kCore, op, from);
    const uint32_t extended = find_opcode(kExtended, op, from);
    WEFT_CHECK(core != 0 || extended != 0);
    const Id result = core != 0 ? module.value(static_cast<spv::Op>(core), module.type(type), operands)
                                : module.glsl(extended, module.type(type), operands);
    if (is_float(from) && op != Op::Select) module.decorate(result, DecorationNoContraction);
    return result;
}

Id write_subgroup(Module& module, Op op, Type type, const Words& operands) {
    module.require(CapabilityGroupNonUniform);
    const Id scope = module.word(ScopeSubgroup);
    if (op == Op::SubgroupBallot) {
        module.require(CapabilityGroupNonUniformBallot);
        const Id bits = module.value(OpGroupNonUniformBallot, module.type(Type::U32, 4), {scope, operands[0]});
        const Id low = module.value(OpVectorShuffle, module.type(Type::U32, 2), {bits, bits, 0, 1});
        return module.value(OpBitcast, module.type(type), {low});
    }
    if (op == Op::SubgroupShuffle) {
        module.require(CapabilityGroupNonUniformShuffle);
        const Id last = module.value(OpISub, module.type(Type::U32), {operands[2], module.word(1)});
        const Id lane = module.value(OpBitwiseAnd, module.type(Type::U32), {operands[1], last});
        return module.value(OpGroupNonUniformShuffle, module.type(type), {scope, operands[0], lane});
    }
    module.require(CapabilityGroupNonUniformArithmetic);
    const uint32_t kind = op == Op::SubgroupPrefixSum ? GroupOperationExclusiveScan : GroupOperationReduce;
    return module.value(static_cast<spv::Op>(find_opcode(kCore, op, type)), module.type(type),
                        {scope, kind, operands[0]});
}

}  // namespace weft::spirv
