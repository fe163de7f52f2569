#include "interpreter/tape.h"

#include <array>
#include <bit>
#include <functional>
#include "interpreter/fault.h"

namespace weft::interpreter {
namespace {

uint64_t by_definition(const Step& step, uint64_t a, uint64_t b, uint64_t c) {
    const std::array<Scalar, 3> operands = {{{step.operand_type, a}, {step.operand_type, b}, {step.operand_type, c}}};
    return evaluate(step.op, step.type, operands).bits;
}

// Short cuts for the commonest operations. A test holds each against `evaluate`.

uint64_t copy(const Step& /*step*/, uint64_t a, uint64_t /*b*/, uint64_t /*c*/) { return a; }

uint64_t select(const Step& /*step*/, uint64_t a, uint64_t b, uint64_t c) { return a != 0 ? b : c; }

template <typename Number>
Number decode(uint64_t bits) {
    if constexpr (std::is_floating_point_v<Number>) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    return static_cast<Number>(bits);
}

template <typename Number>
uint64_t encode(Number value) {
    if constexpr (std::is_floating_point_v<Number>) return std::bit_cast<uint32_t>(value);
    return static_cast<uint64_t>(value);
}

template <typename Operand, typename Outcome, typename Operation>
uint64_t binary(const Step& /*step*/, uint64_t a, uint64_t b, uint64_t /*c*/) {
    return encode(static_cast<Outcome>(Operation()(decode<Operand>(a), decode<Operand>(b))));
}

template <typename From, typename To>
uint64_t convert(const Step& /*step*/, uint64_t a, uint64_t /*b*/, uint64_t /*c*/) {
    return encode(static_cast<To>(decode<From>(a)));
}

template <typename Number>
Step::Compute arithmetic(Op op) {
    // Integers wrap, which C++ allows only without a sign.
    using Wide = std::conditional_t<std::is_floating_point_v<Number>, Number, uint64_t>;
    using Least = decltype([](Number a, Number b) { return a < b ? a : b; });
    using Most = decltype([](Number a, Number b) { return a < b ? b : a; });
    switch (op) {
        case Op::Add: return binary<Wide, Number, std::plus<>>;
        case Op::Sub: return binary<Wide, Number, std::minus<>>;
        case Op::Mul: return binary<Wide, Number, std::multiplies<>>;
        case Op::Eq: return binary<Number, bool, std::equal_to<>>;
        case Op::Ne: return binary<Number, bool, std::not_equal_to<>>;
        case Op::Lt: return binary<Number, bool, std::less<>>;
        case Op::Le: return binary<Number, bool, std::less_equal<>>;
        case Op::Min: return std::is_integral_v<Number> ? binary<Number, Number, Least> : by_definition;
        case Op::Max: return std::is_integral_v<Number> ? binary<Number, Number, Most> : by_definition;
        default: return by_definition;
    }
}

Step::Compute implementation(Op op, Type type, Type operand) {
    if (op == Op::Select) return select;
    if (op == Op::And) return binary<uint64_t, uint64_t, std::bit_and<>>;
    if (op == Op::Or) return binary<uint64_t, uint64_t, std::bit_or<>>;
    if (op == Op::Cast) {
        if (is_integer(type) && bits_of(type) == 64 && !is_float(operand)) return copy;
        if (type == Type::I32 && !is_float(operand)) return convert<uint64_t, int32_t>;
        return type == Type::F32 && is_signed(operand) ? convert<int64_t, float> : by_definition;
    }
    switch (operand) {
        case Type::F32: return arithmetic<float>(op);
        case Type::I32: return arithmetic<int32_t>(op);
        case Type::I64:
        case Type::Index: return arithmetic<int64_t>(op);
        default: return by_definition;
    }
}

}  // namespace

Register Tape::fresh(uint64_t initial) {
    initial_.push_back(initial);
    return static_cast<Register>(initial_.size() - 1);
}

void Tape::compute_into(Register result, Op op, Type type, Type operand_type, const Registers& operands) {
    steps_.push_back({Step::Kind::Compute, op, type, operand_type, result, operands[0],
                      operands[operands.size() > 1 ? 1 : 0], operands.back(), implementation(op, type, operand_type)});
}

Register Tape::compute(Op op, Type type, const Registers& operands) {
    const Register result = fresh();
    compute_into(result, op, yields_bool(op) ? Type::Bool : type, type, operands);
    return result;
}

Register Tape::cast(Type to, Type from, Register value) {
    const Register result = fresh();
    compute_into(result, Op::Cast, to, from, {value});
    return result;
}

void Tape::move(Register to, Register from) { steps_.push_back({.target = to, .a = from, .compute = copy}); }

void Tape::pause(size_t request) {
    steps_.push_back({.kind = Step::Kind::Pause, .target = static_cast<uint32_t>(request)});
}

size_t Tape::jump(Step::Kind kind, Register condition) {
    steps_.push_back({.kind = kind, .a = condition});
    return steps_.size() - 1;
}

void Tape::when(Register condition, FunctionRef<void()> then) {
    const size_t skip = jump(Step::Kind::JumpUnless, condition);
    then();
    land(skip);
}

void Tape::branch(Register condition, FunctionRef<void()> then, FunctionRef<void()> otherwise) {
    size_t past_otherwise = 0;
    when(condition, [&] {
        then();
        past_otherwise = jump(Step::Kind::Jump);
    });
    otherwise();
    land(past_otherwise);
}

void Tape::loop(FunctionRef<Register()> test, FunctionRef<void()> body) {
    const auto top = static_cast<uint32_t>(steps_.size());
    when(test(), [&] {
        body();
        steps_.push_back({.kind = Step::Kind::Jump, .target = top});
    });
}

uint32_t Tape::advance(Cursor& cursor, const volatile uint32_t* interrupt) const {
    uint64_t* registers = cursor.registers.data();
    const Step* steps = steps_.data();
    for (uint32_t next = cursor.next;;) {
        const Step& step = steps[next++];
        if (step.kind == Step::Kind::Compute) {
            registers[step.target] = step.compute(step, registers[step.a], registers[step.b], registers[step.c]);
        } else if (interrupt != nullptr && *interrupt != 0) {
            throw Fault("the run was interrupted");
        } else if (step.kind == Step::Kind::Pause) {
            cursor.next = next;
            return step.target;
        } else if (step.kind == Step::Kind::Jump || registers[step.a] == 0) {
            next = step.target;
        }
    }
}

}  // namespace weft::interpreter
