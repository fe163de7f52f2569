#include "compiler/targets/cpu/avx512_maths.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/passes/maths/formulas.h"

namespace weft::cpu {
namespace {

constexpr uint32_t kLanes = 16;
constexpr Form kFloats = {Element::Float, kLanes};
/// Added to a small number, it leaves the nearest whole number in the low bits.
constexpr double kRounder = 0x1.8p23;

/// Writes formulas on one register.
class Formulas {
  public:
    explicit Formulas(Function& code) : code_(code) {}

    /// `vscalefps` takes care of overflow and underflow, which are a third of the portable formula. It also gives
    /// infinity, for an infinite scale, where the polynomial is NaN.
    Term exp(const Term& argument) {
        const Term x = at_least(argument, -128);
        const Term n = sub(fma(x, number(std::numbers::log2e), number(kRounder)), number(kRounder));
        const Term coarse = fma(n, number(-passes::maths::kLn2HeadF32), x);
        const Term rest = fma(n, number(-passes::maths::kLn2TailF32), coarse);
        return masked("scalef", {polynomial(rest, passes::maths::kExpF32), n});
    }

    Term pow(const Term& base, const Term& exponent) {
        const Pair log = precise_log2(base);
        const Term high = mul(exponent, log.high);
        const Term low = fma(exponent, log.low, fma(exponent, log.high, negated(high)));
        const Term n = code_.elementwise("roundeven", {add(high, low)});
        // Only far beyond the range of floats is the rest above a half.
        const Term rest = at_most(at_least(add(sub(high, n), low), -1), 1);
        std::vector<double> coefficients = passes::maths::kExpF32;
        for (size_t k = 0; k < coefficients.size(); ++k) coefficients[k] *= std::pow(std::numbers::ln2, k);
        return masked("scalef", {polynomial(rest, coefficients), n});
    }

  private:
    struct Pair {
        Term high;
        Term low;
    };

    /// Takes the mantissa to 1 + r by the inverse of the nearest of 32 points, whose logarithms are listed. The first
    /// is 1 and the last 2, so that nothing cancels around a base of 1.
    Pair precise_log2(const Term& x) {
        constexpr double kSteps = 2 * kLanes - 1;
        constexpr double kScale = std::numbers::log2e;
        constexpr double kShortScale = static_cast<float>(kScale);
        const auto inverse_at = [](double point) -> double { return static_cast<float>(1 / (1 + point / kSteps)); };
        const auto log_at = [&](double point) { return -std::log2(inverse_at(point)); };
        // Any exponent can be added to this exactly.
        const auto short_log_at = [&](double point) { return std::round(log_at(point) * 0x1p15) * 0x1p-15; };

        const Term mantissa = masked("getmant", {x, i32(0)});
        const Term point =
            code_.bitcast(fma(mantissa, number(kSteps), number(kRounder - kSteps)), kFloats.as_integer());
        const Term inverse = look_up(point, inverse_at);
        const Term near_one = mul(mantissa, inverse);
        const Term lost = fma(mantissa, inverse, negated(near_one));
        const Term r = sub(near_one, number(1));

        const Term listed = add(masked("getexp", {x}), look_up(point, short_log_at));
        const Term high = fma(r, number(kShortScale), listed);
        Term low = add(fma(r, number(kShortScale), sub(listed, high)),
                       look_up(point, [&](double at) { return log_at(at) - short_log_at(at); }));
        low = fma(r, number(kScale - kShortScale), low);
        low = fma(lost, fma(r, number(-kScale), number(kScale)), low);
        return {high, fma(mul(r, r), polynomial(r, {-kScale / 2, kScale / 3, -kScale / 4, kScale / 5}), low)};
    }

    static Term number(double value) { return real(kFloats, value); }
    Term add(const Term& a, const Term& b) { return code_.binary("fadd", a, b); }
    Term sub(const Term& a, const Term& b) { return code_.binary("fsub", a, b); }
    Term mul(const Term& a, const Term& b) { return code_.binary("fmul", a, b); }
    Term fma(const Term& a, const Term& b, const Term& c) { return code_.elementwise("fma", {a, b, c}); }
    Term negated(const Term& a) { return code_.instruction(kFloats, "fneg " + a.typed()); }
    /// NaN stays NaN.
    Term at_least(const Term& a, double least) {
        return code_.select(code_.binary("fcmp ogt", number(least), a), number(least), a);
    }
    Term at_most(const Term& a, double most) {
        return code_.select(code_.binary("fcmp olt", number(most), a), number(most), a);
    }

    /// Coefficients rise from the constant one.
    Term polynomial(const Term& x, const std::vector<double>& coefficients) {
        Term sum = number(coefficients.back());
        for (size_t k = coefficients.size() - 1; k-- > 0;) sum = fma(sum, x, number(coefficients[k]));
        return sum;
    }

    /// Applies an instruction that LLVM offers only with a mask and a rounding mode.
    Term masked(const std::string& name, Terms operands) {
        operands.insert(operands.end(), {zeros(kFloats), integer({Element::I16}, -1), i32(kCurrentRounding)});
        return code_.intrinsic(kFloats, "x86.avx512.mask." + name + ".ps.512", operands);
    }

    /// By the five low bits of each index.
    Term look_up(const Term& indices, FunctionRef<double(double)> entry) {
        const auto entries_from = [&](int64_t first) {
            return constant_vector(indices.form, [&](int64_t lane) {
                return std::bit_cast<int32_t>(static_cast<float>(entry(static_cast<double>(first + lane))));
            });
        };
        return code_.bitcast(code_.intrinsic(indices.form, "x86.avx512.vpermi2var.d.512",
                                             {entries_from(0), indices, entries_from(kLanes)}),
                             kFloats);
    }

    Function& code_;
};

/// Applies a formula to each register of two operands of any width.
Term in_registers(Function& code, const Term& a, const Term& b, FunctionRef<Term(const Term&, const Term&)> formula) {
    const uint32_t width = std::max(a.lanes(), b.lanes());
    const Term others = code.splat(b, std::max(width, 1U));
    uint32_t first = 0;
    const Term result = code.in_pieces(code.splat(a, others.lanes()), kLanes, [&](const Term& piece) {
        return formula(piece, code.slice(others, std::exchange(first, first + kLanes), kLanes));
    });
    return width == 0 ? code.extract(result, i32(0)) : result;
}

}  // namespace

Term avx512_exp(Function& code, const Term& x) {
    return in_registers(code, x, x, [&](const Term& piece, const Term&) { return Formulas(code).exp(piece); });
}

Term avx512_pow(Function& code, const Term& base, const Term& exponent) {
    return in_registers(code, base, exponent, [&](const Term& x, const Term& y) { return Formulas(code).pow(x, y); });
}

}  // namespace weft::cpu
