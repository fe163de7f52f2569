#include "compiler/analysis/interior.h"

#include <algorithm>
#include "compiler/bounds/regions.h"

namespace weft {
namespace {

struct Limit {
    size_t axis = 0;
    bool is_low = true;
    Sym value;
};

class Finder {
  public:
    Finder(Pipeline& pipeline, StageId id, const std::vector<bool>& may_shrink)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          stage_(pipeline.stage(id)),
          may_shrink_(may_shrink),
          box_(pipeline.region(id).box) {
        for (size_t sample = 0; sample < samples_.size(); ++sample) {
            for (const Expr variable : stage_.variables) {
                const size_t axis = axis_of(stage_, variable);
                const int64_t low = pipeline.estimate(box_[axis].low);
                const int64_t eighths = may_shrink[axis] ? 3 + 2 * static_cast<int64_t>(sample) : 4;
                samples_[sample][variable] =
                    pipeline.number(low + (pipeline.estimate(box_[axis].high) - low) * eighths / 8).expr;
            }
        }
    }

    Interior run(Expr value) {
        index::Substitution memo;
        const Expr simplified = rewrite(value, memo);
        return {simplified, box_};
    }

  private:
    Expr rewrite(Expr expr, index::Substitution& memo) {
        if (const auto found = memo.find(expr); found != memo.end()) return found->second;
        const graph::Node& node = pipeline_[expr];
        ExprList operands = node.operands;
        if (node.op == Op::Reduce) {
            const std::vector<graph::Range> ranges = node.ranges();
            ranges_.insert(ranges_.end(), ranges.begin(), ranges.end());
            index::Substitution inner;
            operands[0] = rewrite(operands[0], inner);
            ranges_.resize(ranges_.size() - ranges.size());
        } else {
            for (Expr& operand : operands) operand = rewrite(operand, memo);
        }
        return memo[expr] = decide(operands == node.operands ? expr : algebra_.rebuild(node, operands));
    }

    /// Picks the outcome that an operation has in the middle, where limits on the variables can make it certain.
    Expr decide(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (!is_scalar(node.op) || node.operands.size() != 2 || pipeline_[node.operands[0]].type != Type::Index ||
            !algebra_.is_exact(expr))
            return expr;
        const Sym a = pipeline_.sym(node.operands[0]);
        const Sym b = pipeline_.sym(node.operands[1]);
        switch (node.op) {
            case Op::Min: return assume({b - a}) ? a.expr : assume({a - b}) ? b.expr : expr;
            case Op::Max: return assume({a - b}) ? a.expr : assume({b - a}) ? b.expr : expr;
            case Op::Le:
                return assume({b - a}) ? algebra_.boolean(true) : assume({a - b - 1}) ? algebra_.boolean(false) : expr;
            case Op::Lt:
                return assume({b - a - 1}) ? algebra_.boolean(true) : assume({a - b}) ? algebra_.boolean(false) : expr;
            case Op::Eq:
            case Op::Ne: return assume({a - b - 1}) || assume({b - a - 1}) ? algebra_.boolean(node.op == Op::Ne) : expr;
            case Op::Div:
            case Op::Rem: {
                const auto quotient = middle_quotient(a, b);
                return !quotient ? expr : (node.op == Op::Rem ? a - b * *quotient : pipeline_.number(*quotient)).expr;
            }
            default: return expr;
        }
    }

    /// Where the divisor is about the size of the image, as in a periodic border. The normal form may have moved a
    /// multiple of it into the dividend.
    std::optional<int64_t> middle_quotient(Sym dividend, Sym divisor) {
        const int64_t size = algebra_.variables_of(divisor.expr).empty() ? pipeline_.estimate(divisor) : 0;
        if (size <= 0) return std::nullopt;
        Box of_variables;
        for (const Expr variable : stage_.variables) of_variables.push_back(box_[axis_of(stage_, variable)]);
        const auto [low, high] = index::Spans(algebra_, stage_.variables, of_variables).over(dividend.expr, ranges_);
        if (!low || !high || pipeline_.estimate(*high - *low) > size + size / 4) return std::nullopt;
        const int64_t quotient = index::floor_div(pipeline_.estimate(*low + *high), 2 * size);
        if (std::abs(quotient) > 2) return std::nullopt;
        const Sym rest = dividend - divisor * quotient;
        return assume({rest, divisor - 1 - rest}) ? std::optional(quotient) : std::nullopt;
    }

    /// Narrows the interior so that each of `conditions` is at least 0, if that leaves its middle in.
    bool assume(const Syms& conditions) {
        std::vector<Limit> limits;
        for (const Sym condition : conditions) {
            const auto least = index::Spans(algebra_).over(condition.expr, ranges_).low;
            if (!least) return false;
            if (conditions.size() > 1 && proves_at_most(pipeline_.number(0), *least)) continue;
            const auto limit = solve(*least);
            const auto holds = [&](index::Substitution& sample) {
                return pipeline_.estimate(pipeline_.sym(algebra_.substitute(least->expr, sample))) >= 0;
            };
            if (!limit || !std::all_of(samples_.begin(), samples_.end(), holds)) return false;
            limits.push_back(*limit);
        }
        for (const Limit& limit : limits) {
            Bounds& bounds = box_[limit.axis];
            bounds = limit.is_low ? Bounds{max(bounds.low, limit.value), bounds.high}
                                  : Bounds{bounds.low, min(bounds.high, limit.value)};
        }
        return true;
    }

    std::optional<Limit> solve(Sym condition) {
        for (size_t axis = stage_.rank; axis-- > 0;) {
            const Expr variable = places_of(stage_)[axis];
            if (may_shrink_[axis] && algebra_.depends_on(condition.expr, variable))
                return solve_for(condition, axis, variable);
        }
        return std::nullopt;
    }

    std::optional<Limit> solve_for(Sym condition, size_t axis, Expr variable) {
        std::optional<index::Term> moving;
        for (const index::Term& term : std::vector(condition.linear().terms)) {
            if (!algebra_.depends_on(term.atom, variable)) continue;
            if (moving) return std::nullopt;
            moving = term;
        }
        if (!moving) return std::nullopt;
        const Sym rest = condition - Sym{&algebra_, moving->atom} * moving->factor;
        const bool is_low = moving->factor > 0;
        const Sym limit = is_low ? -(rest / moving->factor) : rest / -moving->factor;
        if (moving->atom == variable) return Limit{axis, is_low, limit};

        const graph::Node& node = pipeline_[moving->atom];
        const int64_t divisor = node.op == Op::Div ? pipeline_.sym(node.operands[1]).number().value_or(0) : 0;
        if (divisor <= 0) return std::nullopt;
        const Sym dividend = pipeline_.sym(node.operands[0]);
        return solve_for(is_low ? dividend - limit * divisor : limit * divisor + (divisor - 1) - dividend, axis,
                         variable);
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Stage& stage_;
    const std::vector<bool>& may_shrink_;
    Box box_;
    std::array<index::Substitution, 2> samples_;
    std::vector<graph::Range> ranges_;
};

Expr unclamped(Pipeline& pipeline, Expr subscript, const Syms& facts) {
    const graph::Node& node = pipeline[subscript];
    if (node.op != Op::Min && node.op != Op::Max) return subscript;
    const Sym a = pipeline.sym(unclamped(pipeline, node.operands[0], facts));
    const Sym b = pipeline.sym(unclamped(pipeline, node.operands[1], facts));
    const Sym margin = node.op == Op::Min ? b - a : a - b;
    if (std::ranges::count(facts, margin) > 0) return a.expr;
    return std::ranges::count(facts, -margin) > 0 ? b.expr : pipeline.algebra.op(node.op, {a.expr, b.expr});
}

}  // namespace

graph::Node without_idle_clamps(Pipeline& pipeline, graph::Node read, Expr guard) {
    const Syms facts = facts_of(pipeline, guard);
    for (Expr& subscript : read.operands) subscript = unclamped(pipeline, subscript, facts);
    return read;
}

Interior find_interior(Pipeline& pipeline, StageId id, Expr value, const std::vector<bool>& may_shrink) {
    return Finder(pipeline, id, may_shrink).run(value);
}

}  // namespace weft
