#include "compiler/graph/expr.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <unordered_map>

#include "compiler/scalar/identities.h"

namespace weft::graph {
namespace {

/// A product that is to be fused keeps all its digits.
bool is_exact_fold(const Node& node, const std::vector<Scalar>& values) {
    if (!node.is_fusible()) return is_same_everywhere(node.op, node.type, values);
    const Scalar product = evaluate(Op::Mul, node.type, values);
    const Scalar error[] = {values[0], values[1], evaluate(Op::Neg, node.type, {&product, 1})};
    return evaluate(Op::Fma, node.type, error).as_float() == 0;
}

std::optional<Expr> fold(Exprs& exprs, const Node& node, bool only_exactly) {
    const ExprList& operands = node.operands;
    if ((node.op == Op::Cast || node.op == Op::Bitcast) && exprs.type_of(operands[0]) == node.type) return operands[0];

    const bool same = operands.size() > 1 && operands.back() == operands[operands.size() - 2];
    if (!same && std::ranges::none_of(operands, [&](Expr operand) { return exprs[operand].op == Op::Const; }))
        return std::nullopt;
    std::vector<std::optional<Scalar>> known;
    std::vector<Scalar> values;
    for (const Expr operand : operands) {
        known.push_back(exprs.constant_of(operand));
        if (const auto& value = known.back()) values.push_back(*value);
    }
    if (values.size() == operands.size() && (!only_exactly || is_exact_fold(node, values)))
        return exprs.constant(evaluate(node.op, node.type, values));
    const auto survivor = surviving_operand(node.op, known, same);
    if (!survivor) return std::nullopt;
    const Expr kept = operands[*survivor];
    const bool drops_read =
        std::any_of(operands.begin(), operands.end(), [&](Expr other) { return other != kept && exprs.reads(other); });
    return drops_read ? std::nullopt : std::optional(exprs.unfused(kept));
}

uint64_t hash_of(const Node& node) {
    constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
    uint64_t hash = (node.immediate * kOdd) ^ (static_cast<uint64_t>(node.op) << 8U | static_cast<uint64_t>(node.type));
    for (const Expr operand : node.operands) hash = std::rotl(hash * kOdd, 29) + operand;
    return hash;
}

}  // namespace

std::vector<Range> Node::ranges() const {
    std::vector<Range> ranges;
    for (size_t i = 1; i < operands.size(); i += 3) ranges.push_back({operands[i], operands[i + 1], operands[i + 2]});
    return ranges;
}

struct Exprs::State {
    std::deque<Node> nodes;
    std::vector<bool> reads;
    std::vector<std::string> variable_names;
    bool folds_only_exactly = false;
    std::unordered_multimap<uint64_t, Expr> ids;  ///< By `hash_of`.
};

Exprs::Exprs() : state_(std::make_unique<State>()) {}
Exprs::Exprs(const Exprs& other) : state_(std::make_unique<State>(*other.state_)) {}
Exprs::Exprs(Exprs&& other) noexcept = default;
Exprs::~Exprs() = default;

Exprs& Exprs::operator=(Exprs other) noexcept {
    state_ = std::move(other.state_);
    return *this;
}

const Node& Exprs::operator[](Expr expr) const { return state_->nodes[expr]; }
size_t Exprs::size() const { return state_->nodes.size(); }
bool Exprs::reads(Expr expr) const { return state_->reads[expr]; }
const std::string& Exprs::name_of(Expr variable) const { return state_->variable_names[(*this)[variable].immediate]; }

std::optional<Scalar> Exprs::constant_of(Expr expr) const {
    const Node& node = (*this)[expr];
    return node.op == Op::Const ? std::optional(Scalar{node.type, node.immediate}) : std::nullopt;
}

void Exprs::fold_only_exactly() { state_->folds_only_exactly = true; }

Expr Exprs::unfused(Expr expr) {
    const Node& node = (*this)[expr];
    return node.is_fusible() ? op(Op::Mul, node.operands, node.location) : expr;
}

Expr Exprs::make(Node node) {
    if (is_scalar(node.op)) {
        if (const auto folded = fold(*this, node, state_->folds_only_exactly)) return *folded;
    }
    const uint64_t hash = hash_of(node);
    for (auto [found, end] = state_->ids.equal_range(hash); found != end; ++found) {
        const Node& known = (*this)[found->second];
        if (known.op == node.op && known.type == node.type && known.immediate == node.immediate &&
            known.operands == node.operands)
            return found->second;
    }
    const auto id = static_cast<Expr>(size());
    state_->ids.emplace(hash, id);
    state_->reads.push_back(node.op == Op::Read ||
                            std::ranges::any_of(node.operands, [&](Expr operand) { return reads(operand); }));
    state_->nodes.push_back(std::move(node));
    return id;
}

Expr Exprs::variable(std::string name, Type type) {
    state_->variable_names.push_back(std::move(name));
    return make({Op::Variable, type, state_->variable_names.size() - 1});
}

Expr Exprs::op(Op op, ExprList operands, Location location) {
    const Type type = yields_bool(op) ? Type::Bool : type_of(operands.back());
    return make({op, type, 0, std::move(operands), location});
}

Expr Exprs::reduce(Reduction reduction, Expr term, const std::vector<Range>& ranges, Location location) {
    ExprList operands = {term};
    for (const Range& range : ranges) operands.insert(operands.end(), {range.variable, range.begin, range.end});
    const Type type = reduction >= Reduction::ArgMin ? Type::I32 : type_of(term);
    return make({Op::Reduce, type, static_cast<uint64_t>(reduction), std::move(operands), location});
}

Scalar identity_of(Reduction reduction, Type term) {
    switch (reduction) {
        case Reduction::Sum: return Scalar::of_int(term, 0);
        case Reduction::Product: return Scalar::of_int(term, 1);
        case Reduction::Min:
        case Reduction::ArgMin: return Scalar::highest(term);
        default: return Scalar::lowest(term);
    }
}

Op combiner_of(Reduction reduction, Type term) {
    switch (reduction) {
        case Reduction::Sum: return Op::Add;
        case Reduction::Product: return Op::Mul;
        case Reduction::Min: return term == Type::Bool ? Op::And : Op::Min;
        default: return term == Type::Bool ? Op::Or : Op::Max;
    }
}

}  // namespace weft::graph
