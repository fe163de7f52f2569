// Constant bounds on expressions.
#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/index/algebra.h"
#include "compiler/index/real_range.h"
#include "compiler/index/upstream.h"

namespace weft::index {
namespace {

using graph::Node;

bool is_unknown(int64_t end) { return end == INT64_MIN || end == INT64_MAX; }

int64_t times(int64_t a, int64_t b) {
    if (a == 0 || b == 0) return 0;
    int64_t product = 0;
    if (!is_unknown(a) && !is_unknown(b) && !__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

int64_t plus(int64_t a, int64_t b, int64_t unknown) {
    int64_t sum = 0;
    return is_unknown(a) || is_unknown(b) || __builtin_add_overflow(a, b, &sum) ? unknown : sum;
}

Interval operator+(Interval a, Interval b) { return {plus(a.low, b.low, INT64_MIN), plus(a.high, b.high, INT64_MAX)}; }

Interval operator*(Interval a, Interval b) {
    const auto [low, high] =
        std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
    return {low, high};
}

Interval operator-(Interval a) { return a * Interval{-1, -1}; }
Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval quotient(Interval a, Interval b) {
    if (b.low < 0) return hull(hull(a, -a), {0, 0});
    const auto divide = [](int64_t end, int64_t divisor) {
        return is_unknown(end) ? end : floor_div(end, std::max<int64_t>(divisor, 1));
    };
    const Interval result = {std::min(divide(a.low, b.low), divide(a.low, b.high)),
                             std::max(divide(a.high, b.low), divide(a.high, b.high))};
    return b.low == 0 ? hull(result, {0, 0}) : result;
}

Interval remainder(Interval a, Interval b) {
    Interval result = hull({plus(b.low, 1, INT64_MIN), plus(b.high, -1, INT64_MAX)}, {0, 0});
    if (a.low >= 0) result.high = std::min(result.high, a.high);
    return result;
}

Interval bitwise(Op op, Interval a, Interval b) {
    if (op == Op::And && (a.low >= 0 || b.low >= 0)) {
        return {0, std::min(a.low >= 0 ? a.high : INT64_MAX, b.low >= 0 ? b.high : INT64_MAX)};
    }
    if (a.low < 0 || b.low < 0) return {};
    return {0, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(a.high, b.high)) + 1) - 1)};
}

Interval shifted(Op op, Interval a, Interval count, int bits) {
    if (count.low < 0 || count.high >= std::min(bits, 62)) return op == Op::Shr ? hull(a, {0, 0}) : Interval{};
    const Interval scale = {int64_t{1} << count.low, int64_t{1} << count.high};
    return op == Op::Shl ? a * scale : quotient(a, scale);
}

Interval of_binary(const Node& node, Interval a, Interval b) {
    switch (node.op) {
        case Op::Add: return a + b;
        case Op::Sub: return a + -b;
        case Op::Mul: return a * b;
        case Op::Div: return quotient(a, b);
        case Op::CeilDiv: return -quotient(-a, b);
        case Op::Rem: return remainder(a, b);
        case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
        case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
        case Op::And:
        case Op::Or:
        case Op::Xor: return bitwise(node.op, a, b);
        case Op::Shr:
            // The top bits of a 64-bit hash.
            if (node.type != Type::Index && b.low > 0 && b.high < 64 && (is_unknown(a.low) || is_unknown(a.high)))
                return hull({a.low >> b.low, node.type == Type::U64 ? a.high >> (b.low - 1) : a.high >> b.low}, {0, 0});
            [[fallthrough]];
        case Op::Shl: return shifted(node.op, a, b, bits_of(node.type));
        default: return {};
    }
}

Interval of_read(Algebra& algebra, const graph::Stage& stage) {
    if (stage.kind == graph::StageKind::Pure) return algebra.range(stage.value);
    if (stage.kind != graph::StageKind::Table || stage.data.empty()) return {};
    Interval range = {INT64_MAX, INT64_MIN};
    for (const uint64_t bits : stage.data)
        range = hull(range, {static_cast<int64_t>(bits), static_cast<int64_t>(bits)});
    return range;
}

/// Bounds a short sum term by term, which shows that eight bits, each shifted to its own place, make a byte.
std::optional<Interval> of_short_sum(Algebra& algebra, const Node& node) {
    constexpr int64_t kMostTerms = 32;
    const std::vector<graph::Range> ranges = node.ranges();
    const auto begin = algebra.sym(ranges[0].begin).number();
    const auto end = algebra.sym(ranges[0].end).number();
    if (!begin || !end || *end - *begin > kMostTerms || ranges.size() > 2) return std::nullopt;
    const Expr rest =
        ranges.size() == 1 ? node.operands[0] : algebra.exprs.reduce(node.reduction(), node.operands[0], {ranges[1]});
    Interval total = {0, 0};
    for (int64_t i = *begin; i < *end; ++i) {
        Substitution at = {{ranges[0].variable, algebra.number(i).expr}};
        total = total + algebra.range(algebra.substitute(rest, at));
    }
    return total;
}

Interval of_reduction(Algebra& algebra, const Node& node) {
    if (node.reduction() == graph::Reduction::Sum && algebra.range(node.operands[0]).within({INT16_MIN, UINT16_MAX})) {
        if (const auto total = of_short_sum(algebra, node)) return *total;
    }
    Interval count = {1, 1};
    for (const graph::Range& range : node.ranges()) {
        const Interval length = algebra.range(range.end) + -algebra.range(range.begin);
        count = count * Interval{std::max<int64_t>(length.low, 0), std::max<int64_t>(length.high, 0)};
    }
    if (node.reduction() >= graph::Reduction::ArgMin) {
        const Interval found = algebra.range(node.operands[1]);
        return count.low > 0 ? found : hull(found, {-1, -1});
    }
    if (node.reduction() == graph::Reduction::Sum) return algebra.range(node.operands[0]) * count;
    return node.reduction() != graph::Reduction::Product && count.low > 0 ? algebra.range(node.operands[0])
                                                                          : Interval{};
}

Interval of_float_cast(Algebra& algebra, const Node& node) {
    const RealRange real = real_range(algebra, node.operands[0]);
    const Type type = node.type == Type::U64 ? Type::I64 : node.type;
    const Interval range = {Scalar::of_float(type, real.low).as_int(), Scalar::of_float(type, real.high).as_int()};
    return real.may_be_nan ? hull(range, {0, 0}) : range;
}

/// Bounds a sum by trying each way in which its atoms can be replaced by their operands.
class Prover {
  public:
    explicit Prover(Algebra& algebra) : algebra_(algebra) {}

    int64_t upper_bound(const Linear& form) {
        Interval plain = {form.constant, form.constant};
        for (const Term& term : form.terms)
            plain = plain + algebra_.range(term.atom) * Interval{term.factor, term.factor};
        const Term* chosen = choose(form);
        if (chosen == nullptr || form.terms.size() < 2 || --budget_ < 0 || !is_modest(*chosen)) return plain.high;
        return std::min(plain.high, open(form, *chosen));
    }

  private:
    static constexpr int64_t kSmall = 1 << 20;

    /// Both cases of such an atom must be bounded; of the other kind, either will do.
    static bool needs_both(const Node& node, const Term& term) {
        return node.op == Op::Select || (node.op == Op::Max) == (term.factor > 0);
    }

    /// Opening the atoms that need both cases first lets each case pick its own partner among the others.
    const Term* choose(const Linear& form) const {
        const Term* chosen = nullptr;
        int best = 0;
        for (const Term& term : form.terms) {
            if (std::abs(term.factor) > kSmall * kSmall || std::abs(form.constant) > kSmall * kSmall) return nullptr;
            const Node& node = algebra_.exprs[term.atom];
            int rank = 0;
            if (node.op == Op::Min || node.op == Op::Max || node.op == Op::Select)
                rank = needs_both(node, term) ? 3 : 2;
            if (node.op == Op::Div && divisor_of(node) > 0 && divisor_of(node) < kSmall) rank = 1;
            if (rank > 0 && rank >= best && std::abs(term.factor) < kSmall) {
                best = rank;
                chosen = &term;
            }
        }
        return chosen;
    }

    /// Opening any other atom could overflow.
    bool is_modest(const Term& term) const {
        const ExprList& operands = algebra_.exprs[term.atom].operands;
        return std::all_of(operands.end() - 2, operands.end(), [&](Expr operand) {
            const Linear& form = algebra_.linear(operand);
            const auto is_small = [](const Term& inner) { return std::abs(inner.factor) <= kSmall * kSmall; };
            return std::abs(form.constant) <= kSmall * kSmall && std::ranges::all_of(form.terms, is_small);
        });
    }

    int64_t divisor_of(const Node& node) const { return Sym{&algebra_, node.operands[1]}.number().value_or(0); }

    int64_t open(const Linear& form, Term term) {
        const Node& node = algebra_.exprs[term.atom];
        Linear rest = form;
        rest.add({{term}}, -1);
        if (node.op == Op::Div) {
            const int64_t divisor = divisor_of(node);
            Linear scaled{.constant = term.factor < 0 ? -term.factor * (divisor - 1) : 0};
            scaled.add(rest, divisor);
            scaled.add(algebra_.linear(node.operands[0]), term.factor);
            const int64_t bound = upper_bound(scaled);
            return is_unknown(bound) ? bound : floor_div(bound, divisor);
        }
        const auto with = [&](Expr operand) {
            Linear replaced = rest;
            replaced.add(algebra_.linear(operand), term.factor);
            return upper_bound(replaced);
        };
        const int64_t first = with(node.operands[node.operands.size() - 2]);
        const int64_t second = with(node.operands.back());
        return needs_both(node, term) ? std::max(first, second) : std::min(first, second);
    }

    Algebra& algebra_;
    int budget_ = 200;
};

}  // namespace

Interval Interval::of(Type type) {
    return {Scalar::lowest(type).as_int(), type == Type::U64 ? INT64_MAX : Scalar::highest(type).as_int()};
}

void Algebra::assume(Expr leaf, Interval range) {
    assumed_[leaf] = range;
    if (ranges_.erase(leaf) == 0) return;
    ranges_ = {};
    upper_bounds_ = {};
}

Interval Algebra::range(Expr expr) {
    if (const auto found = ranges_.find(expr); found != ranges_.end()) return found->second;
    const Type type = exprs.type_of(expr);
    if (is_float(type)) return ranges_[expr] = {};
    const Interval computed = compute_range(expr);
    // A 64-bit value with an unknown end may have wrapped.
    const Op op = exprs[expr].op;
    const bool may_wrap = type != Type::Index && (op <= Op::Mul || op == Op::Shl || op == Op::Reduce);
    const bool wraps =
        !computed.within(Interval::of(type)) || (may_wrap && (is_unknown(computed.low) || is_unknown(computed.high)));
    return ranges_[expr] = wraps ? Interval::of(type) : computed;
}

Interval Algebra::compute_range(Expr expr) {
    if (const auto found = assumed_.find(expr); found != assumed_.end()) return found->second;
    const Node& node = exprs[expr];
    const ExprList& operands = node.operands;
    if (node.type == Type::Bool && node.op != Op::Const) return {0, 1};
    switch (node.op) {
        case Op::Const: return {static_cast<int64_t>(node.immediate), static_cast<int64_t>(node.immediate)};
        case Op::Dimension: return {0, INT32_MAX};
        case Op::Read:
            for (const Expr value : unknown_upstream(*this, expr, [&](Expr e) { return ranges_.contains(e); }))
                range(value);
            return of_read(*this, stages[node.stage()]);
        case Op::Reduce: return of_reduction(*this, node);
        case Op::Select:
        case Op::If: return hull(range(operands[1]), range(operands[2]));
        case Op::Neg: return -range(operands[0]);
        case Op::Abs: return {0, std::max(range(operands[0]).high, (-range(operands[0])).high)};
        case Op::Popcount: return {0, bits_of(node.type)};
        case Op::Cast: {
            const Type from = exprs.type_of(operands[0]);
            if (is_float(from)) return of_float_cast(*this, node);
            return from == Type::U64 && range(operands[0]).high == INT64_MAX ? Interval{} : range(operands[0]);
        }
        default: break;
    }
    if (!is_scalar(node.op) || operands.size() != 2) return {};
    const Interval result = of_binary(node, range(operands[0]), range(operands[1]));
    if (node.op == Op::Max && node.type == Type::Index && is_negation(*this, operands[0], operands[1]))
        return {std::max<int64_t>(result.low, 0), result.high};
    return result;
}

int64_t Algebra::upper_bound(Sym value) {
    if (const auto number = value.number()) return *number;
    if (const auto found = upper_bounds_.find(value.expr); found != upper_bounds_.end()) return found->second;
    return upper_bounds_[value.expr] = Prover(*this).upper_bound(value.linear());
}

}  // namespace weft::index
