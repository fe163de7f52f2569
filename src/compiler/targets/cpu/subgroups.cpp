#include "compiler/targets/cpu/subgroups.h"

#include "compiler/targets/cpu/arithmetic.h"

namespace weft::cpu {
namespace {

Scalar identity_of(Op op, Type type) {
    switch (op) {
        case Op::Min: return Scalar::highest(type);
        case Op::Max: return Scalar::lowest(type);
        case Op::And: return Scalar::of_int(type, -1);
        default: return Scalar::of_int(type, 0);
    }
}

Term with_identity(Context& context, Op op, ir::Value value, const Mask& mask) {
    Term vector = context.vector_of(value);
    if (mask.is_all()) return vector;
    return context.code.select(mask.lanes, vector, constant(identity_of(op, context.type_of(value))));
}

/// Shifts stay within 16 bytes, where they are cheap. Each longer step adds one element to a whole block.
Term inclusive_prefix_sum(Context& context, Type type, Term sums) {
    const int64_t width = context.width;
    const int64_t block = std::min<int64_t>(16 / bytes_of(sums.element()), width);
    for (int64_t distance = 1; distance < width; distance *= 2) {
        const auto source = [&](int64_t lane) {
            if (distance < block) return lane % block >= distance ? lane - distance : width;
            return (lane & distance) != 0 ? lane / distance * distance - 1 : width;
        };
        sums = combine(context, Op::Add, type, sums, context.code.shuffle(sums, zeros(sums.form), width, source));
    }
    return sums;
}

Term exclusive_prefix_sum(Context& context, ir::Value value) {
    Function& code = context.code;
    const Type type = context.type_of(value);
    const Term terms = with_identity(context, Op::Add, value, context.mask);
    if (!is_float(type)) return code.binary("sub", inclusive_prefix_sum(context, type, terms), terms);
    const auto lane_below = [&](int64_t lane) { return context.width + lane - 1; };
    return inclusive_prefix_sum(context, type, code.shuffle(zeros(terms.form), terms, context.width, lane_below));
}

Term shuffle_lanes(Context& context, ir::Value value, ir::Value source) {
    Function& code = context.code;
    if (context.is_uniform(value)) return context.terms[value];
    const Term sources = code.binary("and", context.expanded(source), context.width - 1);
    if (sources.lanes() == 0) return context.in_lane(value, sources);
    // LLVM finds the machine's permute in this form, and a fixed shuffle where the sources are constants.
    const Term vector = context.vector_of(value);
    Term result = {vector.form, "poison"};
    for (uint32_t lane = 0; lane < context.width; ++lane) {
        result = code.insert(result, code.extract(vector, code.extract(sources, i32(lane))), i32(lane));
    }
    return result;
}

}  // namespace

Term reduce_lanes(Context& context, Op op, ir::Value value, const Mask& mask) {
    Function& code = context.code;
    Term vector = with_identity(context, op, value, mask);
    for (uint32_t half = context.width / 2; half > 0; half /= 2) {
        // Below 16 bytes there is no narrower register to move to.
        const uint32_t lanes = std::min(std::max(half, 16 / bytes_of(vector.element())), vector.lanes());
        const Term upper = code.shuffle(vector, lanes, [&](int64_t lane) { return lane < half ? half + lane : -1; });
        vector = combine(context, op, context.type_of(value), code.slice(vector, 0, lanes), upper);
    }
    return code.extract(vector, i32(0));
}

Term emit_subgroup(Context& context, const ir::Instruction& instruction) {
    Function& code = context.code;
    const ir::Value value = instruction.operands[0];
    if (context.width == 0) {
        const Term& term = context.terms[value];
        if (instruction.op == Op::SubgroupBallot) return code.resize(term, Element::I64, false);
        return instruction.op == Op::SubgroupPrefixSum ? zeros(term.form) : term;
    }
    switch (instruction.op) {
        case Op::SubgroupSum: return reduce_lanes(context, Op::Add, value, context.mask);
        case Op::SubgroupMin: return reduce_lanes(context, Op::Min, value, context.mask);
        case Op::SubgroupMax: return reduce_lanes(context, Op::Max, value, context.mask);
        case Op::SubgroupPrefixSum: return exclusive_prefix_sum(context, value);
        case Op::SubgroupShuffle: return shuffle_lanes(context, value, instruction.operands[1]);
        default: return code.lane_bits(context.narrowed(context.terms[value], Mask::Kind::MaybeNone).lanes);
    }
}

}  // namespace weft::cpu
