#pragma once

#include "compiler/ir/builder.h"

namespace weft::ir {

/// A value and its builder, so that a pass can write arithmetic as formulas. A number takes the other operand's type.
/// A shift by a number is `kPlain`.
struct Term {
    Builder* builder;
    Value value;

    operator Value() const { return value; }  // NOLINT(google-explicit-constructor)
    Type type() const { return builder->type_of(value); }

    Term with(Value other) const { return {builder, other}; }
    Term like(int64_t number) const { return with(builder->integer(type(), number)); }
    Term real(double number) const { return with(builder->real(type(), number)); }
    Term op(Op op) const { return with(builder->op(op, {value})); }
    Term op(Op op, Term other, uint8_t flags = 0) const { return with(builder->op(op, {value, other.value}, flags)); }
    Term cast(Type to, uint8_t flags = 0) const { return with(builder->cast(to, value, flags)); }
    Term bitcast(Type to) const { return with(builder->bitcast(to, value)); }
    Term select(Term then, Term otherwise) const { return with(builder->select(value, then, otherwise)); }

    /// The comparisons that C++ would otherwise apply to the values' numbers.
    Term equals(Term other) const { return op(Op::Eq, other); }
    Term equals(int64_t number) const { return equals(like(number)); }
    Term differs(Term other) const { return op(Op::Ne, other); }
    Term differs(int64_t number) const { return differs(like(number)); }
    Term below(Term other) const { return op(Op::Lt, other); }
    Term below(int64_t number) const { return below(like(number)); }
    Term above(Term other) const { return other.below(*this); }
    Term above(int64_t number) const { return above(like(number)); }
};

#define WEFT_TERM_OPERATOR(symbol, opcode, flags_with_number)                        \
    inline Term operator symbol(Term a, Term b) { return a.op(Op::opcode, b); }      \
    template <typename Number>                                                       \
        requires std::is_integral_v<Number>                                          \
    Term operator symbol(Term a, Number b) {                                         \
        return a.op(Op::opcode, a.like(static_cast<int64_t>(b)), flags_with_number); \
    }
WEFT_TERM_OPERATOR(+, Add, 0)
WEFT_TERM_OPERATOR(-, Sub, 0)
WEFT_TERM_OPERATOR(*, Mul, 0)
WEFT_TERM_OPERATOR(&, And, 0)
WEFT_TERM_OPERATOR(|, Or, 0)
WEFT_TERM_OPERATOR(^, Xor, 0)
WEFT_TERM_OPERATOR(<<, Shl, flag::kPlain)
WEFT_TERM_OPERATOR(>>, Shr, flag::kPlain)
#undef WEFT_TERM_OPERATOR

inline Term operator~(Term a) { return a.op(Op::Not); }

}  // namespace weft::ir
