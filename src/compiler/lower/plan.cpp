#include "compiler/lower/plan.h"
#include <bit>
#include <cmath>

namespace weft::lower {
namespace {

std::optional<PlanOp> direct_step(Op op) {
    switch (op) {
        case Op::Add: return PlanOp::Add;
        case Op::Sub: return PlanOp::Sub;
        case Op::Mul: return PlanOp::Mul;
        case Op::Div: return PlanOp::Div;
        case Op::Rem: return PlanOp::Rem;
        case Op::Shl: return PlanOp::Shl;
        case Op::Shr: return PlanOp::Shr;
        case Op::And: return PlanOp::And;
        case Op::Or: return PlanOp::Or;
        case Op::Xor: return PlanOp::Xor;
        case Op::Min: return PlanOp::Min;
        case Op::Max: return PlanOp::Max;
        case Op::Eq: return PlanOp::Eq;
        case Op::Lt: return PlanOp::Lt;
        case Op::Le: return PlanOp::Le;
        case Op::Select: return PlanOp::Select;
        default: return std::nullopt;
    }
}

Error cannot_plan(const graph::Node& node) {
    return {"this cannot be worked out before the run", node.location,
            "sizes and 'where' conditions take integer arithmetic, and comparisons of float parameters"};
}

}  // namespace

Register PlanBuilder::add(bundle::PlanStep step) {
    const auto [at, added] = known_steps_.try_emplace(
        {static_cast<int64_t>(step.op), step.a, step.b, step.c, step.value}, static_cast<Register>(steps.size()));
    if (added) steps.push_back(step);
    return at->second;
}

Register PlanBuilder::evaluate(graph::Expr expr) {
    if (const auto found = registers_.find(expr); found != registers_.end()) return found->second;
    const Register result = translate(entry_.exprs[expr]);
    return registers_[expr] = result;
}

Register PlanBuilder::translate(const graph::Node& node) {
    if (node.op == Op::Const) return constant(static_cast<int64_t>(node.immediate));
    if (node.op == Op::Dimension) return step(PlanOp::Dimension, static_cast<uint32_t>(node.immediate));
    if (node.op == Op::Parameter) return step(PlanOp::Scalar, static_cast<uint32_t>(node.immediate));
    if (!is_scalar(node.op)) throw cannot_plan(node);
    if (is_float(node.type)) return translate_float(node);
    if (node.op == Op::Cast && node.type == Type::I32 && entry_.exprs.type_of(node.operands[0]) == Type::F32)
        return step(PlanOp::ToInteger, evaluate(node.operands[0]));
    if (is_float(entry_.exprs.type_of(node.operands.back()))) return compare_floats(node);

    std::array<Register, 3> in = {};
    for (size_t i = 0; i < node.operands.size(); ++i) in[i] = evaluate(node.operands[i]);
    if (const auto op = direct_step(node.op)) return step(*op, in[0], in[1], in[2]);
    const auto negate = [&](Register value) { return step(PlanOp::Sub, constant(0), value); };
    const auto differ = [&](Register a, Register b) { return step(PlanOp::Xor, step(PlanOp::Eq, a, b), constant(1)); };
    switch (node.op) {
        case Op::Neg: return negate(in[0]);
        case Op::Not: return step(PlanOp::Xor, in[0], constant(node.type == Type::Bool ? 1 : -1));
        case Op::Abs: return step(PlanOp::Max, in[0], negate(in[0]));
        case Op::CeilDiv: return negate(step(PlanOp::Div, negate(in[0]), in[1]));
        case Op::Ne: return differ(in[0], in[1]);
        case Op::Cast: return node.type == Type::Bool ? differ(in[0], constant(0)) : in[0];
        default: throw cannot_plan(node);
    }
}

Register PlanBuilder::translate_float(const graph::Node& node) {
    if (node.type != Type::F32) throw cannot_plan(node);
    const auto real = [&](float value) { return constant(std::bit_cast<uint32_t>(value)); };
    const auto negated = [&](Register x) { return step(PlanOp::Xor, x, real(-0.0F)); };
    const auto magnitude = [&](Register x) { return step(PlanOp::And, x, constant(INT32_MAX)); };
    // Adding 2^23 rounds to a whole number. From there on every `f32` is one.
    const auto rounded = [&](Register x) {
        const Register whole =
            step(PlanOp::FloatAdd, step(PlanOp::FloatAdd, magnitude(x), real(0x1p23F)), real(-0x1p23F));
        const Register with_sign = step(PlanOp::Or, whole, step(PlanOp::And, x, real(-0.0F)));
        return step(PlanOp::Select, step(PlanOp::Lt, magnitude(x), real(0x1p23F)), with_sign, x);
    };
    const auto is_below = [&](Register x, Register y) {
        const Register difference = step(PlanOp::FloatAdd, x, negated(y));
        return step(PlanOp::And, step(PlanOp::Lt, real(-0.0F), difference),
                    step(PlanOp::Le, difference, real(-INFINITY)));
    };
    const auto floored = [&](Register x) {
        return step(PlanOp::Select, is_below(x, rounded(x)), step(PlanOp::FloatAdd, rounded(x), real(-1)), rounded(x));
    };
    const Register a = evaluate(node.operands[0]);
    const Register b = evaluate(node.operands.back());
    const Register is_nan = step(PlanOp::Lt, real(INFINITY), magnitude(a));
    switch (node.op) {
        case Op::Cast: return step(PlanOp::ToFloat, a);
        case Op::Neg: return negated(a);
        case Op::Abs: return magnitude(a);
        case Op::Add: return step(PlanOp::FloatAdd, a, b);
        case Op::Sub: return step(PlanOp::FloatAdd, a, negated(b));
        case Op::Mul: return step(PlanOp::FloatMul, a, b);
        case Op::Div: return step(PlanOp::FloatDiv, a, b);
        case Op::Min: return step(PlanOp::Select, step(PlanOp::Or, is_nan, is_below(b, a)), b, a);
        case Op::Max: return step(PlanOp::Select, step(PlanOp::Or, is_nan, is_below(a, b)), b, a);
        case Op::Round: return rounded(a);
        case Op::Floor: return floored(a);
        case Op::Ceil: return negated(floored(negated(a)));
        default: throw cannot_plan(node);
    }
}

/// The bits of floats order as sign and magnitude.
Register PlanBuilder::compare_floats(const graph::Node& node) {
    if (!yields_bool(node.op)) throw cannot_plan(node);
    const Type type = entry_.exprs.type_of(node.operands[0]);
    const Register infinity = constant(Scalar::highest(type).as_int());
    const Register magnitude_bits = constant(Scalar::highest(integer_type(bits_of(type), true)).as_int());
    Register ordered = constant(1);
    std::vector<Register> keys;
    for (const graph::Expr operand : node.operands) {
        const Register bits = evaluate(operand);
        const Register magnitude = step(PlanOp::And, bits, magnitude_bits);
        if (node.op == Op::IsNan) return step(PlanOp::Lt, infinity, magnitude);
        if (node.op == Op::IsInf) return step(PlanOp::Eq, infinity, magnitude);
        const Register negative = step(PlanOp::Shr, bits, constant(bits_of(type) - 1));
        keys.push_back(step(PlanOp::Select, negative, step(PlanOp::Sub, constant(0), magnitude), magnitude));
        ordered = step(PlanOp::And, ordered, step(PlanOp::Le, magnitude, infinity));
    }
    const Register holds =
        step(PlanOp::And, ordered, step(direct_step(node.op).value_or(PlanOp::Eq), keys[0], keys[1]));
    return node.op == Op::Ne ? step(PlanOp::Xor, holds, constant(1)) : holds;
}

}  // namespace weft::lower
