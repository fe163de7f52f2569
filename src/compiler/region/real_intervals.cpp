// Interval arithmetic on floats in a plan, which has only integers: every number counts in units of 2^-24.
#include "compiler/region/real_intervals.h"

#include <cmath>
#include <unordered_map>

namespace weft::region {
namespace {

using lower::PlanOp;
using lower::Register;

constexpr int kFractionBits = 24;
constexpr int64_t kOne = int64_t{1} << kFractionBits;
constexpr int64_t kLargest = kOne << 30;  ///< Beyond it the bounds are given up, before anything here can saturate.
constexpr int kAccurateBits = 21;         ///< Every operation on every device is within 4 ulp of an f32.

class Intervals {
  public:
    Intervals(const graph::Exprs& exprs, lower::PlanBuilder& plan,
              FunctionRef<std::optional<Ends>(graph::Expr)> of_integer)
        : exprs_(exprs), plan_(plan), of_integer_(of_integer), holds_(plan.constant(1)) {}

    std::optional<Ends> converted(graph::Expr value, index::Interval limits) {
        const std::optional<Ends> ends = of(value);
        if (!ends) return std::nullopt;
        const auto end = [&](Register real, int64_t otherwise) {
            const Register whole = select(with(PlanOp::Lt, real, 0), negated(with(PlanOp::Div, negated(real), kOne)),
                                          with(PlanOp::Div, real, kOne));
            return select(holds_, with(PlanOp::Min, with(PlanOp::Max, whole, limits.low), limits.high),
                          plan_.constant(otherwise));
        };
        return Ends{end(ends->low, limits.low), end(ends->high, limits.high)};
    }

  private:
    Register step(PlanOp op, Register a, Register b) { return plan_.step(op, a, b); }
    Register with(PlanOp op, Register a, int64_t b) { return step(op, a, plan_.constant(b)); }
    Register add(Register a, Register b) { return step(PlanOp::Add, a, b); }
    Register negated(Register a) { return step(PlanOp::Sub, plan_.constant(0), a); }
    Register magnitude(Register a) { return step(PlanOp::Max, a, negated(a)); }
    Register select(Register condition, Register a, Register b) { return plan_.step(PlanOp::Select, condition, a, b); }
    Register floor(Register a) { return with(PlanOp::And, a, -kOne); }
    Register ceil(Register a) { return negated(floor(negated(a))); }
    void require(Register condition) { holds_ = step(PlanOp::And, holds_, condition); }

    Ends negated(Ends a) { return {negated(a.high), negated(a.low)}; }
    Ends hull(Ends a, Ends b) { return {step(PlanOp::Min, a.low, b.low), step(PlanOp::Max, a.high, b.high)}; }
    Ends add(Ends a, Ends b) { return rounded({add(a.low, b.low), add(a.high, b.high)}); }

    /// Widens by a device's rounding, and by the two units that may have been dropped here.
    Ends rounded(Ends a) {
        const auto slack = [&](Register end) {
            return with(PlanOp::Add, with(PlanOp::Shr, magnitude(end), kAccurateBits), 2);
        };
        return {step(PlanOp::Sub, a.low, slack(a.low)), add(a.high, slack(a.high))};
    }

    /// Rounded down, and in parts, so that nothing overflows unless the result does.
    Register product(Register a, Register b) {
        const Register fraction = with(PlanOp::Rem, a, kOne);
        const Register small = with(PlanOp::Div, step(PlanOp::Mul, fraction, with(PlanOp::Rem, b, kOne)), kOne);
        return add(step(PlanOp::Mul, with(PlanOp::Div, a, kOne), b),
                   add(step(PlanOp::Mul, fraction, with(PlanOp::Div, b, kOne)), small));
    }

    /// Long division, eight bits at a time.
    Register quotient(Register a, Register b) {
        Register result = step(PlanOp::Div, a, b);
        for (int bits = 0; bits < kFractionBits; bits += 8) {
            a = with(PlanOp::Mul, step(PlanOp::Rem, a, b), 256);
            result = add(with(PlanOp::Mul, result, 256), step(PlanOp::Div, a, b));
        }
        return result;
    }

    Ends corners(Register (Intervals::*combine)(Register, Register), Ends a, Ends b) {
        const auto at = [&](Register x, Register y) { return Ends{(this->*combine)(x, y), (this->*combine)(x, y)}; };
        return rounded(hull(hull(at(a.low, b.low), at(a.low, b.high)), hull(at(a.high, b.low), at(a.high, b.high))));
    }

    /// A plan sees a float parameter as its bits. An infinity or a NaN comes out too large.
    Ends of_parameter(graph::Expr expr) {
        const bool is_double = exprs_.type_of(expr) == Type::F64;
        const int digits = is_double ? 52 : 23;
        const int64_t bias = is_double ? 1023 : 127;
        const Register bits = plan_.evaluate(expr);
        const Register exponent = with(PlanOp::And, with(PlanOp::Shr, bits, digits), 2 * bias + 1);
        const Register mantissa =
            with(PlanOp::Or, with(PlanOp::And, bits, (int64_t{1} << digits) - 1), int64_t{1} << digits);
        const Register shift = with(PlanOp::Min, with(PlanOp::Add, exponent, kFractionBits - bias - digits), 62);
        const Register size = select(with(PlanOp::Lt, shift, 0), step(PlanOp::Shr, mantissa, negated(shift)),
                                     step(PlanOp::Shl, mantissa, shift));
        const Register value = select(with(PlanOp::Shr, bits, is_double ? 63 : 31), negated(size), size);
        return {with(PlanOp::Sub, value, 1), with(PlanOp::Add, value, 1)};
    }

    std::optional<Ends> of_leaf(graph::Expr expr) {
        const graph::Node& node = exprs_[expr];
        if (node.op == Op::Parameter) return of_parameter(expr);
        if (node.op != Op::Const) return std::nullopt;
        const double units = Scalar{node.type, node.immediate}.as_float() * kOne;
        if (!(std::fabs(units) < kLargest)) return std::nullopt;
        return Ends{plan_.constant(static_cast<int64_t>(std::floor(units))),
                    plan_.constant(static_cast<int64_t>(std::ceil(units)))};
    }

    std::optional<Ends> of_operation(Op op, const std::vector<Ends>& operands) {
        const Ends a = operands.front();
        const Ends b = operands[operands.size() > 1 ? 1 : 0];
        switch (op) {
            case Op::Cast: return rounded(a);
            case Op::Neg: return negated(a);
            case Op::Abs:
                return Ends{with(PlanOp::Max, step(PlanOp::Max, a.low, negated(a.high)), 0), hull(a, negated(a)).high};
            case Op::Add: return add(a, b);
            case Op::Sub: return add(a, negated(b));
            case Op::Mul: return corners(&Intervals::product, a, b);
            case Op::Fma: return add(corners(&Intervals::product, a, b), operands[2]);
            case Op::Div:
                require(step(PlanOp::Or, with(PlanOp::Lt, b.high, 0), with(PlanOp::Lt, negated(b.low), 0)));
                return corners(&Intervals::quotient, a, b);
            case Op::Min: return Ends{hull(a, b).low, step(PlanOp::Min, a.high, b.high)};
            case Op::Max: return Ends{step(PlanOp::Max, a.low, b.low), hull(a, b).high};
            case Op::Select: return hull(a, b);
            case Op::Floor: return Ends{floor(a.low), floor(a.high)};
            case Op::Ceil: return Ends{ceil(a.low), ceil(a.high)};
            case Op::Trunc: return Ends{floor(a.low), ceil(a.high)};
            case Op::Round:
                return Ends{ceil(with(PlanOp::Sub, a.low, kOne / 2)), floor(with(PlanOp::Add, a.high, kOne / 2))};
            default: return std::nullopt;
        }
    }

    std::optional<Ends> compute(graph::Expr expr) {
        const graph::Node& node = exprs_[expr];
        if (!is_float(node.type)) {
            const std::optional<Ends> ends = of_integer_(expr);
            if (!ends) return std::nullopt;
            return Ends{with(PlanOp::Mul, ends->low, kOne), with(PlanOp::Mul, ends->high, kOne)};
        }
        if (is_half(node.type)) return std::nullopt;
        if (node.operands.empty()) return of_leaf(expr);
        if (!is_scalar(node.op)) return std::nullopt;
        std::vector<Ends> operands;
        for (size_t i = node.op == Op::Select ? 1 : 0; i < node.operands.size(); ++i) {
            const std::optional<Ends> ends = of(node.operands[i]);
            if (!ends) return std::nullopt;
            operands.push_back(*ends);
        }
        return of_operation(node.op, operands);
    }

    std::optional<Ends> of(graph::Expr expr) {
        if (const auto found = memo_.find(expr); found != memo_.end()) return found->second;
        const std::optional<Ends> ends = compute(expr);
        if (ends) require(with(PlanOp::Le, step(PlanOp::Max, magnitude(ends->low), magnitude(ends->high)), kLargest));
        return memo_[expr] = ends;
    }

    const graph::Exprs& exprs_;
    lower::PlanBuilder& plan_;
    FunctionRef<std::optional<Ends>(graph::Expr)> of_integer_;
    Register holds_;  ///< Whether every interval so far is true.
    std::unordered_map<graph::Expr, std::optional<Ends>> memo_;
};

}  // namespace

std::optional<Ends> bound_conversion(const graph::Exprs& exprs, lower::PlanBuilder& plan, graph::Expr value,
                                     index::Interval limits, FunctionRef<std::optional<Ends>(graph::Expr)> of_integer) {
    return Intervals(exprs, plan, of_integer).converted(value, limits);
}

}  // namespace weft::region
