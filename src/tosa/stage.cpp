#include "tosa/stage.h"

#include <fmt/core.h>

#include <algorithm>

#include "tosa/window.h"

namespace weft::tosa {
namespace {

class Lowering {
  public:
    explicit Lowering(const Space& space)
        : space_(space), pipeline_(space.pipeline), constants_(space.constants), arithmetic_(space.arithmetic) {}

    Value lower(Expr expr) {
        if (const auto found = values_.find(expr); found != values_.end()) return found->second;
        if (const auto found = refusals_.find(expr); found != refusals_.end()) throw Refusal(found->second);
        try {
            const Type type = pipeline_[expr].type;
            require(!is_float(type), "it computes in floats");
            return values_[expr] = arithmetic_.wrap(unwrapped(expr), Interval::of(type));
        } catch (const Refusal& refusal) {
            refusals_[expr] = refusal;
            throw;
        }
    }

  private:
    static std::optional<Value> attempt(FunctionRef<Value()> way, std::string* reason = nullptr) {
        try {
            return way();
        } catch (const Refusal& refusal) {
            if (reason != nullptr) *reason = refusal.reason;
            return std::nullopt;
        }
    }

    bool is_data(Expr expr) { return constants_.depends_on_data(expr); }

    Value unwrapped(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (!is_data(expr)) return tabulated(expr);
        if (const std::optional<Access> access = space_.as_access(expr)) return read(expr, *access);
        if (node.op == Op::Reduce) return reduced(expr);
        if (const std::optional<Value> value = attempt([&] { return looked_up(expr); })) return *value;
        if (node.op == Op::Add || node.op == Op::Sub) {
            if (const std::optional<Value> value = attempt([&] { return lower_filter(space_, expr); })) return *value;
        }
        require(node.op != Op::Read,
                "it reads at a place that depends on data, and not just in a table of up to 256 items");
        require(is_scalar(node.op), "it has a guarded read, or calls a fn that loops");
        std::vector<Value> operands;
        for (const Expr operand : node.operands) operands.push_back(lower(operand));
        return apply(node, operands);
    }

    /// Of an expression of indices and constants.
    Value tabulated(Expr expr) {
        constexpr int64_t kMostElements = 1 << 16;
        Shape shape(std::max<size_t>(space_.variables.size(), 1), 1);
        std::vector<graph::Range> ranges;
        for (const size_t axis : space_.axes_of(expr)) {
            const Sym first = pipeline_.number(space_.area.first[axis]);
            shape[axis] = space_.area.shape[axis];
            ranges.push_back({space_.variables[axis], first.expr, (first + shape[axis]).expr});
        }
        require(count_of(shape) <= kMostElements, "it computes from its indices at too many places for a table");
        Numbers values;
        constants_.for_each_point(ranges, {}, [&](const Bindings& point) { values.push_back(number(expr, point)); });
        const Interval range = {std::ranges::min(values), std::ranges::max(values)};
        if (range.low == range.high) return Value::of(range.low);
        require(range.within(range_of(Element::I32)), "a constant in it needs more than 32 bits");
        return Value::of(arithmetic_.graph.constant(Element::I32, shape, std::move(values)), range);
    }

    int64_t number(Expr expr, const Bindings& bindings) {
        const Scalar value = constants_.evaluate(expr, bindings);
        require(value.type != Type::U64 || value.as_int() >= 0, "a constant in it needs more than 32 bits");
        return value.as_int();
    }

    Value read(Expr expr, const Access& access) {
        const Array& source = space_.array_of(pipeline_[access.read].stage());
        // So a stage and those that follow it element by element are one expression.
        if (!access.outside && pipeline_[expr].operands == space_.variables && source.area == space_.area)
            return source.value;
        for (const Expr condition : access.guard) {
            if (!space_.axis_of(condition) && number(condition, {}) == 0) return Value::of(access.outside.value_or(0));
        }
        if (const std::optional<Value> strided = attempt([&] { return lower_filter(space_, expr); })) return *strided;
        const Axes axes = space_.axes_of(access);
        std::vector<Line> lines;
        while (lines.size() < axes.size()) lines.push_back(space_.line_of(access, lines.size(), {}));
        Value value = space_.gather(access, lines);
        value.tensor = space_.align(value.tensor.value(), axes);
        return value;
    }

    Value reduced(Expr expr) {
        constexpr size_t kMostTerms = 32;
        const graph::Node& node = pipeline_[expr];
        require(node.reduction() < graph::Reduction::ArgMin, "it searches for a place");
        const auto way = node.reduction() == graph::Reduction::Sum ? lower_filter : lower_pool;
        std::string reason;
        if (const std::optional<Value> value = attempt([&] { return way(space_, expr); }, &reason)) return *value;
        std::vector<Value> terms;
        constants_.for_each_point(node.ranges(), {}, [&](const Bindings& point) {
            require(terms.size() < kMostTerms, reason);
            index::Substitution numbers;
            for (const auto& [variable, value] : point) numbers[variable] = pipeline_.entry.exprs.constant(value);
            terms.push_back(lower(pipeline_.algebra.substitute(node.operands[0], numbers)));
        });
        require(!terms.empty(), "it has a reduction of no terms");
        const graph::Node combiner = {graph::combiner_of(node.reduction(), node.type), node.type};
        for (size_t i = 1; i < terms.size(); ++i) terms[0] = apply(combiner, {terms[0], terms[i]});
        return terms[0];
    }

    /// The expressions through which all of its data passes, itself first.
    const ExprList& bottlenecks_of(Expr expr) {
        if (const auto found = bottlenecks_.find(expr); found != bottlenecks_.end()) return found->second;
        const graph::Node& node = pipeline_[expr];
        const bool is_source = node.op == Op::Reduce || space_.as_access(expr) ||
                               (node.op == Op::Read && constants_.is_data(node.stage()));
        std::optional<ExprList> common;
        for (const Expr operand : is_source ? ExprList() : node.operands) {
            if (!is_data(operand)) continue;
            const ExprList own = bottlenecks_of(operand);
            if (!common) common = own;
            std::erase_if(*common, [&](Expr other) { return std::ranges::count(own, other) == 0; });
        }
        ExprList all = common.value_or(ExprList());
        all.insert(all.begin(), expr);
        return bottlenecks_[expr] = all;
    }

    /// Whether it only adds, multiplies or divides by a number, clamps, or casts.
    bool is_rescaling_step(Expr expr) {
        constexpr Op kSteps[] = {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Shl, Op::Shr, Op::Min, Op::Max, Op::Cast};
        const graph::Node& node = pipeline_[expr];
        return is_integer(node.type) && std::ranges::count(kSteps, node.op) != 0 &&
               is_integer(pipeline_[node.operands[0]].type) && (node.op == Op::Cast || !is_data(node.operands[1]));
    }

    /// Any function of a value that has at most 256 states is a table.
    Value looked_up(Expr expr) {
        const ExprList chain = bottlenecks_of(expr);
        for (size_t i = chain.size(); i-- > 1;) {
            const std::optional<Value> byte = attempt([&] { return lower(chain[i]); });
            if (!byte || !byte->tensor || !spans_at_most(byte->range, 256)) continue;
            const auto is_free = [&](Expr step) { return is_rescaling_step(step); };
            require(!std::all_of(chain.begin(), chain.begin() + static_cast<ptrdiff_t>(i), is_free),
                    "it needs no table");
            Numbers results;
            for (int64_t state = byte->range.low; state <= byte->range.high; ++state)
                results.push_back(number(expr, {{chain[i], Scalar::of_int(pipeline_[chain[i]].type, state)}}));
            return arithmetic_.look_up(*byte, results);
        }
        throw Refusal{"it is no function of one byte"};
    }

    static int64_t positive(const Value& value) {
        require(!value.tensor && value.range.low > 0, "it divides by something that is not a positive constant");
        return value.range.low;
    }

    static int64_t power_of(const Value& count, Type type) {
        require(!count.tensor && count.range.low >= 0 && count.range.low < std::min(bits_of(type), 62),
                "it shifts by something that is not a small constant");
        return int64_t{1} << count.range.low;
    }

    Value differs(const Value& a, const Value& b) {
        return Arithmetic::clamp(magnitude(arithmetic_.subtract(a, b)), {0, 1});
    }
    Value negation(const Value& truth) { return arithmetic_.subtract(Value::of(1), truth); }

    Value magnitude(const Value& a) {
        if (a.range.low >= 0) return a;
        return Arithmetic::clamp(arithmetic_.extremum(Opcode::Maximum, a, arithmetic_.multiply(a, Value::of(-1))),
                                 {.low = 0});
    }

    Value chosen(const Value& condition, const Value& then, const Value& otherwise) {
        const Value value =
            arithmetic_.add(otherwise, arithmetic_.multiply(condition, arithmetic_.subtract(then, otherwise)));
        return Arithmetic::clamp(
            value, {std::min(then.range.low, otherwise.range.low), std::max(then.range.high, otherwise.range.high)});
    }

    Value apply(const graph::Node& node, const std::vector<Value>& operands) {
        const Value& a = operands[0];
        const Value& b = operands.back();
        const bool is_logic = node.type == Type::Bool;
        switch (node.op) {
            case Op::Cast: return is_logic ? differs(a, Value::of(0)) : a;
            case Op::Neg: return arithmetic_.multiply(a, Value::of(-1));
            case Op::Not:
                return is_logic ? negation(a)
                                : arithmetic_.subtract(
                                      Value::of(is_signed(node.type) ? -1 : Interval::of(node.type).high), a);
            case Op::Abs: return magnitude(a);
            case Op::Add: return arithmetic_.add(a, b);
            case Op::Sub: return arithmetic_.subtract(a, b);
            case Op::Mul: return arithmetic_.multiply(a, b);
            case Op::Div: return Arithmetic::divide(a, positive(b));
            case Op::CeilDiv: return Arithmetic::divide(arithmetic_.add(a, Value::of(positive(b) - 1)), positive(b));
            case Op::Rem: return arithmetic_.remainder(a, positive(b));
            case Op::Shl: return arithmetic_.multiply(a, Value::of(power_of(b, node.type)));
            case Op::Shr: return Arithmetic::divide(a, power_of(b, node.type));
            case Op::Min: return arithmetic_.extremum(Opcode::Minimum, a, b);
            case Op::Max: return arithmetic_.extremum(Opcode::Maximum, a, b);
            case Op::Lt: return Arithmetic::clamp(arithmetic_.subtract(b, a), {0, 1});
            case Op::Le: return Arithmetic::clamp(arithmetic_.add(arithmetic_.subtract(b, a), Value::of(1)), {0, 1});
            case Op::Eq: return negation(differs(a, b));
            case Op::Ne: return differs(a, b);
            case Op::Select: return chosen(a, operands[1], b);
            default: break;
        }
        if (is_logic && node.op == Op::Xor) return differs(a, b);
        if (is_logic && (node.op == Op::And || node.op == Op::Or))
            return arithmetic_.extremum(node.op == Op::And ? Opcode::Minimum : Opcode::Maximum, a, b);
        const bool is_mask = node.op == Op::And && !b.tensor && b.range.low >= 0 && b.range.low < INT32_MAX &&
                             (b.range.low & (b.range.low + 1)) == 0;
        require(is_mask, fmt::format("the NPU lacks its '{}'", info_of(node.op).name));
        return arithmetic_.remainder(a, b.range.low + 1);
    }

    const Space& space_;
    Pipeline& pipeline_;
    Constants& constants_;
    Arithmetic& arithmetic_;
    std::map<Expr, Value> values_;
    std::map<Expr, Refusal> refusals_;
    std::map<Expr, ExprList> bottlenecks_;
};

}  // namespace

Value lower_expression(const Space& space, Expr expr) { return Lowering(space).lower(expr); }

}  // namespace weft::tosa
