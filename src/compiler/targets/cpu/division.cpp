#include "compiler/targets/cpu/division.h"

#include <bit>
#include <cmath>

#include "compiler/targets/cpu/long_integers.h"

namespace weft::cpu {
namespace {

/// The least m for which `n * m >> shift` is `n / divisor` for every n up to `most`, if there is one.
std::optional<uint64_t> exact_multiplier(uint64_t most, uint64_t divisor, unsigned shift) {
    const uint64_t scale = uint64_t{1} << shift;
    const uint64_t multiplier = (scale + divisor - 1) / divisor;
    return (multiplier * divisor - scale) * most < scale ? std::optional(multiplier) : std::nullopt;
}

/// A dividend with bits to spare needs less than the multiplication and fix-ups that LLVM would use.
std::optional<Term> divide_small(Function& code, const Term& dividend, uint64_t most, uint64_t divisor) {
    if (dividend.element() == Element::I16) {
        const std::optional<uint64_t> multiplier = exact_multiplier(most, divisor, 16);
        if (!multiplier) return std::nullopt;
        const Term wide = code.resize(dividend, Element::I32, false);
        const Term product = code.binary("mul", wide, static_cast<int64_t>(*multiplier));
        return code.resize(code.binary("lshr", product, 16), Element::I16, false);
    }
    if (dividend.element() != Element::I32 || most >= (1U << 22U)) return std::nullopt;
    // With the reciprocal rounded up, the product is at least the true quotient, and over it by under 1 / divisor.
    const double exact = 1.0 / static_cast<double>(divisor);
    const auto nearest = static_cast<float>(exact);
    const float reciprocal = nearest < exact ? std::nextafter(nearest, 1.0F) : nearest;
    const Term number = code.convert("sitofp", dividend, Element::Float);
    return code.convert("fptosi", code.binary("fmul", number, real(number.form, reciprocal)), Element::I32);
}

/// No machine divides vectors of integers, but a float with enough digits gives the same quotient.
Term divide_as_floats(Function& code, const Term& dividend, const Term& divisor, bool fits_f32, bool fits_i32) {
    const Element element = fits_f32 ? Element::Float : Element::Double;
    const auto number = [&](const Term& term) {
        return code.convert(fits_i32 ? "sitofp" : "uitofp", code.resize(term, Element::I32, false), element);
    };
    const auto by_reciprocal = [&] {
        // Half more keeps the true quotient further from a whole number than the roundings can move it.
        const Term reciprocal = code.binary("fdiv", real({element}, 1), number(divisor));
        const Term raised = code.binary("fadd", number(dividend), real({element}, 0.5));
        return code.binary("fmul", raised, reciprocal);
    };
    const Term quotient =
        divisor.lanes() == 0 ? by_reciprocal() : code.binary("fdiv", number(dividend), number(divisor));
    return code.resize(code.convert(fits_i32 ? "fptosi" : "fptoui", quotient, Element::I32), dividend.element(), false);
}

/// `q15mulr` gives `(n * m + 2^14) >> 15`, which rounds to nearest. With half the divisor taken off, that is down.
std::optional<Term> divide_by_rounding(Function& code, const Term& dividend, int64_t most, int64_t divisor) {
    constexpr int64_t kOne = 1 << 15;
    if (most >= kOne || divisor >= kOne) return std::nullopt;
    const int64_t bias = divisor / 2;
    const int64_t multiplier = (kOne + divisor - 1) / divisor;
    for (int64_t n = 0; n <= most; ++n) {
        if (((n - bias) * multiplier + kOne / 2) >> 15 != n / divisor) return std::nullopt;
    }
    return code.in_pieces(code.binary("sub", dividend, bias), 8, [&](const Term& piece) {
        return code.intrinsic(piece.form, "wasm.q15mulr.sat.signed", {piece, integer(piece.form, multiplier)});
    });
}

/// For WebAssembly, LLVM leaves a division by a constant to the engine, lane by lane.
Term divide_on_wasm(Function& code, const Term& dividend, uint64_t most, uint64_t divisor) {
    const Element element = dividend.element();
    const auto multiply_and_shift = [&](Element wide) -> std::optional<Term> {
        const auto limit = UINT64_MAX >> (64 - 8 * bytes_of(wide));
        for (unsigned shift = 1; shift < 8 * bytes_of(wide); ++shift) {
            const std::optional<uint64_t> multiplier = exact_multiplier(most, divisor, shift);
            if (!multiplier || *multiplier > UINT32_MAX || *multiplier * most > limit) continue;
            const Term product =
                code.binary("mul", code.resize(dividend, wide, false), static_cast<int64_t>(*multiplier));
            return code.resize(code.binary("lshr", product, shift), element, false);
        }
        return std::nullopt;
    };
    std::optional<Term> quotient = multiply_and_shift(std::max(element, Element::I16));
    if (!quotient && element == Element::I16)
        quotient = divide_by_rounding(code, dividend, static_cast<int64_t>(most), static_cast<int64_t>(divisor));
    if (!quotient && element < Element::I32) quotient = multiply_and_shift(Element::I32);
    if (!quotient && element <= Element::I32) {
        quotient = divide_small(code, code.resize(dividend, Element::I32, false), most, divisor);
        if (!quotient) quotient = multiply_and_shift(Element::I64);
    }
    if (quotient) return code.resize(*quotient, element, false);
    return divide_as_floats(code, dividend, integer(dividend.form, static_cast<int64_t>(divisor)), false, false);
}

}  // namespace

Term emit_division(Context& context, const ir::Instruction& instruction, const Term& dividend, const Term& divisor) {
    Function& code = context.code;
    const char* opcode = instruction.op == Op::Div ? "udiv" : "urem";
    const auto bound = [&](ir::Value value) {
        const int64_t high = context.facts[value].high;
        return high < 0 ? UINT64_MAX : static_cast<uint64_t>(high);
    };
    const uint64_t most = bound(instruction.operands[0]);
    const uint64_t largest = std::max(most, bound(instruction.operands[1]));
    const auto from_quotient = [&](const Term& quotient) {
        return instruction.op == Op::Div ? quotient
                                         : code.binary("sub", dividend, code.binary("mul", quotient, divisor));
    };

    const auto plainly = [&](const Term& a, const Term& b) {
        if (!context.machine.is_thumb() || a.element() == Element::I64 || std::max(a.lanes(), b.lanes()) > 2)
            return code.binary(opcode, a, b);
        return lane_by_lane(code, a, b, a.element(), [&](const Term& one, const Term& by) {
            // LLVM's strength reduction would redo a division that it can see in 64 bits.
            const Term result = code.binary(opcode, one, by);
            return result.element() == Element::I32 ? code.opaque(result) : result;
        });
    };

    const auto magnitude = static_cast<uint64_t>(context.constant_of(instruction.operands[1]).value_or(0));
    const bool is_long =
        context.machine.is_thumb() && dividend.element() == Element::I64 && !std::has_single_bit(magnitude);
    if (magnitude != 0 && !is_long) {
        const bool is_vector = dividend.lanes() > (context.machine.is_thumb() ? 2U : 0U);
        const bool is_small = is_vector && largest <= UINT32_MAX && !std::has_single_bit(magnitude);
        if (is_small && context.machine.is_wasm())
            return from_quotient(divide_on_wasm(code, dividend, most, magnitude));
        const std::optional<Term> quotient = is_small ? divide_small(code, dividend, most, magnitude) : std::nullopt;
        return quotient ? from_quotient(*quotient) : plainly(dividend, divisor);
    }
    const Term safe = code.elementwise(
        "umax", {code.instruction(divisor.form, "freeze " + divisor.typed()), integer(divisor.form, 1)});
    if (is_long && largest > UINT32_MAX) return from_quotient(divide_long(code, dividend, safe));
    if (is_long) {
        const Term word = code.resize(dividend, Element::I32, false);
        const Term by = code.elementwise("umax", {code.resize(safe, Element::I32, false), i32(1)});
        return code.resize(plainly(word, by), Element::I64, false);
    }
    // Helium does not divide floats either.
    if (largest > UINT32_MAX || context.machine.is_thumb() || std::max(dividend.lanes(), divisor.lanes()) == 0) {
        return plainly(dividend, safe);
    }
    return from_quotient(divide_as_floats(code, dividend, safe, largest < (safe.lanes() == 0 ? 1U << 21U : 1U << 23U),
                                          largest <= INT32_MAX));
}

}  // namespace weft::cpu
