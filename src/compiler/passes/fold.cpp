#include "compiler/passes/fold.h"

#include <algorithm>
#include <cmath>

namespace weft::passes {

using ir::Instruction;
using ir::Interval;
using ir::Value;
using ir::Values;
using ir::Wide;
using ir::flag::kPlain;

Values Folder::emit(const Instruction& instruction, const std::vector<Type>& types) {
    Values results = builder_.emit(instruction, types);
    for (const Value result : results) {
        const std::optional<Scalar> known = builder_.constant_of(result);
        prover_.define(known ? Instruction{.op = Op::Const, .immediate = known->bits} : instruction, result);
    }
    return results;
}

Value Folder::constant(Scalar value) { return emit({.op = Op::Const, .immediate = value.bits}, {value.type})[0]; }

Value Folder::integer(Type type, Wide value) { return constant(Scalar::of_int(type, static_cast<int64_t>(value))); }

Value Folder::constant_if_known(Value value) {
    const Type type = builder_.type_of(value);
    const Interval range = prover_.range(value);
    return is_float(type) || !range.is_point() || builder_.constant_of(value) ? value : integer(type, range.low);
}

Value Folder::op(Op op, Values operands, uint8_t flags) {
    const Type type = yields_bool(op) ? Type::Bool : builder_.type_of(operands.back());
    return fold({.op = op, .flags = flags, .operands = std::move(operands)}, type);
}

Value Folder::cast(Type type, Value value, uint8_t flags) {
    return fold({.op = Op::Cast, .flags = flags, .operands = {value}}, type);
}

Value Folder::fold(Instruction instruction, Type type) {
    if (const Folded folded = apply_rules(instruction, type)) return *folded;
    if (is_integer(type) && (instruction.flags & kPlain) == 0 && is_plain(instruction, type))
        instruction.flags |= kPlain;
    if (const Folded folded = fold_cancellation(instruction, type)) return *folded;
    return constant_if_known(emit(instruction, {type})[0]);
}

bool Folder::is_plain(const Instruction& instruction, Type type) const {
    const Values& operands = instruction.operands;
    const Type from = builder_.type_of(operands[0]);
    switch (instruction.op) {
        case Op::Div:
        case Op::Rem: return prover_.proves_at_least(operands[0], 0) && prover_.proves_at_least(operands[1], 1);
        case Op::Shl:
        case Op::Shr:
            return Interval{0, (type == Type::Index ? 32 : bits_of(type)) - 1}.contains(prover_.range(operands[1]));
        case Op::Cast:
            // On a cast that always fits, the flag would also vouch for the operand's stride.
            if (!is_integer(from) || ir::limits_of(type).contains(ir::limits_of(from))) return false;
            break;
        case Op::Add:
        case Op::Sub:
        case Op::Mul: break;
        default: return false;
    }
    if (type == Type::Index) return false;
    if (ir::cannot_wrap(builder_.kernel(), instruction, type, prover_.facts(operands))) return true;
    const std::optional<LinearForm> form = prover_.forms().unwrapped(instruction, type);
    return form && prover_.proves_within(*form, ir::limits_of(type));
}

Folder::Folded Folder::apply_rules(const Instruction& instruction, Type type) {
    const Value a = instruction.operands.front();
    const Value b = instruction.operands.back();
    switch (instruction.op) {
        case Op::Select: return fold_select(a, instruction.operands[1], b);
        case Op::Cast: return fold_cast(instruction, type);
        case Op::Not: return fold_not(a);
        default: break;
    }
    if (instruction.op == Op::Div && is_float(type)) return fold_float_division(a, b);
    if (!is_integer(builder_.type_of(a))) return std::nullopt;
    switch (instruction.op) {
        case Op::InBounds: return fold_in_bounds(a, b);
        case Op::Eq:
        case Op::Ne:
        case Op::Lt:
        case Op::Le: return fold_comparison(instruction.op, a, b);
        case Op::Min:
        case Op::Max: return fold_choice(instruction.op, a, b);
        case Op::Abs: return prover_.proves_at_least(a, 0) ? Folded(a) : std::nullopt;
        case Op::And: return builder_.constant_of(a) ? fold_mask(b, a) : fold_mask(a, b);
        case Op::Shl: return fold_shift_left(a, b);
        case Op::Div:
        case Op::Rem: return fold_division(instruction.op, a, b);
        default: return std::nullopt;
    }
}

/// Only a power of two has an exact reciprocal.
Folder::Folded Folder::fold_float_division(Value dividend, Value divisor) {
    const std::optional<Scalar> known = builder_.constant_of(divisor);
    int exponent = 0;
    if (!known || std::fabs(std::frexp(known->as_float(), &exponent)) != 0.5 || std::abs(exponent) > 120)
        return std::nullopt;
    return op(Op::Mul, {dividend, constant(Scalar::of_float(known->type, 1 / known->as_float()))});
}

Folder::Folded Folder::fold_in_bounds(Value index, Value extent) {
    const Type type = builder_.type_of(index);
    const Value not_negative = op(Op::Le, {integer(type, 0), index});
    const Value below = op(Op::Lt, {index, extent});
    if (builder_.constant_of(not_negative) || builder_.constant_of(below) || !prover_.proves_at_least(extent, 0)) {
        return op(Op::And, {not_negative, below});
    }
    const auto without_sign = [&](Value value) {
        return emit({.op = Op::Bitcast, .operands = {value}}, {integer_type(bits_of(type), false)})[0];
    };
    return emit({.op = Op::Lt, .operands = {without_sign(index), without_sign(extent)}}, {Type::Bool})[0];
}

Folder::Folded Folder::fold_comparison(Op op, Value a, Value b) {
    const auto answer = [&](bool value) { return constant(Scalar::of_bool(value)); };
    if (op == Op::Lt || op == Op::Le) {
        const int64_t gap = op == Op::Lt ? 1 : 0;
        if (prover_.proves_ordered(a, b, gap)) return answer(true);
        return prover_.proves_ordered(b, a, 1 - gap) ? Folded(answer(false)) : std::nullopt;
    }
    const ir::Facts& first = prover_.facts(a);
    const ir::Facts& second = prover_.facts(b);
    const bool misaligned = (first.remainder - second.remainder) % std::min(first.modulus, second.modulus) != 0;
    if (misaligned || prover_.proves_ordered(a, b, 1) || prover_.proves_ordered(b, a, 1)) return answer(op == Op::Ne);
    if (prover_.proves_ordered(a, b, 0) && prover_.proves_ordered(b, a, 0)) return answer(op == Op::Eq);
    return std::nullopt;
}

Folder::Folded Folder::fold_choice(Op op, Value a, Value b) {
    if (prover_.proves_ordered(a, b, 0)) return op == Op::Min ? a : b;
    if (prover_.proves_ordered(b, a, 0)) return op == Op::Min ? b : a;
    return std::nullopt;
}

Folder::Folded Folder::fold_not(Value operand) {
    if (const Instruction* inner = prover_.definition(operand, Op::Not)) return inner->operands[0];
    constexpr std::pair<Op, Op> kOpposites[] = {{Op::Lt, Op::Le}, {Op::Le, Op::Lt}, {Op::Eq, Op::Ne}, {Op::Ne, Op::Eq}};
    for (const auto& [comparison, opposite] : kOpposites) {
        const Instruction* inner = prover_.definition(operand, comparison);
        if (inner != nullptr && !is_float(builder_.type_of(inner->operands[0]))) {
            return op(opposite, {inner->operands[1], inner->operands[0]});
        }
    }
    return std::nullopt;
}

Folder::Folded Folder::fold_select(Value condition, Value a, Value b) {
    if (const Instruction* negation = prover_.definition(condition, Op::Not)) {
        return op(Op::Select, {negation->operands[0], b, a});
    }
    if (builder_.type_of(a) != Type::Bool) return std::nullopt;
    if (const auto known = builder_.constant_of(b)) {
        return known->bits != 0 ? op(Op::Or, {op(Op::Not, {condition}), a}) : op(Op::And, {condition, a});
    }
    if (const auto known = builder_.constant_of(a)) {
        return known->bits != 0 ? op(Op::Or, {condition, b}) : op(Op::And, {op(Op::Not, {condition}), b});
    }
    return std::nullopt;
}

Folder::Folded Folder::fold_cast(const Instruction& outer, Type type) {
    const Type middle = builder_.type_of(outer.operands[0]);
    const Instruction* inner = prover_.definition(outer.operands[0], Op::Cast);
    if (inner == nullptr || middle == type) return std::nullopt;
    const Value origin = inner->operands[0];
    const Type from = builder_.type_of(origin);
    if (keeps_value(builder_.kernel(), *inner, middle)) return cast(type, origin, outer.flags);
    if (is_float(from) && is_float(middle) && bits_of(middle) > bits_of(from) && type == from) return origin;
    const bool narrows = is_integer(from) && is_integer(middle) && is_integer(type) && type != Type::Index &&
                         bits_of(type) <= bits_of(middle);
    return narrows ? Folded(cast(type, origin, 0)) : std::nullopt;
}

Folder::Folded Folder::fold_mask(Value value, Value mask) {
    const Interval ones = prover_.range(mask);
    if (!ones.is_point() || ones.low < 0 || (ones.low & (ones.low + 1)) != 0) return std::nullopt;
    if (Interval{0, ones.low}.contains(prover_.range(value))) return value;
    const ir::Facts facts = prover_.facts(value);
    return ones.low < facts.modulus ? Folded(integer(builder_.type_of(value), facts.remainder & ones.low))
                                    : std::nullopt;
}

/// A product has a linear form, and targets turn it back into a shift.
Folder::Folded Folder::fold_shift_left(Value value, Value count) {
    const Type type = builder_.type_of(value);
    const Interval places = prover_.range(count);
    const Instruction shift{.op = Op::Shl, .operands = {value, count}};
    if (!is_signed(type) || bits_of(type) < 32 || !places.is_point() || !Interval{0, 30}.contains(places))
        return std::nullopt;
    if (type != Type::Index && !ir::cannot_wrap(builder_.kernel(), shift, type, prover_.facts(shift.operands))) {
        return std::nullopt;
    }
    return op(Op::Mul, {value, integer(type, Wide{1} << places.low)});
}

/// For a form whose value is at most half of what the type holds.
Value Folder::sum_of(const LinearForm& form, Type type) {
    const bool rising = std::all_of(form.terms().begin(), form.terms().end(), [&](LinearForm::Term term) {
        return term.scale > 0 && prover_.range(term.atom).low >= 0;
    });
    const Interval limits = ir::limits_of(type);
    const bool small = Interval{limits.low / 2 + 1, limits.high / 2}.contains({form.constant, form.constant});
    const uint8_t flags = rising && small && type != Type::Index ? kPlain : 0;
    Value sum = integer(type, 0);
    for (const auto [atom, scale] : form.terms()) {
        sum = op(Op::Add, {sum, op(Op::Mul, {cast(type, atom, 0), integer(type, scale)}, flags)}, flags);
    }
    return op(Op::Add, {sum, integer(type, form.constant)}, flags);
}

/// (4 * x + y) / 4 is x, and the remainder y, when y stays in 0..4.
Folder::Folded Folder::fold_division(Op op, Value dividend, Value divisor) {
    const Type type = builder_.type_of(dividend);
    const LinearForm by = prover_.forms()[divisor];
    if (!by.is_constant() || by.constant < 2) return std::nullopt;
    const LinearForm form = prover_.forms()[dividend];
    LinearForm whole;
    LinearForm rest = LinearForm::of_constant(form.constant);
    for (const auto [atom, scale] : form.terms()) {
        if (scale % by.constant == 0) {
            whole.append({atom, scale / by.constant});
        } else {
            rest.append({atom, scale});
        }
    }
    const Interval range = prover_.range(rest);
    const Wide carry = range.low / by.constant - (range.low % by.constant < 0 ? 1 : 0);
    if (range.high >= (carry + 1) * by.constant || !ir::limits_of(Type::I32).contains({carry, carry}))
        return std::nullopt;
    whole.constant = static_cast<int64_t>(carry);
    if (op == Op::Div) return sum_of(whole, type);
    const auto remainder = LinearForm::combine(1, rest, -whole.constant, by);
    if (!remainder || by.constant > ir::limits_of(type).high / 2) return std::nullopt;
    return sum_of(*remainder, type);
}

/// A sum whose terms cancel, leaving a constant or one of them.
Folder::Folded Folder::fold_cancellation(const Instruction& instruction, Type type) {
    if (instruction.op != Op::Add && instruction.op != Op::Sub) return std::nullopt;
    const std::optional<LinearForm> form = prover_.forms().unwrapped(instruction, type);
    if (!form) return std::nullopt;
    if (form->is_constant()) return integer(type, form->constant);
    const LinearForm::Term term = form->terms()[0];
    const bool alone = form->terms().size() == 1 && term.scale == 1 && form->constant == 0;
    return alone && builder_.type_of(term.atom) == type ? Folded(term.atom) : std::nullopt;
}

}  // namespace weft::passes
