// Every scalar operation on every type, against `evaluate`; and the error bounds of docs/maths.md.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "compiler/ir/builder.h"
#include "harness.h"

namespace weft::cpu {
namespace {

constexpr uint32_t kWidth = 16;

/// One operation on two inputs, or on the first and a constant.
struct Formula {
    Op op = Op::Add;
    Type result = Type::I32;
    std::optional<Scalar> constant;
};

/// Takes two arrays, then one for each formula's result. Each group computes `width` elements, or one if that is 0.
ir::Kernel kernel_of(Type type, const std::vector<Formula>& formulas, uint32_t width, bool strict) {
    ir::Kernel kernel{.name = "formulas", .strict_float = strict, .buffers = {{.type = type}, {.type = type}}};
    for (const Formula& formula : formulas) kernel.buffers.push_back({.type = formula.result, .written = true});
    ir::Builder builder(kernel);
    const auto compute = [&](ir::Value lane) {
        const ir::Value first =
            builder.op(Op::Mul, {builder.leaf(Op::GroupId), builder.i32(std::max(width, 1U))}, ir::flag::kPlain);
        const ir::Value at =
            builder.cast(Type::Index, builder.op(Op::Add, {first, lane}, ir::flag::kPlain), ir::flag::kPlain);
        const ir::Value always = builder.boolean(true);
        for (ir::BufferId i = 0; i < formulas.size(); ++i) {
            const Formula& formula = formulas[i];
            ir::Values operands = {builder.load(0, at, always), formula.constant ? builder.constant(*formula.constant)
                                                                                 : builder.load(1, at, always)};
            operands.resize(info_of(formula.op).operand_count);
            builder.store(2 + i, at, always,
                          builder.emit({.op = formula.op, .operands = operands}, {formula.result})[0]);
        }
        return ir::Values{};
    };
    width == 0 ? compute(builder.i32(0)) : builder.lanes(width, builder.i32(width), compute);
    return kernel;
}

Call call_of(std::vector<Scalar> a, std::vector<Scalar> b, const std::vector<Formula>& formulas, uint32_t width) {
    const Type type = a[0].type;
    a.resize((a.size() + kWidth - 1) / kWidth * kWidth, a[0]);
    b.resize(a.size(), b[0]);
    Call call{.grid = {static_cast<int32_t>(a.size() / std::max(width, 1U)), 1, 1},
              .arrays = {Array::of(type, a), Array::of(type, b)}};
    for (const Formula& formula : formulas)
        call.arrays.push_back({formula.result, std::string(a.size() * bytes_of(formula.result), '\0')});
    return call;
}

std::vector<Scalar> awkward_values(Type type) {
    if (type == Type::Bool) return {Scalar::of_bool(false), Scalar::of_bool(true)};
    std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type),
                                  Scalar::of_bits(type, Scalar::highest(type).bits - 1), Scalar::of_bits(type, 1)};
    for (const double number : {0.0,
                                0.5,
                                1.0,
                                1.5,
                                2.0,
                                2.5,
                                3.0,
                                7.0,
                                8.0,
                                31.0,
                                32.0,
                                64.0,
                                127.5,
                                255.9,
                                2049.0,
                                65519.9,
                                65520.0,
                                0x1p-24,
                                0x1p-25,
                                0x1.8p-24,
                                0x1p31,
                                0x1p32,
                                0x1p63,
                                0x1p64,
                                0x1.002000001p0,
                                0x1.010000001p0,
                                double{NAN}}) {
        values.push_back(Scalar::of_float(type, number));
        values.push_back(Scalar::of_float(type, -number));
    }
    for (const int64_t number : {0x1010001LL, 0x1010000000000001LL}) values.push_back(Scalar::of_int(type, number));
    std::mt19937_64 next(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (int i = 0; i < 8; ++i) values.push_back(Scalar::of_bits(type, next() >> (4 * i)));
    return values;
}

std::vector<Formula> exact_formulas(Type type) {
    std::vector<Op> ops;
    if (type == Type::Bool) {
        ops = {Op::Not, Op::And, Op::Or, Op::Xor, Op::Eq, Op::Ne};
    } else if (!is_half(type)) {
        ops = {Op::Neg, Op::Abs, Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem,
               Op::Min, Op::Max, Op::Eq,  Op::Ne,  Op::Lt,  Op::Le};
        const std::vector<Op> more =
            is_float(type)
                ? std::vector{Op::Floor, Op::Ceil, Op::Trunc, Op::Round, Op::Sqrt, Op::IsNan, Op::IsInf}
                : std::vector{Op::Not, Op::CeilDiv, Op::Shl, Op::Shr, Op::And, Op::Or, Op::Xor, Op::Popcount};
        ops.insert(ops.end(), more.begin(), more.end());
    }
    std::vector<Formula> formulas;
    formulas.reserve(ops.size());
    for (const Op op : ops) formulas.push_back({op, yields_bool(op) ? Type::Bool : type});
    for (int to = 0; to < static_cast<int>(Type::Index); ++to) formulas.push_back({Op::Cast, static_cast<Type>(to)});
    if (is_float(type)) formulas.push_back({Op::Bitcast, integer_type(bits_of(type), false)});
    for (const int64_t divisor : {3, 8, 100, -7}) {
        if (!is_integer(type)) break;
        for (const Op op : {Op::Div, Op::Rem}) formulas.push_back({op, type, Scalar::of_int(type, divisor)});
    }
    return formulas;
}

/// The language leaves open a NaN's bits, and which zero `min` and `max` give.
bool same(Op op, Scalar actual, Scalar expected) {
    if (actual == expected || !is_float(actual.type)) return actual == expected;
    if (std::isnan(expected.as_float())) return std::isnan(actual.as_float());
    return (op == Op::Min || op == Op::Max) && actual.as_float() == expected.as_float();
}

Call every_pair(Type type, const std::vector<Formula>& formulas, uint32_t width) {
    std::vector<Scalar> a;
    std::vector<Scalar> b;
    const std::vector<Scalar> values = awkward_values(type);
    for (const Scalar& first : values) {
        a.insert(a.end(), values.size(), first);
        b.insert(b.end(), values.begin(), values.end());
    }
    return call_of(a, b, formulas, width);
}

void expect_as_evaluated(const Formula& formula, const Call& call, const Array& results) {
    for (size_t i = 0; i < results.size(); ++i) {
        const std::array<Scalar, 2> operands = {call.arrays[0][i], formula.constant.value_or(call.arrays[1][i])};
        const Scalar expected =
            evaluate(formula.op, formula.result, std::span(operands).first(info_of(formula.op).operand_count));
        if (same(formula.op, results[i], expected)) continue;
        FAIL() << info_of(formula.op).name << '(' << operands[0].to_string() << ", " << operands[1].to_string()
               << ") from " << name_of(operands[0].type) << " to " << name_of(formula.result) << " is "
               << results[i].to_string() << ", not " << expected.to_string();
    }
}

TEST_P(OnEachLevel, ExactOperationsMatchTheirDefinition) {
    for (int number = 0; number < static_cast<int>(Type::Index); ++number) {
        const auto type = static_cast<Type>(number);
        const std::vector<Formula> formulas = exact_formulas(type);
        for (const uint32_t width : {0U, static_cast<uint32_t>(target_.vector_bytes / 4)}) {
            SCOPED_TRACE(width);
            const Call call = every_pair(type, formulas, width);
            const Outcome outcome = run(compiled(kernel_of(type, formulas, width, true)), call);
            for (size_t i = 0; i < formulas.size(); ++i) expect_as_evaluated(formulas[i], call, outcome.arrays[2 + i]);
        }
    }
}

struct Bound {
    Op op;
    double ulp;
};

constexpr Bound kBounds[] = {{Op::Exp, 1.5}, {Op::Log, 1.5},   {Op::Pow, 2.5}, {Op::Sin, 3},  {Op::Cos, 3},
                             {Op::Tanh, 2},  {Op::Atan2, 2.5}, {Op::Rem, 0.5}, {Op::Rsqrt, 5}};

long double reference(Op op, Scalar first, Scalar second) {
    const long double a = first.as_float();
    const long double b = second.as_float();
    switch (op) {
        case Op::Exp: return std::exp(a);
        case Op::Log: return std::log(a);
        // At infinite and zero bases, glibc's powl takes -2^63 for a positive power.
        case Op::Pow: return std::isnormal(a) ? std::pow(a, b) : std::pow(first.as_float(), second.as_float());
        case Op::Sin: return std::sin(a);
        case Op::Cos: return std::cos(a);
        case Op::Tanh: return std::tanh(a);
        case Op::Atan2: return std::atan2(a, b);
        case Op::Rsqrt: return 1 / std::sqrt(a);
        default: return evaluate(op, first.type, std::array{first, second}).as_float();
    }
}

double error_in_ulp(Scalar actual, long double exact, bool may_flush) {
    const int digits = actual.type == Type::F32 ? 24 : 53;
    const int least_exponent = actual.type == Type::F32 ? -126 : -1022;
    const Scalar rounded = Scalar::of_float(actual.type, static_cast<double>(exact));
    if (exact == 0 || !std::isfinite(rounded.as_float())) return same(Op::Add, actual, rounded) ? 0 : INFINITY;
    if (may_flush && std::ilogb(exact) < least_exponent && actual.as_float() == 0) return 0;
    const int unit = std::max(std::ilogb(exact), least_exponent) - digits + 1;
    const auto error = static_cast<double>(std::ldexp(std::fabs(actual.as_float() - exact), -unit));
    return std::isnan(error) ? INFINITY : error;
}

/// Awkward pairs; then any bits, moderate numbers, near multiples of pi / 2, and powers that span the whole range.
Call maths_inputs(Type type, const std::vector<Formula>& formulas, uint32_t width, long count) {
    const Call pairs = every_pair(type, formulas, width);
    std::vector<Scalar> a;
    std::vector<Scalar> b;
    for (size_t i = 0; i < pairs.arrays[0].size(); ++i) {
        a.push_back(pairs.arrays[0][i]);
        b.push_back(pairs.arrays[1][i]);
    }
    std::mt19937_64 next(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    const auto within = [&](double limit) { return std::uniform_real_distribution(-limit, limit)(next); };
    const auto add = [&](double first, double second) {
        a.push_back(Scalar::of_float(type, first));
        b.push_back(Scalar::of_float(type, second));
    };
    const double log_of_highest = type == Type::F32 ? 104 : 746;
    for (long i = 0; i < count / 5; ++i) {
        add(Scalar::of_bits(type, next()).as_float(), Scalar::of_bits(type, next()).as_float());
        add(within(4), within(4));
        add(within(log_of_highest), std::round(within(12)));
        add(std::round(std::exp2(12 + within(12))) * M_PI_2, within(2));
        const double base = std::exp2(within(2));
        add(base, within(log_of_highest) / std::log(base));
    }
    return call_of(a, b, formulas, width);
}

bool is_subnormal(Scalar value) {
    return value.as_float() != 0 && std::fabs(value.as_float()) < (value.type == Type::F32 ? 0x1p-126 : 0x1p-1022);
}

double worst_error(Op op, const Call& call, const Array& results, bool strict, std::string& where) {
    double worst = 0;
    for (size_t i = 0; i < results.size(); ++i) {
        const Scalar a = call.arrays[0][i];
        const Scalar b = call.arrays[1][i];
        if (op == Op::Rsqrt && !strict && is_subnormal(a)) continue;
        const double error = error_in_ulp(results[i], reference(op, a, b), !strict);
        if (error <= worst) continue;
        worst = error;
        where = a.to_string() + ", " + b.to_string() + " gives " + results[i].to_string();
    }
    return worst;
}

/// WEFT_MATHS_SAMPLES asks for a longer search. `--gtest_output=json` shows the errors found.
TEST_P(OnEachLevel, MathsFunctionsKeepTheirErrorBounds) {
    const char* asked = std::getenv("WEFT_MATHS_SAMPLES");
    const long count = asked != nullptr ? std::stol(asked) : 10000;
    const uint32_t width = target_.vector_bytes / 4;
    for (const Type type : {Type::F32, Type::F64}) {
        std::vector<Formula> formulas;
        for (const Bound& bound : kBounds) formulas.push_back({bound.op, type});
        const Call call = maths_inputs(type, formulas, width, count);
        for (const bool strict : {false, true}) {
            const Outcome outcome = run(compiled(kernel_of(type, formulas, width, strict)), call);
            for (size_t i = 0; i < formulas.size(); ++i) {
                std::string where;
                const double worst = worst_error(formulas[i].op, call, outcome.arrays[2 + i], strict, where);
                const std::string name = std::string(info_of(formulas[i].op).name) + '_' + std::string(name_of(type)) +
                                         (strict ? "_strict" : "");
                EXPECT_LE(worst, kBounds[i].ulp) << name << " of " << where;
                RecordProperty(name, std::to_string(worst));
            }
        }
    }
}

}  // namespace
}  // namespace weft::cpu
