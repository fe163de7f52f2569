#include "compiler/ir/ranges.h"

#include <algorithm>
#include <bit>

namespace weft::ir {
namespace {

constexpr uint64_t kLargestModulus = 1ULL << 32U;
constexpr Wide kBeyondAnyType = Wide{1} << 100U;
constexpr Interval kUnbounded = {-kBeyondAnyType, kBeyondAnyType};
constexpr int kLargestSubgroup = 128;

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Wide product(Wide a, Wide b) {
    Wide result = 0;
    if (__builtin_mul_overflow(a, b, &result)) return (a < 0) == (b < 0) ? kBeyondAnyType : -kBeyondAnyType;
    return std::clamp(result, -kBeyondAnyType, kBeyondAnyType);
}

Wide floor_divide(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

/// For a function that is monotonic in each argument.
template <typename Function>
Interval corners(Interval a, Interval b, const Function& function) {
    const auto [low, high] = std::minmax(
        {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
    return {low, high};
}

/// The least 2^n - 1 that is `value` or more.
Wide all_ones_above(Wide value) { return (Wide{1} << std::bit_width(static_cast<uint64_t>(value))) - 1; }

Interval quotient(Op op, Interval a, Interval b) {
    if (b.low < 0 || b.high == 0) {
        const Wide most = std::max(-a.low, a.high);
        return {-most, most};
    }
    const auto divide = [op](Wide x, Wide y) { return op == Op::Div ? floor_divide(x, y) : -floor_divide(-x, y); };
    const Interval result = corners(a, {std::max<Wide>(b.low, 1), b.high}, divide);
    return b.low == 0 ? hull(result, {0, 0}) : result;
}

Interval remainder(Interval a, Interval b) {
    const Interval result = {std::min<Wide>(b.low + 1, 0), std::max<Wide>(b.high - 1, 0)};
    return a.low >= 0 && b.low >= 0 ? Interval{0, std::min(a.high, result.high)} : result;
}

Interval shifted(Op op, Type type, Interval a, Interval count) {
    const int bits = bits_of(type);
    if (!Interval{0, bits - 1}.contains(count)) return op == Op::Shl ? kUnbounded : hull(a, {a.low < 0 ? -1 : 0, 0});
    return corners(a, count, [op](Wide x, Wide n) { return op == Op::Shl ? product(x, Wide{1} << n) : x >> n; });
}

Interval bitwise(Op op, Interval a, Interval b) {
    if (op == Op::And && (a.low >= 0 || b.low >= 0)) {
        return {0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
    }
    if (a.low < 0 || b.low < 0) return kUnbounded;
    return {op == Op::Or ? std::max(a.low, b.low) : 0, all_ones_above(std::max(a.high, b.high))};
}

Interval truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

/// The result before it wraps.
Interval arithmetic(Op op, Type type, Interval a, Interval b) {
    const bool equal = a.is_point() && b.is_point() && a.low == b.low;
    const bool apart = a.high < b.low || b.high < a.low;
    switch (op) {
        case Op::Neg: return {-a.high, -a.low};
        case Op::Not: {
            const Wide ones = is_signed(type) ? -1 : limits_of(type).high;
            return {ones - a.high, ones - a.low};
        }
        case Op::Abs: return {std::max({a.low, -a.high, Wide{0}}), std::max(-a.low, a.high)};
        case Op::Add: return {a.low + b.low, a.high + b.high};
        case Op::Sub: return {a.low - b.high, a.high - b.low};
        case Op::Mul: return corners(a, b, product);
        case Op::Div:
        case Op::CeilDiv: return quotient(op, a, b);
        case Op::Rem: return remainder(a, b);
        case Op::Shl:
        case Op::Shr: return shifted(op, type, a, b);
        case Op::And:
        case Op::Or:
        case Op::Xor: return bitwise(op, a, b);
        case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
        case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
        case Op::Eq: return truth(equal, apart);
        case Op::Ne: return truth(apart, equal);
        case Op::Lt: return truth(a.high < b.low, a.low >= b.high);
        case Op::Le: return truth(a.high <= b.low, a.low > b.high);
        case Op::InBounds: return truth(a.low >= 0 && a.high < b.low, a.high < 0 || a.low >= b.high);
        case Op::Popcount: return {0, bits_of(type)};
        case Op::Cast: return type == Type::Bool ? truth(a.low > 0 || a.high < 0, a.low == 0 && a.high == 0) : a;
        case Op::Bitcast: return a;
        default: return kUnbounded;
    }
}

Interval unwrapped(const Kernel& kernel, const Instruction& instruction, Type type, std::span<const Facts> operands) {
    const Op op = instruction.op;
    const Type from = kernel.type_of(instruction.operands[0]);
    if (is_float(from)) return kUnbounded;
    Interval a = interval_of(operands.front(), from);
    Interval b = interval_of(operands.back(), from);
    if ((instruction.flags & flag::kPlain) != 0 && (op == Op::Div || op == Op::Rem)) {
        a = {std::max<Wide>(a.low, 0), std::max<Wide>(a.high, 0)};
        b = {std::max<Wide>(b.low, 1), std::max<Wide>(b.high, 1)};
    }
    return arithmetic(op, type, a, b);
}

struct Alignment {
    uint64_t modulus = 1;
    uint64_t remainder = 0;

    /// The largest power of two known to divide the value.
    uint64_t factor() const { return remainder == 0 ? modulus : remainder & (0 - remainder); }
};

Alignment alignment_of(const Facts& facts) { return {facts.modulus, facts.remainder}; }

void set_alignment(Facts& facts, Type type, Alignment alignment) {
    const uint64_t most = bits_of(type) < 32 ? 1ULL << bits_of(type) : kLargestModulus;
    facts.modulus = type == Type::Bool ? 1 : std::min(alignment.modulus, most);
    facts.remainder = alignment.remainder & (facts.modulus - 1);
}

Alignment common(Alignment a, Alignment b) {
    const uint64_t disagreeing = (a.remainder ^ b.remainder) | a.modulus | b.modulus;
    return {disagreeing & (0 - disagreeing), a.remainder};
}

Alignment multiplied(Alignment a, Alignment b) {
    const Wide modulus = std::min({Wide{a.modulus} * b.factor(), Wide{b.modulus} * a.factor(), Wide{kLargestModulus}});
    return {static_cast<uint64_t>(modulus), a.remainder * b.remainder};
}

Alignment divided(Alignment a, uint64_t power_of_two) {
    return {std::max<uint64_t>(a.modulus / power_of_two, 1), a.remainder / power_of_two};
}

Alignment arithmetic_alignment(Op op, std::span<const Facts> operands) {
    const Alignment a = alignment_of(operands.front());
    const Alignment b = alignment_of(operands.back());
    const uint64_t both = std::min(a.modulus, b.modulus);
    const int64_t known = operands.back().low == operands.back().high ? operands.back().low : -1;
    const bool known_count = known >= 0 && known < 32;
    const bool known_power = known > 0 && std::has_single_bit(static_cast<uint64_t>(known));
    switch (op) {
        case Op::Neg: return {a.modulus, 0 - a.remainder};
        case Op::Not: return {a.modulus, ~a.remainder};
        case Op::Add: return {both, a.remainder + b.remainder};
        case Op::Sub: return {both, a.remainder - b.remainder};
        case Op::Mul: return multiplied(a, b);
        case Op::Div: return known_power ? divided(a, known) : Alignment{};
        case Op::Rem:
            return operands.back().low > 0 ? Alignment{std::min(a.modulus, b.factor()), a.remainder} : Alignment{};
        case Op::Shl: return known_count ? multiplied(a, {kLargestModulus, 1ULL << known}) : Alignment{a.factor(), 0};
        case Op::Shr: return known_count ? divided(a, 1ULL << known) : Alignment{};
        case Op::And: return {std::max({both, a.factor(), b.factor()}), a.remainder & b.remainder};
        case Op::Or: return {both, a.remainder | b.remainder};
        case Op::Xor: return {both, a.remainder ^ b.remainder};
        case Op::Min:
        case Op::Max: return common(a, b);
        case Op::Cast:
        case Op::Bitcast: return a;
        default: return {};
    }
}

Facts bounded(Type type, Interval interval, Alignment alignment = {}) {
    Facts facts = facts_of_type(type);
    restrict_range(facts, type, interval);
    set_alignment(facts, type, alignment);
    return facts;
}

Facts constant_facts(Scalar value) {
    return bounded(value.type, {wide_of(value), wide_of(value)}, {kLargestModulus, value.bits});
}

Facts leaf_facts(const Kernel& kernel, const Instruction& leaf, Type type) {
    switch (leaf.op) {
        case Op::Const: return constant_facts({type, leaf.immediate});
        case Op::Parameter: {
            const Parameter& parameter = kernel.parameters[leaf.immediate];
            const Interval range = is_signed(type) ? Interval{parameter.low, parameter.high} : kUnbounded;
            return bounded(type, range, {Alignment{kLargestModulus, parameter.multiple_of}.factor(), 0});
        }
        case Op::LocalId: return bounded(type, {0, Wide{kernel.group[leaf.immediate]} - 1});
        case Op::GroupId: return bounded(type, {0, Wide{kernel.grid_limit[leaf.immediate]} - 1});
        case Op::GridSize: return bounded(type, {1, kernel.grid_limit[leaf.immediate]});
        case Op::SubgroupLane: return bounded(type, {0, kLargestSubgroup - 1});
        case Op::SubgroupSize: return bounded(type, {1, kLargestSubgroup});
        default: return bounded(type, {0, kBeyondAnyType});
    }
}

Facts table_facts(const Buffer& table, const Facts& guard) {
    constexpr size_t kLongestScan = 4096;  // Each load scans anew.
    if (table.data.empty() || table.data.size() > kLongestScan) return facts_of_type(table.type);
    Facts facts = constant_facts({table.type, guard.low == 1 ? table.data[0] : 0});
    for (const uint64_t bits : table.data) facts = either_of(facts, constant_facts({table.type, bits}));
    return facts;
}

Facts arithmetic_facts(const Kernel& kernel, const Instruction& instruction, Type type,
                       std::span<const Facts> operands) {
    const Op op = instruction.op;
    const bool may_be_plain = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Cast;
    const bool never_wraps = type == Type::Index || (may_be_plain && (instruction.flags & flag::kPlain) != 0);
    const Interval exact = unwrapped(kernel, instruction, type, operands);
    return bounded(type, never_wraps || limits_of(type).contains(exact) ? exact : kUnbounded,
                   arithmetic_alignment(op, operands));
}

}  // namespace

Wide wide_of(Scalar integer) { return is_signed(integer.type) ? Wide{integer.as_int()} : Wide{integer.bits}; }

Interval limits_of(Type type) {
    if (type == Type::Bool) return {0, 1};
    const Wide count = Wide{1} << bits_of(type);
    return is_signed(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval interval_of(const Facts& facts, Type type) {
    return {facts.low, type == Type::U64 && facts.high == INT64_MAX ? Wide{UINT64_MAX} : Wide{facts.high}};
}

Facts facts_of_type(Type type) {
    if (is_float(type)) return {};
    const Interval limits = limits_of(type);
    return {.low = static_cast<int64_t>(limits.low),
            .high = static_cast<int64_t>(std::min<Wide>(limits.high, INT64_MAX))};
}

void restrict_range(Facts& facts, Type type, Interval interval) {
    const Interval before = interval_of(facts, type);
    const Wide low = std::max(before.low, interval.low);
    const Wide high = std::min(before.high, interval.high);
    if (low > high) return;
    // A `u64` with no upper bound must not look like a constant.
    facts.low = static_cast<int64_t>(std::min<Wide>(low, INT64_MAX - 1));
    facts.high = static_cast<int64_t>(std::min<Wide>(high, INT64_MAX));
}

Facts either_of(const Facts& a, const Facts& b) {
    const Alignment alignment = common(alignment_of(a), alignment_of(b));
    return {.low = std::min(a.low, b.low),
            .high = std::max(a.high, b.high),
            .modulus = alignment.modulus,
            .remainder = alignment.remainder & (alignment.modulus - 1)};
}

Facts result_facts(const Kernel& kernel, const Instruction& instruction, Type type, std::span<const Facts> operands) {
    if (is_float(type)) return {};
    switch (info_of(instruction.op).op_class) {
        case OpClass::Leaf: return leaf_facts(kernel, instruction, type);
        case OpClass::Scalar:
        case OpClass::Pure:
            if (instruction.op == Op::DotProduct || instruction.op == Op::MixedDotProduct) return facts_of_type(type);
            if (instruction.op == Op::Select) return either_of(operands[1], operands[2]);
            return arithmetic_facts(kernel, instruction, type, operands);
        case OpClass::Memory: {
            const Buffer& buffer = kernel.buffers[instruction.buffer()];
            return buffer.space == Space::Constant ? table_facts(buffer, operands[1]) : facts_of_type(type);
        }
        default: return facts_of_type(type);
    }
}

Facts counter_facts(const Facts& begin, const Facts& end, const Facts& step) {
    const Alignment alignment = {std::min(begin.modulus, alignment_of(step).factor()), begin.remainder};
    Wide last = Wide{end.high} - 1;
    last -= (last - alignment.remainder) & (alignment.modulus - 1);
    return bounded(Type::I32, {begin.low, std::max<Wide>(last, begin.low)}, alignment);
}

bool cannot_wrap(const Kernel& kernel, const Instruction& instruction, Type type, std::span<const Facts> operands) {
    return limits_of(type).contains(unwrapped(kernel, instruction, type, operands));
}

}  // namespace weft::ir
