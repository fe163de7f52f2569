#include "compiler/scalar/identities.h"

namespace weft {
namespace {

Scalar all_ones(Type type) { return Scalar::of_int(type, -1); }

/// `x op value` is `x`.
bool is_neutral(Op op, Scalar value) {
    const Type type = value.type;
    switch (op) {
        case Op::Add: return value == (is_float(type) ? Scalar::of_float(type, -0.0) : Scalar{type, 0});
        case Op::Sub:
        case Op::Or:
        case Op::Xor:
        case Op::Shl:
        case Op::Shr: return value.bits == 0;
        case Op::Mul:
        case Op::Div:
        case Op::CeilDiv: return value == Scalar::of_int(type, 1);
        case Op::And: return value == all_ones(type);
        case Op::Min: return !is_float(type) && value == Scalar::highest(type);
        case Op::Max: return !is_float(type) && value == Scalar::lowest(type);
        default: return false;
    }
}

/// `x op value` is `value`.
bool is_absorbing(Op op, Scalar value) {
    if (is_float(value.type)) return false;
    return op == Op::Or ? value == all_ones(value.type) : (op == Op::Mul || op == Op::And) && value.bits == 0;
}

}  // namespace

std::optional<size_t> surviving_operand(Op op, std::span<const std::optional<Scalar>> operands, bool same) {
    if (op == Op::Select) {
        if (const auto& condition = operands[0]) return condition->bits != 0 ? 1 : 2;
        return same ? std::optional<size_t>(1) : std::nullopt;
    }
    if (operands.size() != 2) return std::nullopt;
    if (same && (op == Op::And || op == Op::Or || op == Op::Min || op == Op::Max)) return 0;
    for (size_t side = is_commutative(op) ? 0 : 1; side < 2; ++side) {
        const auto& value = operands[side];
        if (value && is_neutral(op, *value)) return 1 - side;
        if (value && is_absorbing(op, *value)) return side;
    }
    return std::nullopt;
}

bool is_same_everywhere(Op op, Type type, std::span<const Scalar> operands) {
    if (op != Op::Fma) return !is_approximate(op);
    const Scalar rounded_first[] = {evaluate(Op::Mul, type, operands.first(2)), operands[2]};
    return evaluate(Op::Add, type, rounded_first) == evaluate(op, type, operands);
}

}  // namespace weft
