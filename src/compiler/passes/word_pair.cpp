#include "compiler/passes/word_pair.h"

#include "support/check.h"

namespace weft::passes {
namespace {

using ir::Term;
using ir::Values;
using ir::flag::kPlain;

Term word(Term condition) { return condition.cast(Type::U32); }
WordPair pair_of(Term any, uint64_t number) {
    const auto half = [&](uint64_t bits) { return any.with(any.builder->constant(Scalar::of_bits(Type::U32, bits))); };
    return {half(number), half(number >> 32U)};
}

Term is_zero(WordPair a) { return (a.low | a.high).equals(0); }
Term is_negative(WordPair a) { return a.high.cast(Type::I32).below(0); }
Term sign_fill(Term bits) { return (bits.cast(Type::I32) >> 31).cast(Type::U32); }

WordPair add(WordPair a, WordPair b) {
    const Term low = a.low + b.low;
    return {low, a.high + b.high + word(low.below(a.low))};
}

WordPair subtract(WordPair a, WordPair b) { return {a.low - b.low, a.high - b.high - word(a.low.below(b.low))}; }
WordPair negate(WordPair a) { return subtract(pair_of(a.low, 0), a); }
WordPair negate_if(Term condition, WordPair a) { return pair_select(condition, negate(a), a); }
WordPair magnitude(WordPair a) { return negate_if(is_negative(a), a); }

Term is_less(bool with_sign, WordPair a, WordPair b) {
    const Type type = with_sign ? Type::I32 : Type::U32;
    return a.high.cast(type).below(b.high.cast(type)) | (a.high.equals(b.high) & a.low.below(b.low));
}

Term high_product(Term a, Term b) {
    const Term first = (a >> 16) * (b & 0xFFFF) + (((a & 0xFFFF) * (b & 0xFFFF)) >> 16);
    const Term second = (a & 0xFFFF) * (b >> 16) + (first & 0xFFFF);
    return (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
}

WordPair multiply(WordPair a, WordPair b) {
    return {a.low * b.low, high_product(a.low, b.low) + a.low * b.high + a.high * b.low};
}

/// `from` is the word whose bits cross into `into`; `fill` follows them in.
WordPair shift_words(Op op, Term from, Term into, Term fill, WordPair count) {
    const Term within = count.low & 31;
    const auto funnel = [&](Term own, Term next) {
        const Term crossing = op == Op::Shl ? next >> 1 : next << 1;
        return own.op(op, within, kPlain) | crossing.op(op == Op::Shl ? Op::Shr : Op::Shl, within ^ 31, kPlain);
    };
    const Term inside = count.high.equals(0) & count.low.below(64);
    const Term near = inside & count.low.below(32);
    const Term moved = funnel(from, fill);
    const Term new_from = near.select(moved, fill);
    const Term new_into = near.select(funnel(into, from), inside.select(moved, fill));
    return op == Op::Shl ? WordPair{new_from, new_into} : WordPair{new_into, new_from};
}

WordPair shift_left(WordPair a, WordPair count) { return shift_words(Op::Shl, a.low, a.high, a.low.like(0), count); }
WordPair shift_right(bool with_sign, WordPair a, WordPair count) {
    return shift_words(Op::Shr, a.high, a.low, with_sign ? sign_fill(a.high) : a.low.like(0), count);
}

struct Division {
    WordPair quotient;
    WordPair remainder;
};

/// Long division, by a divisor that is not zero. The machine divides the high word, or all of a small dividend.
Division divide_unsigned(WordPair a, WordPair b) {
    ir::Builder& builder = *a.low.builder;
    const auto term = [&](ir::Value value) { return a.low.with(value); };
    const Term zero = a.low.like(0);
    const Term small_divisor = b.high.equals(0);
    const Term both_small = small_divisor & a.high.equals(0);
    const Term head = both_small.select(a.low, a.high);
    const Term digit = small_divisor.select(head.op(Op::Div, b.low.op(Op::Max, zero.like(1)), kPlain), zero);

    const ir::Value steps = builder.select(both_small, builder.i32(0), builder.i32(32));
    const Values state = builder.for_loop(
        builder.i32(0), steps, builder.i32(1), {both_small.select(digit, a.low), head - digit * b.low, zero},
        [&](ir::Value, const Values& carried) {
            // The dividend's bits leave `bits` at the top as the quotient's enter at the bottom.
            const Term bits = term(carried[0]);
            const Term low = term(carried[1]);
            const WordPair doubled = {(low << 1) | (bits >> 31), (term(carried[2]) << 1) | (low >> 31)};
            const Term goes = ~is_less(false, doubled, b);
            const WordPair rest = pair_select(goes, subtract(doubled, b), doubled);
            return Values{(bits << 1) | word(goes), rest.low, rest.high};
        });
    return {{term(state[0]), both_small.select(zero, digit)}, {term(state[1]), term(state[2])}};
}

Division divide(bool with_sign, WordPair a, WordPair b) {
    const WordPair zero = pair_of(a.low, 0);
    // By zero both results are 0, as they are for 0 / 1.
    a = pair_select(is_zero(b), zero, a);
    b.low = b.low | word(is_zero(b));
    if (!with_sign) return divide_unsigned(a, b);

    const Division exact = divide_unsigned(magnitude(a), magnitude(b));
    const Term opposite = is_negative(a) ^ is_negative(b);
    const Term round_down = opposite & ~is_zero(exact.remainder);
    return {subtract(negate_if(opposite, exact.quotient), {word(round_down), zero.high}),
            add(negate_if(is_negative(a), exact.remainder), pair_select(round_down, b, zero))};
}

/// Sums 16-bit pieces, which leaves room for their carries.
WordPair subgroup_sum(Op op, WordPair a) {
    const Term middle = (a.low >> 16).op(op);
    return add({(a.low & 0xFFFF).op(op), a.high.op(op)}, {middle << 16, middle >> 16});
}

WordPair subgroup_extreme(Op op, bool with_sign, WordPair a) {
    const Term high = a.high.cast(with_sign ? Type::I32 : Type::U32).op(op).cast(Type::U32);
    return {a.high.equals(high).select(a.low, a.low.like(op == Op::SubgroupMin ? -1 : 0)).op(op), high};
}

WordPair float_to_pair(Term value, bool with_sign) {
    const Term bits = value.bitcast(Type::U32);
    const Term negative = (bits >> 31).differs(0);
    const Term size = bits & 0x7FFFFFFF;
    const Term exponent = size >> 23;
    // With its leading one at bit 63, the significand is the value of a float whose exponent field is 127 + 63.
    const Term zero = bits.like(0);
    const WordPair whole =
        shift_right(false, {zero, (bits << 8) | 0x80000000U}, {bits.like(127 + 63) - exponent, zero});
    const Term too_large = exponent.above(127 + (with_sign ? 62 : 63));
    const WordPair bounded = pair_select(too_large, pair_of(bits, with_sign ? INT64_MAX : UINT64_MAX), whole);
    const WordPair opposite =
        with_sign ? pair_select(too_large, pair_of(bits, 1ULL << 63U), negate(whole)) : pair_of(bits, 0);
    return pair_select(size.above(0x7F800000), pair_of(bits, 0), pair_select(negative, opposite, bounded));
}

/// Keeps the top 31 or 32 bits and a sticky one, so that the machine's conversion rounds just once.
Term pair_to_float(WordPair value) {
    const Term zero = value.low.like(0);
    const Term exponent = value.high.cast(Type::F32).bitcast(Type::U32) >> 23;
    const Term dropped = (exponent.op(Op::Max, zero.like(126)) - 126).op(Op::Min, zero.like(32));
    const Term sticky = word((value.low << (zero.like(32) - dropped)).differs(0));
    const Term top = shift_right(false, value, {dropped, zero}).low | sticky;
    return top.cast(Type::F32) * ((dropped + 127) << 23).bitcast(Type::F32);
}

}  // namespace

WordPair pair_select(Term condition, WordPair then, WordPair otherwise) {
    return {condition.select(then.low, otherwise.low), condition.select(then.high, otherwise.high)};
}

WordPair pair_operation(Op op, bool with_sign, WordPair a, WordPair b) {
    switch (op) {
        case Op::Neg: return negate(a);
        case Op::Not: return {~a.low, ~a.high};
        case Op::Abs: return with_sign ? magnitude(a) : a;
        case Op::Add: return add(a, b);
        case Op::Sub: return subtract(a, b);
        case Op::Mul: return multiply(a, b);
        case Op::Div: return divide(with_sign, a, b).quotient;
        case Op::Rem: return divide(with_sign, a, b).remainder;
        case Op::CeilDiv: {
            const Division division = divide(with_sign, a, b);
            return add(division.quotient, {word(~is_zero(division.remainder)), a.low.like(0)});
        }
        case Op::Shl: return shift_left(a, b);
        case Op::Shr: return shift_right(with_sign, a, b);
        case Op::And:
        case Op::Or:
        case Op::Xor: return {a.low.op(op, b.low), a.high.op(op, b.high)};
        case Op::Min: return pair_select(is_less(with_sign, a, b), a, b);
        case Op::Max: return pair_select(is_less(with_sign, a, b), b, a);
        case Op::Popcount: return {a.low.op(op) + a.high.op(op), a.low.like(0)};
        case Op::SubgroupSum:
        case Op::SubgroupPrefixSum: return subgroup_sum(op, a);
        case Op::SubgroupMin:
        case Op::SubgroupMax: return subgroup_extreme(op, with_sign, a);
        default: WEFT_UNREACHABLE("not an operation on 64-bit integers");
    }
}

Term pair_comparison(Op op, bool with_sign, WordPair a, WordPair b) {
    if (op == Op::Lt) return is_less(with_sign, a, b);
    if (op == Op::Le) return ~is_less(with_sign, b, a);
    const Term equal = a.low.equals(b.low) & a.high.equals(b.high);
    return op == Op::Eq ? equal : ~equal;
}

WordPair pair_ballot(Term condition) {
    const Term lane = condition.with(condition.builder->leaf(Op::SubgroupLane)).cast(Type::U32);
    const Term zero = lane.like(0);
    const WordPair own = shift_left({word(condition), zero}, {lane, zero});
    return {own.low.op(Op::SubgroupSum), own.high.op(Op::SubgroupSum)};
}

WordPair cast_to_pair(Term value, bool with_sign) {
    if (is_float(value.type())) return float_to_pair(value, with_sign);
    const Term low = value.cast(Type::U32);
    return {low, is_signed(value.type()) ? sign_fill(low) : low.like(0)};
}

Term cast_from_pair(WordPair value, bool with_sign, Type type) {
    if (type == Type::Bool) return ~is_zero(value);
    if (type == Type::Index) return value.low.cast(Type::I32).cast(type);
    if (!is_float(type)) return value.low.cast(type);
    if (!with_sign) return pair_to_float(value);
    return (pair_to_float(magnitude(value)).bitcast(Type::U32) | (value.high & 0x80000000U)).bitcast(Type::F32);
}

}  // namespace weft::passes
