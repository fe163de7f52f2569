#include "compiler/targets/cpu/long_integers.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft::cpu {
namespace {

constexpr const char* kDivide = "divide.i64";
constexpr double kWord = 0x1p32;

/// One turn for each bit of the quotient.
void define_division(Module& module) {
    Function code(module);
    const Term dividend = code.parameter({Element::I64});
    const Term divisor = code.parameter({Element::I64});
    const auto leading_zeros = [&](const Term& term) {
        return code.resize(code.intrinsic(term.form, "ctlz.i64", {term, integer({Element::I1}, 0)}), Element::I32,
                           false);
    };
    const Term divisor_zeros = leading_zeros(divisor);
    const Variable place = code.variable(code.binary("sub", divisor_zeros, leading_zeros(dividend)));
    const Variable rest = code.variable(dividend);
    const Variable quotient = code.variable(i64(0));
    const auto take_bit = [&] {
        const Term part = code.binary("shl", divisor, code.resize(code.get(place), Element::I64, false));
        const Term before = code.get(rest);
        const Term fits = code.binary("icmp uge", before, part);
        code.set(rest, code.select(fits, code.binary("sub", before, part), before));
        const Term shifted = code.binary("shl", code.get(quotient), 1);
        code.set(quotient, code.binary("or", shifted, code.resize(fits, Element::I64, false)));
        code.set(place, code.binary("sub", code.get(place), 1));
    };
    code.while_loop([&] { return code.binary("icmp sge", code.get(place), 0); }, take_bit);
    code.finish("internal fastcc", kDivide, code.get(quotient), "noinline willreturn memory(none)");
}

/// Drops the bits that a double cannot hold, and keeps a trace of them in the next, so that they still break a tie.
Term round_to_odd(Function& code, const Term& value, bool with_sign) {
    constexpr int64_t kDropped = 0x7FF;
    constexpr int64_t kExact = int64_t{1} << 53;
    const Term carried = code.binary("add", code.binary("and", value, kDropped), kDropped);
    const Term odd = code.binary("and", code.binary("or", value, carried), ~kDropped);
    const Term is_exact = with_sign ? code.binary("icmp ult", code.binary("add", value, kExact), 2 * kExact)
                                    : code.binary("icmp ult", value, kExact);
    return code.select(is_exact, value, odd);
}

}  // namespace

Term lane_by_lane(Function& code, const Term& a, const Term& b, Element result,
                  FunctionRef<Term(const Term&, const Term&)> compute) {
    const uint32_t lanes = std::max(a.lanes(), b.lanes());
    if (lanes == 0) return compute(a, b);
    Term results = {{result, lanes}, "poison"};
    for (uint32_t lane = 0; lane < lanes; ++lane) {
        const Term first = code.extract(a, i32(lane));
        results = code.insert(results, compute(first, code.extract(b, i32(lane))), i32(lane));
    }
    return results;
}

Term word_to_float(Function& code, const Term& word, bool with_sign, Element to) {
    return lane_by_lane(code, word, word, to, [&](const Term& one, const Term&) {
        return code.convert(with_sign ? "sitofp" : "uitofp", one, to);
    });
}

Term divide_long(Function& code, const Term& dividend, const Term& divisor) {
    if (code.module().claim(kDivide)) define_division(code.module());
    return lane_by_lane(code, dividend, divisor, Element::I64, [&](const Term& one, const Term& by) {
        // An idle lane may hold poison, on which the loop must not branch.
        return code.call(one.form, kDivide, {code.instruction(one.form, "freeze " + one.typed()), by});
    });
}

Term long_to_float(Function& code, const Term& value, bool with_sign, Element to) {
    const Term whole = to == Element::Double ? value : round_to_odd(code, value, with_sign);
    const Term high = word_to_float(code, code.resize(code.binary("lshr", whole, 32), Element::I32, false), with_sign);
    const Term low = word_to_float(code, code.resize(whole, Element::I32, false), false);
    return code.convert("fptrunc", code.binary("fadd", code.binary("fmul", high, real(high.form, kWord)), low), to);
}

Term float_to_word(Function& code, const Term& value, bool with_sign, Element to) {
    const std::string name =
        fmt::format("fpto{}i.sat.{}.{}", with_sign ? 's' : 'u', Form{to}.mangled(), Form{value.element()}.mangled());
    return lane_by_lane(code, value, value, to,
                        [&](const Term& one, const Term&) { return code.intrinsic({to}, name, {one}); });
}

/// Where the high word saturates, what it leaves over saturates the low one.
Term float_to_long(Function& code, const Term& value, bool with_sign) {
    const Term whole = code.elementwise("trunc", {code.convert("fpext", value, Element::Double)});
    const Term words = code.elementwise("floor", {code.binary("fmul", whole, real(whole.form, 1 / kWord))});
    const Term high = float_to_word(code, words, with_sign, Element::I32);
    const Term taken = code.binary("fmul", word_to_float(code, high, with_sign), real(whole.form, kWord));
    const Term low = float_to_word(code, code.binary("fsub", whole, taken), false, Element::I32);
    return code.binary("or", code.binary("shl", code.resize(high, Element::I64, false), 32),
                       code.resize(low, Element::I64, false));
}

}  // namespace weft::cpu
