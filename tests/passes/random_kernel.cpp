#include "random_kernel.h"

#include <bit>
#include <cmath>

namespace weft::testing {
namespace {

using ir::Value;
using ir::Values;

constexpr Type kIntegers[] = {Type::I8, Type::I16, Type::I32, Type::I64, Type::U8, Type::U16, Type::U32, Type::U64};
constexpr Op kBinary[] = {Op::Add, Op::Add, Op::Add,     Op::Sub, Op::Sub, Op::Mul, Op::Mul, Op::Div, Op::Rem,
                          Op::Shl, Op::Shr, Op::CeilDiv, Op::And, Op::Or,  Op::Xor, Op::Min, Op::Max};
constexpr Op kUnary[] = {Op::Neg, Op::Not, Op::Abs, Op::Popcount};
constexpr Op kComparisons[] = {Op::Eq, Op::Ne, Op::Lt, Op::Lt, Op::Le, Op::Le};

class Generator {
  public:
    Generator(unsigned seed, RandomArithmetic& result) : random_(seed), result_(result), builder_(result.kernel) {
        const Value local = builder_.leaf(Op::LocalId, 0);
        const Value group = builder_.leaf(Op::GroupId, 0);
        const Value thread = builder_.op(Op::Add, {builder_.op(Op::Mul, {group, builder_.i32(kGroup)}), local});
        thread_ = builder_.cast(Type::Index, thread);
        values_ = {local, group, thread, builder_.leaf(Op::Parameter, 0), builder_.leaf(Op::Parameter, 1)};
        usual_ = chance(2) ? Type::I32 : one_of(kIntegers);
        statements(30, 0);
    }

  private:
    bool chance(unsigned one_in) { return random_() % one_in == 0; }
    template <typename List>
    auto one_of(const List& list) -> std::remove_cvref_t<decltype(list[0])> {
        return list[random_() % std::size(list)];
    }
    Type any_type() { return chance(5) ? one_of(kIntegers) : usual_; }
    Value place(size_t row) {
        return builder_.op(Op::Add, {thread_, builder_.integer(Type::Index, static_cast<int64_t>(row) * kThreads)});
    }
    Value input() { return builder_.load(0, place(random_() % 4), builder_.boolean(true)); }
    Value earlier(Type type) {
        return builder_.cast(type, chance(2) ? values_[values_.size() - 1 - random_() % 3] : one_of(values_));
    }

    Value operand(Type type) {
        if (!chance(3)) return earlier(type);
        return builder_.constant(Scalar::of_bits(type, chance(4) ? awkward_bits(random_) : random_() % 9));
    }

    Value condition() {
        const Type type = any_type();
        if (chance(4)) return builder_.op(chance(2) ? Op::And : Op::Or, {condition(), condition()});
        if (chance(8)) return builder_.op(Op::Not, {condition()});
        if (chance(8))
            return builder_.emit({.op = Op::InBounds, .operands = {earlier(Type::I32), operand(Type::I32)}},
                                 {Type::Bool})[0];
        return builder_.op(one_of(kComparisons), {earlier(type), operand(type)});
    }

    Value from_float(Type type) {
        const Type real = one_of(std::array{Type::F16, Type::F32, Type::F64});
        return builder_.cast(
            type, chance(2) ? builder_.cast(real, input())
                            : builder_.bitcast(real, builder_.cast(integer_type(bits_of(real), false), input())));
    }

    Value expression(Type type) {
        if (chance(12)) return builder_.cast(type, input());
        if (chance(16)) return from_float(type);
        if (chance(8)) return builder_.cast(type, condition());
        if (chance(12)) return builder_.select(condition(), operand(type), operand(type));
        if (chance(10)) return builder_.op(one_of(kUnary), {earlier(type)});
        return builder_.op(one_of(kBinary), {earlier(type), operand(type)});
    }

    Value inner(const Values& arguments, Type type, int depth) {
        const size_t outer = values_.size();
        for (const Value argument : arguments) record(argument, depth + 1);
        statements(static_cast<int>(random_() % 8), depth + 1);
        const Value result = earlier(type);
        values_.resize(outer);
        return result;
    }

    Value control(Type type, int depth) {
        const auto arm = [&] { return Values{inner({}, type, depth)}; };
        const auto small = [&] {
            return builder_.op(Op::Min,
                               {builder_.op(Op::Max, {operand(Type::I32), builder_.i32(-3)}), builder_.i32(6)});
        };
        if (chance(2)) return builder_.if_else(condition(), arm, arm)[0];
        if (!chance(3)) {
            return builder_.for_loop(
                small(), small(), builder_.i32(one_of(std::array{1, 2, 4})), {operand(type)},
                [&](Value i, const Values& carried) { return Values{inner({i, carried[0]}, type, depth)}; })[0];
        }
        const Value limit = small();
        return builder_.while_loop(
            {operand(type), small()}, [&](const Values& carried) { return builder_.op(Op::Lt, {carried[1], limit}); },
            [&](const Values& carried) {
                return Values{inner(carried, type, depth), builder_.op(Op::Add, {carried[1], builder_.i32(1)})};
            })[0];
    }

    void statements(int count, int depth) {
        for (int i = 0; i < count; ++i)
            record(depth < 2 && chance(7) ? control(any_type(), depth) : expression(any_type()), depth);
    }

    void record(Value value, int depth) {
        values_.push_back(value);
        if (depth > 0 && chance(3)) return;  // Leaves some regions free of effects.
        const Value at = place(result_.recorded.size());
        builder_.store(1, at, builder_.boolean(true), builder_.cast(Type::U64, value));
        builder_.store(2, at, builder_.boolean(true), builder_.integer(Type::U64, 1));
        result_.recorded.push_back(value);
        result_.outermost.push_back(depth == 0);
    }

    std::mt19937_64 random_;
    RandomArithmetic& result_;
    ir::Builder builder_;
    Value thread_ = 0;
    Values values_;
    Type usual_ = Type::I32;
};

}  // namespace

uint64_t awkward_bits(std::mt19937_64& random) {
    const uint64_t nudge = random() % 5 - 2;
    const int power = std::array{7, 8, 15, 16, 31, 32, 63, static_cast<int>(random() % 64)}[random() % 8];
    switch (random() % 6) {
        case 0: return random() % 80 - 10;
        case 1: return (1ULL << power) + nudge;
        case 2: return nudge - (1ULL << power);
        case 3: return std::bit_cast<uint32_t>(std::ldexp(random() % 2 == 0 ? 1.0F : -1.0F, power)) + nudge;
        case 4: return std::bit_cast<uint64_t>(std::ldexp(random() % 2 == 0 ? 1.0 : -1.0, power)) + nudge;
        default: return random();
    }
}

RandomArithmetic::RandomArithmetic(unsigned seed) {
    kernel.name = "arithmetic";
    kernel.group = {kGroup, 1, 1};
    if (seed % 2 == 0) kernel.grid_limit = {kGroups, 1, 1};
    kernel.buffers = {{.name = "input", .type = Type::U64},
                      {.name = "values", .type = Type::U64, .written = true},
                      {.name = "reached", .type = Type::U64, .written = true}};
    kernel.parameters = {{.name = "any"}, {.name = "extent", .low = 0, .multiple_of = 4}};
    const Generator generator(seed, *this);
}

ir::Kernel random_accesses(unsigned seed, bool lanes) {
    std::mt19937_64 random(seed);
    const auto below = [&](unsigned limit) { return static_cast<int64_t>(random() % limit); };
    ir::Kernel kernel{.name = "accesses"};
    kernel.buffers = {{.name = "a", .type = Type::U16, .written = true, .alignment = 2U << below(4)},
                      {.name = "b", .type = Type::U16, .written = true, .alignment = 16}};
    kernel.parameters = {{.name = "any"}, {.name = "extent", .low = 0, .multiple_of = 4}};
    ir::Builder builder(kernel);
    const auto index = [&](int64_t value) { return builder.integer(Type::Index, value); };
    const auto body = [&](Value position) {
        const Value base =
            builder.op(Op::Mul, {builder.cast(Type::Index, position), index(lanes ? 2 + below(2) : 2 << below(3))});
        const Value moved = builder.op(Op::Add, {base, builder.cast(Type::Index, builder.leaf(Op::Parameter, 1))});
        const Value sometimes = builder.op(Op::Ne, {position, builder.i32(1)});
        Value total = builder.cast(Type::U16, position);
        for (int i = 0; i < 40; ++i) {
            const Value offset = builder.op(Op::Add, {below(16) == 0 ? moved : base, index(below(5))});
            const Value guard = below(8) == 0 ? sometimes : builder.boolean(true);
            const auto buffer = static_cast<ir::BufferId>(below(2));
            total = builder.op(Op::Mul, {total, builder.integer(Type::U16, 31)});
            if (below(6) < (buffer == 0 ? 1 : 5)) {
                builder.store(buffer, offset, guard, total);
            } else {
                total = builder.op(Op::Add, {total, builder.load(buffer, offset, guard)});
            }
        }
        builder.store(1, builder.op(Op::Add, {base, index(100)}), builder.boolean(true), total);
        return Values{};
    };
    if (lanes) {
        builder.lanes(4, builder.i32(4), body);
    } else {
        body(builder.leaf(Op::GroupId, 0));
    }
    return kernel;
}

}  // namespace weft::testing
