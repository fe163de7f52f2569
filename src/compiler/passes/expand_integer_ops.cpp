#include "compiler/passes/expand_integer_ops.h"

#include <bit>
#include <cmath>

#include "compiler/ir/ranges.h"
#include "compiler/ir/rewriter.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Interval;
using ir::Value;
using ir::Values;
using ir::flag::kPlain;

struct Operand {
    Value value = 0;
    Interval range;
};

struct Expander {
    ir::Builder& builder;
    NativeOps native;

    Value op(Op op, Value a, Value b, uint8_t flags = 0) const { return builder.op(op, {a, b}, flags); }
    Value like(Value value, int64_t constant) const { return builder.integer(builder.type_of(value), constant); }
    Value is_zero(Value value) const { return op(Op::Eq, value, like(value, 0)); }
    Value is_negative(Value value) const { return op(Op::Lt, value, like(value, 0)); }
    Value without_sign(Value value) const {
        return builder.cast(integer_type(bits_of(builder.type_of(value)), false), value);
    }

    /// Corner cases depend on the width, which an `index` leaves open.
    Type sized(Type type) const {
        if (type != Type::Index) return type;
        return builder.kernel().small_indices ? Type::I32 : Type::I64;
    }
    Value sized(Value value) const { return builder.cast(sized(builder.type_of(value)), value, kPlain); }

    /// Adds enough of a constant divisor to make `a` non-negative, which is cheaper and keeps the range known.
    std::optional<Value> lifted_quotient(Operand a, Value b) const {
        const std::optional<Scalar> divisor = builder.constant_of(b);
        if (!divisor || divisor->as_int() <= 0) return std::nullopt;
        const ir::Wide times = (divisor->as_int() - 1 - a.range.low) / divisor->as_int();
        const ir::Wide lift = times * divisor->as_int();
        if (std::max(a.range.high, ir::Wide{0}) + lift > ir::limits_of(divisor->type).high) return std::nullopt;
        const Value lifted = op(Op::Add, a.value, like(b, static_cast<int64_t>(lift)));
        return op(Op::Sub, op(Op::Div, lifted, b, kPlain), like(b, static_cast<int64_t>(times)));
    }

    /// For a negative `a`, floor(a / b) is ~(~a / b).
    Value quotient_by_positive(Operand a, Value b) const {
        if (a.range.low >= 0) return op(Op::Div, a.value, b, kPlain);
        if (const auto lifted = lifted_quotient(a, b)) return *lifted;
        const Value sign = op(Op::Shr, a.value, like(b, bits_of(builder.type_of(b)) - 1), kPlain);
        return op(Op::Xor, op(Op::Div, op(Op::Xor, a.value, sign), b, kPlain), sign);
    }

    Value quotient_by_nonzero(Value a, Value b) const {
        const Value dividend = without_sign(builder.op(Op::Abs, {a}));
        const Value divisor = without_sign(builder.op(Op::Abs, {b}));
        const Value opposed = op(Op::And, is_negative(op(Op::Xor, a, b)), op(Op::Ne, a, like(a, 0)));
        const Value lowered = builder.select(opposed, op(Op::Sub, dividend, like(dividend, 1)), dividend);
        const Value magnitude = builder.cast(builder.type_of(a), op(Op::Div, lowered, divisor, kPlain));
        return builder.select(opposed, builder.op(Op::Not, {magnitude}), magnitude);
    }

    std::optional<Value> divide_by_power_of_two(Op which, Value a, Interval b) const {
        const Type type = builder.type_of(a);
        if (!b.is_point() || b.low < 1 || b.low > ir::limits_of(sized(type)).high) return std::nullopt;
        const auto divisor = static_cast<uint64_t>(b.low);
        if (!std::has_single_bit(divisor)) return std::nullopt;
        const auto quotient = [&] { return op(Op::Shr, a, like(a, std::countr_zero(divisor)), kPlain); };
        if (which == Op::Div) return quotient();
        const Value remainder = op(Op::And, a, like(a, static_cast<int64_t>(divisor - 1)));
        return which == Op::Rem ? remainder : rounded_up(quotient(), remainder);
    }

    Value rounded_up(Value quotient, Value remainder) const {
        return op(Op::Add, quotient, builder.select(is_zero(remainder), like(quotient, 0), like(quotient, 1)));
    }

    Value divide(Op which, Operand a, Operand b) const {
        const bool may_be_zero = b.range.contains({0, 0});
        const Value divisor = may_be_zero ? builder.select(is_zero(b.value), like(b.value, 1), b.value) : b.value;
        Value result = 0;
        if (which == Op::Rem && a.range.low >= 0 && b.range.low >= 0) {
            result = op(Op::Rem, a.value, divisor, kPlain);
        } else {
            result = b.range.low >= 0 ? quotient_by_positive(a, divisor) : quotient_by_nonzero(a.value, divisor);
            if (which != Op::Div) {
                const Value remainder = op(Op::Sub, a.value, op(Op::Mul, result, divisor));
                result = which == Op::Rem ? remainder : rounded_up(result, remainder);
            }
        }
        // The remainder by 1 is 0 already.
        return may_be_zero && which != Op::Rem ? builder.select(is_zero(b.value), like(result, 0), result) : result;
    }

    Value shift(Op which, Value value, Operand count) const {
        const Type type = builder.type_of(value);
        const int last = bits_of(type) - 1;
        if (Interval{0, last}.contains(count.range)) return op(which, value, count.value, kPlain);
        if (native.clamped_shifts && bits_of(type) == 32) return op(which, value, count.value);
        const Value places = without_sign(count.value);
        const Value limit = like(places, last);
        const Value shifted = op(which, value, builder.cast(type, op(Op::Min, places, limit)), kPlain);
        if (which == Op::Shr && is_signed(type)) return shifted;
        return builder.select(op(Op::Le, places, limit), shifted, like(value, 0));
    }

    /// The range of `type`, converted to a type at least as wide.
    Value saturating_cast(Value x, Type type, Type wide) const {
        const Type real = builder.type_of(x);
        const Value zero = builder.real(real, 0);
        const Value floored = is_signed(type) ? op(Op::Max, builder.select(builder.op(Op::IsNan, {x}), zero, x),
                                                   builder.real(real, Scalar::lowest(type).as_float()))
                                              : builder.select(op(Op::Lt, zero, x), x, zero);
        const int digits = bits_of(type) - (is_signed(type) ? 1 : 0);
        const int lost_digits = std::max(digits - (real == Type::F32 ? 24 : 53), 0);
        const Value top = builder.real(real, std::ldexp(1.0, digits) - std::ldexp(1.0, lost_digits));
        const Value converted = builder.cast(wide, op(Op::Min, floored, top), kPlain);
        if (lost_digits == 0) return converted;
        return builder.select(op(Op::Lt, top, floored), builder.constant(Scalar::highest(type)), converted);
    }

    Value float_to_integer(Value x, Type type, bool plain) const {
        if (is_half(builder.type_of(x))) x = builder.cast(Type::F32, x);
        const Type wide = bits_of(type) < 32 ? Type::I32 : sized(type);
        if (plain) return builder.cast(wide, x, kPlain);
        if (!native.saturating_casts) return saturating_cast(x, sized(type), wide);
        if (type == Type::U8 && builder.type_of(x) == Type::F32) return builder.cast(type, x);
        const Value converted = builder.cast(wide, x);
        if (bits_of(type) >= 32) return converted;
        return op(Op::Min, op(Op::Max, converted, like(converted, Scalar::lowest(type).as_int())),
                  like(converted, Scalar::highest(type).as_int()));
    }

    /// The result may be of a wider type than `type`, which holds it.
    std::optional<Value> expand(const Instruction& instruction, Type type, Operand a, Operand b) const {
        const bool plain = (instruction.flags & kPlain) != 0;
        switch (instruction.op) {
            case Op::Div:
            case Op::Rem:
            case Op::CeilDiv:
                if (const auto cheap = divide_by_power_of_two(instruction.op, a.value, b.range)) return cheap;
                if (plain && instruction.op != Op::CeilDiv) return std::nullopt;
                return divide(instruction.op, {sized(a.value), a.range}, {sized(b.value), b.range});
            case Op::Shl:
            case Op::Shr: return shift(instruction.op, sized(a.value), {sized(b.value), b.range});
            default: return float_to_integer(a.value, type, plain);
        }
    }
};

bool may_expand(const ir::Kernel& kernel, const Instruction& instruction) {
    switch (instruction.op) {
        case Op::Div:
        case Op::Rem:
        case Op::CeilDiv: return is_integer(kernel.type_of(instruction.result()));
        case Op::Shl:
        case Op::Shr: return (instruction.flags & kPlain) == 0;
        case Op::Cast:
            return is_float(kernel.type_of(instruction.operands[0])) &&
                   is_integer(kernel.type_of(instruction.result()));
        default: return false;
    }
}

}  // namespace

void expand_integer_ops(ir::Kernel& kernel, NativeOps native) {
    if (!ir::any_instruction(kernel, [&](const Instruction& found) { return may_expand(kernel, found); })) return;
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    ir::rewrite(
        kernel,
        [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) -> std::optional<Values> {
            if (!may_expand(rewriter.source, instruction)) return std::nullopt;
            const Type type = rewriter.source.type_of(instruction.result());
            const auto operand = [&](size_t index) {
                const Value source = instruction.operands[index];
                return Operand{operands[index], ir::interval_of(facts[source], rewriter.source.type_of(source))};
            };
            const Expander expander{rewriter.builder, native};
            const auto result = expander.expand(instruction, type, operand(0), operand(operands.size() - 1));
            return result ? std::optional(Values{rewriter.builder.cast(type, *result, kPlain)}) : std::nullopt;
        });
}

}  // namespace weft::passes
