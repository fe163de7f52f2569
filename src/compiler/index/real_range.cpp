#include "compiler/index/real_range.h"

#include <algorithm>
#include <cmath>

namespace weft::index {
namespace {

/// Widens by a few units in the last place, apart from small whole numbers, which rounding does not cross.
RealRange rounded(RealRange range, Type type, bool correctly_rounded) {
    const double slack = is_half(type) ? 0x1p-7 : 0x1p-21;
    const double whole_limit = is_half(type) ? 0x1p8 : 0x1p24;
    const auto widen = [&](double end, double direction) {
        if (std::isinf(end)) return end;
        if (correctly_rounded && end == std::floor(end) && std::fabs(end) <= whole_limit) return end;
        return Scalar::of_float(type, end + direction * std::fabs(end) * slack).as_float();
    };
    return {widen(range.low, -1), widen(range.high, 1), range.may_be_nan};
}

RealRange hull(RealRange a, RealRange b) {
    return {std::min(a.low, b.low), std::max(a.high, b.high), a.may_be_nan || b.may_be_nan};
}

RealRange negated(RealRange a) { return {-a.high, -a.low, a.may_be_nan}; }

/// With a NaN, `min` may give either operand.
RealRange minimum(RealRange a, RealRange b) {
    RealRange result = hull(a, b);
    result.high = std::min(a.high, b.high);
    if (a.may_be_nan) result.high = b.high;
    if (b.may_be_nan) result.high = std::max(result.high, a.high);
    return result;
}

RealRange of_corners(const graph::Node& node, RealRange a, RealRange b) {
    if (node.op == Op::Div && b.low <= 0 && b.high >= 0) return {};
    RealRange result = {HUGE_VAL, -HUGE_VAL, a.may_be_nan || b.may_be_nan};
    for (const double left : {a.low, a.high}) {
        for (const double right : {b.low, b.high}) {
            const Scalar operands[] = {Scalar::of_float(Type::F64, left), Scalar::of_float(Type::F64, right)};
            const double corner = evaluate(node.op, Type::F64, operands).as_float();
            if (!std::isfinite(corner)) return {};
            result = hull(result, {corner, corner, false});
        }
    }
    return rounded(result, node.type, node.op != Op::Div);
}

class Walk {
  public:
    explicit Walk(Algebra& algebra) : algebra_(algebra) {}

    RealRange of(Expr expr) { return --budget_ < 0 ? RealRange{} : compute(algebra_.exprs[expr]); }

  private:
    RealRange of_cast(const graph::Node& node) {
        const Expr operand = node.operands[0];
        if (is_float(algebra_.exprs.type_of(operand))) {
            const RealRange range = of(operand);
            return bits_of(node.type) > bits_of(algebra_.exprs.type_of(operand)) ? range
                                                                                 : rounded(range, node.type, true);
        }
        const Interval whole = algebra_.range(operand);
        const double high = whole.high == INT64_MAX ? 0x1p64 : static_cast<double>(whole.high);
        return rounded({static_cast<double>(whole.low), high, false}, node.type, true);
    }

    RealRange compute(const graph::Node& node) {
        const ExprList& operands = node.operands;
        switch (node.op) {
            case Op::Const: {
                const double value = Scalar{node.type, node.immediate}.as_float();
                return std::isnan(value) ? RealRange{} : RealRange{value, value, false};
            }
            case Op::Read: {
                const graph::Stage& stage = algebra_.stages[node.stage()];
                return stage.kind == graph::StageKind::Pure ? of(stage.value) : RealRange{};
            }
            case Op::Cast: return of_cast(node);
            case Op::Select:
            case Op::If: return hull(of(operands[1]), of(operands[2]));
            case Op::Neg: return negated(of(operands[0]));
            case Op::Abs: {
                const RealRange range = of(operands[0]);
                return {0, std::max(-range.low, range.high), range.may_be_nan};
            }
            case Op::Min: return minimum(of(operands[0]), of(operands[1]));
            case Op::Max: return negated(minimum(negated(of(operands[0])), negated(of(operands[1]))));
            case Op::Add:
            case Op::Sub:
            case Op::Mul:
            case Op::Div: return of_corners(node, of(operands[0]), of(operands[1]));
            case Op::Floor:
            case Op::Ceil:
            case Op::Trunc:
            case Op::Round: {
                const RealRange range = of(operands[0]);
                const auto apply = [&](double end) {
                    const Scalar operand = Scalar::of_float(Type::F64, end);
                    return evaluate(node.op, Type::F64, {&operand, 1}).as_float();
                };
                return {apply(range.low), apply(range.high), range.may_be_nan};
            }
            default: return {};
        }
    }

    Algebra& algebra_;
    int budget_ = 400;
};

}  // namespace

RealRange real_range(Algebra& algebra, Expr expr) { return Walk(algebra).of(expr); }

}  // namespace weft::index
