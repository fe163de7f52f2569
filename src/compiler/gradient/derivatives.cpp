#include "compiler/gradient/derivatives.h"

#include <numbers>

#include "support/check.h"

namespace weft::gradient {
namespace {

/// A float expression, with operators.
struct Real {
    graph::Exprs* exprs;
    Expr expr;

    Real number(double value) const { return {exprs, exprs->constant(Scalar::of_float(exprs->type_of(expr), value))}; }
    Real apply(Op op) const { return {exprs, exprs->op(op, {expr})}; }
    Real apply(Op op, Real other) const { return {exprs, exprs->op(op, {expr, other.expr})}; }
    Real operator-() const { return apply(Op::Neg); }
    Real operator+(Real other) const { return apply(Op::Add, other); }
    Real operator-(Real other) const { return apply(Op::Sub, other); }
    Real operator*(Real other) const { return apply(Op::Mul, other); }
    Real operator/(Real other) const { return apply(Op::Div, other); }
    Real operator*(double factor) const { return *this * number(factor); }
};

Real of_one_operand(Op op, Real g, Real a, Real result) {
    const Real one = a.number(1);
    switch (op) {
        case Op::Neg: return -g;
        case Op::Sqrt: return g * 0.5 / result;
        case Op::Rsqrt: return g * -0.5 * (result * result * result);
        case Op::Cbrt: return g / (result * result * 3);
        case Op::Exp: return g * result;
        case Op::Exp2: return g * result * std::numbers::ln2;
        case Op::Expm1: return g * (result + one);
        case Op::Log: return g / a;
        case Op::Log2: return g / (a * std::numbers::ln2);
        case Op::Log1p: return g / (a + one);
        case Op::Sin: return g * a.apply(Op::Cos);
        case Op::Cos: return -(g * a.apply(Op::Sin));
        case Op::Tan: return g * (one + result * result);
        case Op::Tanh: return g * (one - result * result);
        case Op::Asin: return g / (one - a * a).apply(Op::Sqrt);
        case Op::Acos: return -g / (one - a * a).apply(Op::Sqrt);
        case Op::Atan: return g / (one + a * a);
        case Op::Erf: return g * (-(a * a)).apply(Op::Exp) * (2 * std::numbers::inv_sqrtpi);
        default: WEFT_UNREACHABLE("an operation has no derivative");
    }
}

Real of_two_operands(Op op, bool is_first, Real g, Real a, Real b, Real result) {
    switch (op) {
        case Op::Add: return g;
        case Op::Sub: return is_first ? g : -g;
        case Op::Fma:
        case Op::Mul: return g * (is_first ? b : a);
        case Op::Div: return is_first ? g / b : -(g * result / b);
        case Op::Rem: return is_first ? g : -(g * (a / b).apply(Op::Floor));
        case Op::Pow: return is_first ? g * b * a.apply(Op::Pow, b - b.number(1)) : g * result * a.apply(Op::Log);
        case Op::Hypot: return g * (is_first ? a : b) / result;
        case Op::Atan2: return g * (is_first ? b : -a) / (a * a + b * b);
        default: WEFT_UNREACHABLE("an operation has no derivative");
    }
}

}  // namespace

bool is_differentiable(Op op, size_t operand) {
    if (op == Op::Select || op == Op::If) return operand > 0;
    return is_scalar(op) && op != Op::Bitcast && (op < Op::Floor || op > Op::Round);
}

Error no_gradient_of_bits(Location location) {
    return {"no gradient passes through the bits of a float", location,
            "compute with the float itself, or write the backward entry by hand"};
}

Expr masked(graph::Exprs& exprs, Expr mask, Expr value) {
    const Expr zero = exprs.integer(exprs.type_of(value), 0);
    if (const auto known = exprs.constant_of(mask)) return known->bits != 0 ? value : zero;
    return exprs.op(Op::Select, {mask, value, zero});
}

Adjoint differentiate(graph::Exprs& exprs, Op op, size_t operand, const ExprList& operands, Expr result,
                      Adjoint of_result) {
    const Real g{&exprs, of_result.value};
    const Real a{&exprs, operands[0]};
    const Real b{&exprs, operands[std::min<size_t>(operands.size() - 1, 1)]};
    const Real r{&exprs, result};
    const auto only_where = [&](Real holds, Real value) {
        return Adjoint{value.expr, exprs.op(Op::And, {of_result.taken, holds.expr})};
    };
    const auto is_not_zero = [](Real x) { return x.apply(Op::Ne, x.number(0)); };
    switch (op) {
        case Op::Cast: return {exprs.cast(gradient_type(exprs.type_of(a.expr)), g.expr), of_result.taken};
        case Op::If:
        case Op::Select: return only_where(operand == 1 ? a : a.apply(Op::Not), g);
        case Op::Abs:
            return only_where(is_not_zero(a),
                              {&exprs, exprs.op(Op::Select, {a.apply(Op::Lt, a.number(0)).expr, (-g).expr, g.expr})});
        case Op::Min:
        case Op::Max: {
            // Beside a constant the result tells as much as the operand, and may have been saved.
            const Real rival = exprs.constant_of(b.expr) ? r : a;
            const Real first_wins = op == Op::Min ? rival.apply(Op::Lt, b) : b.apply(Op::Lt, rival);
            return only_where(operand == 0 ? first_wins : first_wins.apply(Op::Not), g);
        }
        default: break;
    }
    if (operands.size() == 1) return {of_one_operand(op, g, a, r).expr, of_result.taken};
    const Real value = operand == 2 ? g : of_two_operands(op, operand == 0, g, a, b, r);
    // These have a limit where their formula has none.
    if (op == Op::Pow) return only_where(is_not_zero(operand == 0 ? b : a), value);
    if (op == Op::Hypot) return only_where(is_not_zero(r), value);
    if (op == Op::Atan2) return only_where(is_not_zero(a).apply(Op::Or, is_not_zero(b)), value);
    return {value.expr, of_result.taken};
}

}  // namespace weft::gradient
