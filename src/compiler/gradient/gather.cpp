#include "compiler/gradient/gather.h"

#include <algorithm>

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/nest.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/stepping.h"

namespace weft::gradient {
namespace {

using graph::Range;

class Gatherer {
  public:
    Gatherer(Pipeline& pipeline, const Contribution& contribution, Syms known, ExprList twins)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          contribution_(contribution),
          known_(std::move(known)),
          twins_(std::move(twins)),
          open_(contribution.domain) {}

    Expr run(const Syms& at) {
        std::vector<size_t> axes(at.size());
        for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = axis;
        const auto subscript_on = [&](size_t axis) {
            return with_solved(as_index(pipeline_, contribution_.subscripts[axis]));
        };
        while (std::erase_if(axes, [&](size_t axis) { return solve(subscript_on(axis), at[axis]); }) > 0) {
        }
        bound_variables();
        for (const size_t axis : axes) {
            const Sym place = as_index(pipeline_, algebra_.substitute(contribution_.subscripts[axis], inside_));
            require_equal(place, at[axis]);
        }
        add_mask(algebra_.substitute(contribution_.adjoint.taken, inside_));
        return total(algebra_.substitute(contribution_.adjoint.value, inside_));
    }

    /// The likely number of terms, over all of a box. What does not move with an axis is summed once.
    double estimate_terms(const Syms& at, const Box& box) {
        double terms = count_points(summed_);
        for (size_t axis = 0; axis < at.size(); ++axis)
            terms *= algebra_.depends_on(sum_, at[axis].expr) ? pipeline_.estimate_points({box[axis]}) : 1;
        return terms;
    }

    double count_points(const Ranges& ranges) {
        double points = 1;
        for (const Range& range : ranges) points *= static_cast<double>(std::max<int64_t>(likely_length(range), 1));
        return points;
    }

  private:
    Sym length_of(const Range& range) { return pipeline_.sym(range.end) - pipeline_.sym(range.begin); }
    int64_t likely_length(const Range& range) {
        return estimate_midway(pipeline_, length_of(range), contribution_.domain);
    }
    Sym with_solved(Sym value) const { return algebra_.substitute(value, solved_); }

    bool uses_any(Expr expr, const Ranges& ranges) const {
        return std::ranges::any_of(ranges,
                                   [&](const Range& range) { return algebra_.depends_on(expr, range.variable); });
    }
    bool is_exact(const Range& range) const { return algebra_.is_exact(range.begin) && algebra_.is_exact(range.end); }
    bool is_fixed(const Range& range) const {
        return is_exact(range) && !uses_any(range.begin, contribution_.domain) &&
               !uses_any(range.end, contribution_.domain);
    }

    Sym new_range(const char* name, Sym count) {
        const Sym variable =
            algebra_.variable(name, {0, std::clamp<int64_t>(algebra_.range(count.expr).high, 1, INT32_MAX) - 1});
        if (count.number() == 1) return pipeline_.number(0);
        added_.push_back({variable.expr, pipeline_.number(0).expr, count.expr});
        return variable;
    }

    void fix(Expr variable, Sym value) {
        for (auto& [other, known] : solved_)
            known = algebra_.substitute(pipeline_.sym(known), {{variable, value.expr}}).expr;
        solved_[variable] = value.expr;
        std::erase_if(open_, [&](const Range& range) { return range.variable == variable; });
    }

    /// Fixes the longest variable of a subscript so that it equals `target`, if it can.
    bool solve(Sym subscript, Sym target) {
        std::optional<Range> longest;
        for (const Range& range : open_) {
            if (algebra_.depends_on(subscript.expr, range.variable) &&
                (!longest || likely_length(range) > likely_length(*longest)))
                longest = range;
        }
        if (!longest || !is_exact(*longest)) return false;
        std::vector<index::Term> terms = subscript.linear().terms;
        std::erase_if(terms,
                      [&](const index::Term& term) { return !algebra_.depends_on(term.atom, longest->variable); });
        if (terms.size() != 1) return false;
        const auto [atom, factor] = terms[0];
        const Sym scaled = target - (subscript - pipeline_.sym(atom) * factor);
        if (atom == longest->variable) {
            std::abs(factor) == 1 ? fix(atom, scaled * factor) : solve_stride(atom, factor, scaled);
            return true;
        }
        const graph::Node node = pipeline_[atom];
        if (node.op == Op::Rem && factor == 1) return solve_rotation(node, *longest, scaled);
        const auto divisor = node.op == Op::Div ? pipeline_.sym(node.operands[1]).number() : std::nullopt;
        if (divisor.value_or(0) < 1 || std::abs(factor) != 1) return false;
        const size_t count = added_.size();
        if (solve(pipeline_.sym(node.operands[0]),
                  scaled * factor * *divisor + new_range("phase", pipeline_.number(*divisor))))
            return true;
        added_.resize(count);
        return false;
    }

    /// For `(variable + offset) % length == target`, which has one solution in a range of that length.
    bool solve_rotation(const graph::Node& remainder, const Range& range, Sym target) {
        const Sym length = pipeline_.sym(remainder.operands[1]);
        const Sym offset = pipeline_.sym(remainder.operands[0]) - pipeline_.sym(range.variable);
        if (!is_fixed(range) || length_of(range) != length || algebra_.depends_on(offset.expr, range.variable) ||
            !transforms::follows_from(known_, target) || !transforms::follows_from(known_, length - 1 - target))
            return false;
        fix(range.variable, pipeline_.sym(range.begin) + (target - offset - pipeline_.sym(range.begin)) % length);
        rotated_.insert(range.variable);
        return true;
    }

    /// For `factor * variable == scaled`. Of a window in `scaled`, only every `factor`th tap can meet that.
    void solve_stride(Expr variable, int64_t factor, Sym scaled) {
        const auto is_window = [&](const Range& range) {
            return is_fixed(range) &&
                   !algebra_.depends_on((scaled + pipeline_.sym(range.variable)).expr, range.variable);
        };
        const auto found = std::ranges::find_if(open_, is_window);
        if (found == open_.end() || factor < 0) {
            multiples_.emplace_back(scaled, std::abs(factor));
            return fix(variable, (factor < 0 ? -scaled : scaled) / std::abs(factor));
        }
        const Range window = *found;
        const Sym first = scaled + pipeline_.sym(window.variable) - pipeline_.sym(window.begin);
        const Sym tap = new_range("tap", ceil_div(length_of(window), factor));
        fix(window.variable, pipeline_.sym(window.begin) + first % factor + tap * factor);
        fix(variable, first / factor - tap);
    }

    void add_mask(Expr holds) {
        const graph::Node node = pipeline_[holds];
        if (node.op != Op::And) return masks_.push_back(holds);
        for (const Expr part : node.operands) add_mask(part);
    }

    void require_equal(Sym a, Sym b) {
        if (!transforms::follows_from(known_, a - b) || !transforms::follows_from(known_, b - a))
            add_mask(algebra_.op(Op::Eq, {a.expr, b.expr}));
    }

    /// Narrows a summed range so that a margin holds, if that is one of its ends.
    bool narrows(Sym margin) {
        for (auto range = summed_.rbegin(); range != summed_.rend(); ++range) {
            if (!algebra_.depends_on(margin.expr, range->variable)) continue;
            const int64_t sign = margin.linear().factor_of(range->variable);
            const Sym rest = margin - pipeline_.sym(range->variable) * sign;
            if (std::abs(sign) != 1 || uses_any(rest.expr, open_) ||
                length_of(*range).number().value_or(INT64_MAX) <= kShortRange)
                return false;
            (sign > 0 ? range->begin : range->end) =
                (sign > 0 ? max(pipeline_.sym(range->begin), -rest) : min(pipeline_.sym(range->end), rest + 1)).expr;
            return true;
        }
        return false;
    }

    /// Returns a value held to a range, and masks the terms for which it lies outside.
    Sym hold(Sym value, Sym begin, Sym end, bool needs_mask) {
        // Bounds inference sees less than the proof here does, so only the plainest subscripts go without their clamps.
        bool is_simple = algebra_.variables_of(value.expr).size() <= 1;
        for_each_node(pipeline_, {value.expr},
                      [&](Expr part) { is_simple = is_simple && pipeline_[part].op != Op::Turn; });
        Sym held = value;
        for (const bool is_low : {true, false}) {
            const Sym margin = is_low ? value - begin : end - 1 - value;
            const bool holds = transforms::follows_from(known_, margin);
            if (holds && is_simple) continue;
            // A recurrence must not seem to read the steps that it has yet to take.
            const bool is_met = holds || (!twins_.empty() && narrows(margin));
            if (needs_mask && !is_met) add_mask(is_low ? at_most(begin, value) : at_most(value + 1, end));
            held = is_low ? max(held, begin) : min(held, end - 1);
        }
        return held;
    }

    /// Fills in `summed_` and `inside_`.
    void bound_variables() {
        summed_ = added_;
        std::ranges::copy_if(open_, std::back_inserter(summed_), [&](const Range& range) { return is_fixed(range); });
        std::ranges::copy(margins_of(pipeline_, summed_), std::back_inserter(known_));
        const Ranges& domain = contribution_.domain;
        for (size_t i = 0; i < domain.size(); ++i) {
            const Range& range = domain[i];
            const Sym begin = algebra_.substitute(pipeline_.sym(range.begin), inside_);
            const Sym end = algebra_.substitute(pipeline_.sym(range.end), inside_);
            Sym value = with_solved(pipeline_.sym(range.variable));
            if (i < twins_.size()) inside_[twins_[i]] = value.expr;
            bool may_stray = solved_.contains(range.variable);
            if (!may_stray && !is_fixed(range)) {
                // Its ends may have come to depend on itself, or on a later variable.
                const Ranges later(std::ranges::find(open_, range.variable, &Range::variable), open_.end());
                may_stray = uses_any(begin.expr, later) || uses_any(end.expr, later);
                summed_.push_back(may_stray ? hull_of(i) : Range{range.variable, begin.expr, end.expr});
                std::ranges::copy(margins_of(pipeline_, {summed_.back()}), std::back_inserter(known_));
            }
            if (may_stray)
                inside_[range.variable] =
                    (rotated_.contains(range.variable) ? value : hold(value, begin, end, i >= twins_.size())).expr;
        }
        for (const auto& [value, factor] : multiples_) require_equal(with_solved(value) % factor, pipeline_.number(0));
    }

    Range hull_of(size_t number) {
        const Ranges& domain = contribution_.domain;
        const auto [low, high] = index::Spans(algebra_).over(
            domain[number].variable, {domain.begin(), domain.begin() + static_cast<ptrdiff_t>(number) + 1});
        if (!low || !high)
            throw Error{"the gradient cannot bound this range", pipeline_[domain[number].end].location,
                        "clamp its ends"};
        return {domain[number].variable, low->expr, (*high + 1).expr};
    }

    /// A mask on one factor leaves a sum of products a product. The other factor is data, which are taken to be finite.
    Expr mask_term(Expr mask, Expr term) {
        const graph::Node node = pipeline_[term];
        for (size_t side = 0; node.op == Op::Mul && side < 2; ++side) {
            const graph::Node& other = pipeline_[node.operands[1 - side]];
            const auto is_there = [&](Expr variable) { return algebra_.depends_on(node.operands[side], variable); };
            if ((other.op == Op::Cast ? pipeline_[other.operands[0]].op : other.op) == Op::Read &&
                std::ranges::all_of(ExprList(algebra_.variables_of(mask)), is_there))
                return algebra_.exprs.op(Op::Mul,
                                         {masked(algebra_.exprs, mask, node.operands[side]), node.operands[1 - side]});
        }
        return masked(algebra_.exprs, mask, term);
    }

    Expr total(Expr term) {
        Expr inner = algebra_.boolean(true);
        Expr outer = inner;
        for (const Expr mask : masks_) {
            Expr& all = uses_any(mask, summed_) ? inner : outer;
            all = algebra_.exprs.op(Op::And, {all, mask});
        }
        sum_ = summed_.empty() ? term : algebra_.exprs.reduce(graph::Reduction::Sum, mask_term(inner, term), summed_);
        return masked(algebra_.exprs, outer, sum_);
    }

    static constexpr int64_t kShortRange = 16;

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Contribution& contribution_;
    Syms known_;
    ExprList twins_;
    Ranges open_;   ///< The domain's that are not solved.
    Ranges added_;  ///< Over the several solutions that a subscript has.
    Ranges summed_;
    index::Substitution solved_;
    std::unordered_set<Expr> rotated_;                ///< Those of them that cannot leave their ranges.
    index::Substitution inside_;                      ///< As `solved_`, with clamps.
    std::vector<std::pair<Sym, int64_t>> multiples_;  ///< Each value must be a multiple of its number.
    ExprList masks_;
    Expr sum_ = 0;
};

}  // namespace

Sym as_index(Pipeline& pipeline, Expr expr) {
    constexpr int64_t kLargestFactor = 1 << 20;
    const graph::Node node = pipeline[expr];
    const auto is_tame = [&](Expr operand) {
        const auto known = pipeline.entry.exprs.constant_of(operand);
        return !known || std::abs(known->as_int()) <= (node.op == Op::Shl ? 20 : kLargestFactor);
    };
    const bool is_shift = (node.op == Op::Shl || node.op == Op::Shr) && pipeline[node.operands[1]].op == Op::Const;
    const bool is_arithmetic =
        (node.op >= Op::Neg && node.op <= Op::CeilDiv) || node.op == Op::Min || node.op == Op::Max;
    if (node.type != Type::I32 || (!is_arithmetic && !is_shift) || pipeline.entry.exprs.reads(expr) ||
        !std::ranges::all_of(node.operands, is_tame))
        return pipeline.sym(expr);
    ExprList operands;
    for (const Expr operand : node.operands) operands.push_back(as_index(pipeline, operand).expr);
    return pipeline.sym(pipeline.algebra.op(node.op, operands));
}

std::optional<Expr> gather(Pipeline& pipeline, const Contribution& contribution, const Syms& at, const Box& box) {
    constexpr double kMostWaste = 8;
    if (contribution.is_sparse) return std::nullopt;
    Gatherer gatherer(pipeline, contribution, transforms::margins_within(at, box), {});
    const Expr total = gatherer.run(at);
    const double scattered = gatherer.count_points(contribution.domain) + pipeline.estimate_points(box);
    return gatherer.estimate_terms(at, box) <= kMostWaste * scattered ? std::optional(total) : std::nullopt;
}

Expr gather_in_recurrence(Pipeline& pipeline, const Contribution& contribution, const Syms& at, const Syms& known,
                          const ExprList& twins) {
    return Gatherer(pipeline, contribution, known, twins).run(at);
}

}  // namespace weft::gradient
