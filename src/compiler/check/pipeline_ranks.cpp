// A short window is sorted by a network of minima and maxima, of which only what the wanted rank needs is kept. For a
// longer one each bit of the result, from the top, comes from a count of the terms below a trial value.
#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/pipeline.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;

constexpr size_t kMostSortedTerms = 81;
constexpr size_t kMostRepeatedParts = 128;
constexpr size_t kPartsOfAStage = 16;
/// A network costs the later passes far more than its few words cost the checker.
constexpr size_t kStepsOfASortedPart = 8;

/// Unsigned integers in the order of the terms, with NaN last.
class Keys {
  public:
    Keys(graph::Exprs& exprs, Type term)
        : exprs_(exprs),
          term_(term),
          working_(is_half(term) ? Type::F32 : term),
          key_(integer_type(bits_of(working_), false)),
          sign_(exprs.constant(Scalar::of_bits(key_, uint64_t{1} << (bits_of(key_) - 1)))) {}

    Type type() const { return key_; }

    Expr of(Expr term) const {
        if (is_unsigned(term_)) return term;
        const Expr value = exprs_.cast(working_, term);
        const Expr bits = exprs_.make({Op::Bitcast, key_, 0, {value}});
        if (!is_float(term_)) return op(Op::Xor, {bits, sign_});
        const Expr ordered =
            op(Op::Select, {op(Op::Lt, {bits, sign_}), op(Op::Xor, {bits, sign_}), op(Op::Not, {bits})});
        return op(Op::Select, {op(Op::IsNan, {value}), exprs_.constant(Scalar::highest(key_)), ordered});
    }

    Expr term_of(Expr key) const {
        if (is_unsigned(term_)) return key;
        Expr bits = op(Op::Xor, {key, sign_});
        if (is_float(term_)) bits = op(Op::Select, {op(Op::Lt, {key, sign_}), op(Op::Not, {key}), bits});
        return exprs_.cast(term_, exprs_.make({Op::Bitcast, working_, 0, {bits}}));
    }

  private:
    Expr op(Op which, ExprList operands) const { return exprs_.op(which, std::move(operands)); }

    graph::Exprs& exprs_;
    Type term_;
    Type working_;
    Type key_;
    Expr sign_;
};

ExprList every_other(const ExprList& all, size_t first) {
    ExprList some;
    for (size_t i = first; i < all.size(); i += 2) some.push_back(all[i]);
    return some;
}

/// Batcher's odd-even merge, for two sorted runs of any lengths.
ExprList merged(graph::Exprs& exprs, const ExprList& a, const ExprList& b) {
    if (a.empty() || b.empty()) return a.empty() ? b : a;
    if (a.size() == 1 && b.size() == 1) return {exprs.op(Op::Min, {a[0], b[0]}), exprs.op(Op::Max, {a[0], b[0]})};
    const ExprList even = merged(exprs, every_other(a, 0), every_other(b, 0));
    const ExprList odd = merged(exprs, every_other(a, 1), every_other(b, 1));
    ExprList all = {even[0]};
    for (size_t i = 0; i < std::max(odd.size(), even.size() - 1); ++i) {
        const ExprList pair = merged(exprs, i < odd.size() ? ExprList{odd[i]} : ExprList(),
                                     i + 1 < even.size() ? ExprList{even[i + 1]} : ExprList());
        all.insert(all.end(), pair.begin(), pair.end());
    }
    return all;
}

/// Neighbouring windows share the runs, and the merges of neighbouring runs.
ExprList merged(graph::Exprs& exprs, std::span<const ExprList> runs) {
    if (runs.size() < 2) return runs.empty() ? ExprList() : runs[0];
    const size_t half = runs.size() / 2;
    const ExprList first = merged(exprs, runs.first(half));
    return merged(exprs, first, merged(exprs, runs.subspan(half)));
}

ExprList sorted(graph::Exprs& exprs, const ExprList& terms) {
    std::vector<ExprList> runs;
    for (const Expr term : terms) runs.push_back({term});
    return merged(exprs, runs);
}

}  // namespace

std::optional<std::vector<ExprList>> Pipeline::written_out(const Expression& call, const Ranges& ranges,
                                                           std::optional<Expr> stored_term) {
    constexpr int kMostSteps = 512;
    std::vector<ExprList> runs;
    size_t terms = 0;
    int steps = 0;
    std::map<Expr, Expr> point;
    const auto at_point = [&](const graph::Node& /*old*/, graph::Node&& made) {
        const Expr part = exprs_.make(std::move(made));
        return point.contains(part) ? point.at(part) : part;
    };
    const auto visit = [&](const auto& self, size_t level) -> bool {
        if (level == call.ranges.size()) {
            runs.back().push_back(stored_term ? entry_.rebuild(*stored_term, at_point) : typed(number_term(call)));
            return ++terms <= kMostSortedTerms;
        }
        const ast::Range& range = call.ranges[level];
        const Expr begin = range_bound(value(range.begin));
        const auto length = exprs_.constant_of(entry_.difference(range_bound(value(range.end)), begin));
        const auto step = exprs_.constant_of(step_of(range));
        if (!length || !step || step->as_int() <= 0) return false;
        if (level + 1 == call.ranges.size()) runs.emplace_back();
        for (int64_t i = 0; i < length->as_int(); i += step->as_int()) {
            const InnerScope inner(scope_);
            const Expr place = exprs_.op(Op::Add, {begin, exprs_.integer(Type::I32, i)});
            scope_->bind(range.variable.text, {Symbol::Kind::IndexVariable, range.variable.location, place});
            point[ranges.counted[level].variable] =
                ranges.strides[level].is_counted ? exprs_.integer(Type::I32, i / step->as_int()) : place;
            const auto passes = range.filter ? exprs_.constant_of(condition(*range.filter)) : Scalar::of_bool(true);
            if (++steps > kMostSteps || !passes || (passes->bits != 0 && !self(self, level + 1))) return false;
        }
        return true;
    };
    return visit(visit, 0) ? std::optional(runs) : std::nullopt;
}

Expr Pipeline::rank_by_bits(const Expression& call, const Ranges& ranges, Expr term, Expr rank) {
    const Keys keys(exprs_, type_of(term));
    Expr found = exprs_.integer(keys.type(), 0);
    for (int bit = bits_of(keys.type()); bit-- > 0;) {
        const Expr trial = exprs_.op(Op::Or, {found, constant(Scalar::of_bits(keys.type(), uint64_t{1} << bit))});
        Expr is_below = exprs_.op(Op::Lt, {keys.of(term), trial});
        if (ranges.filter) is_below = exprs_.op(Op::And, {*ranges.filter, is_below});
        const Expr below =
            exprs_.reduce(graph::Reduction::Sum, exprs_.cast(Type::U32, is_below), ranges.counted, call.location);
        const Expr is_reached = exprs_.op(Op::Le, {exprs_.cast(Type::I32, below), rank});
        const auto stage = lifted(without_changing_guards(exprs_.op(Op::Select, {is_reached, trial, found})), call.text,
                                  call.location);
        if (!stage) {
            fail(call.location,
                 fmt::format("'{}' of more than {} terms, or of a number that is not constant, cannot read the stage "
                             "that it updates",
                             call.text, kMostSortedTerms),
                 "name the values so far with 'let' first");
        }
        found = *stage;
    }
    return keys.term_of(found);
}

/// It has variables of its own, since it may stand in one stage with a pass over the terms.
Expr Pipeline::count_of_terms(const Expression& call) {
    const InnerScope inner(scope_);
    const Override guard(guard_, guard_);
    const Ranges ranges = bind_ranges(call.ranges);
    Expr count = ranges.filter ? exprs_.cast(Type::I32, *ranges.filter) : exprs_.integer(Type::I32, 1);
    for (auto range = ranges.counted.rbegin(); range != ranges.counted.rend(); ++range) {
        const Expr length =
            exprs_.op(Op::Max, {entry_.difference(range->end, range->begin), exprs_.integer(Type::I32, 0)});
        // A range that no filter or later range depends on only multiplies the count.
        count = std::ranges::count(entry_.free_variables(count), range->variable) > 0
                    ? exprs_.reduce(graph::Reduction::Sum, count, {*range}, call.location)
                    : exprs_.op(Op::Mul, {count, length});
    }
    return count;
}

Value Pipeline::ranked_term(const Expression& call) {
    const Location at = call.location;
    const auto op = [&](Op operation, ExprList operands) { return exprs_.op(operation, std::move(operands)); };
    const auto number = [&](int64_t value) { return exprs_.integer(Type::I32, value); };
    Value result;
    Ranges ranges;
    const size_t stages_before = entry_.stages.size();
    {
        const InnerScope inner(scope_);
        const Override guard(guard_, guard_);
        ranges = bind_ranges(call.ranges);
        result = number_term(call);
    }
    Expr count = count_of_terms(call);
    const Expr term = typed(result);
    const Type type = type_of(term);
    // A large term, such as another median, gets a stage so that it is not written out many times.
    size_t parts = kPartsOfAStage * (entry_.stages.size() - stages_before);
    entry_.for_each_part(term, [&](const graph::Node& /*part*/) { ++parts; });
    const auto stored_term =
        parts > kMostRepeatedParts || context_.is_for_gradient() ? lifted(term, "term", at) : std::nullopt;
    const size_t exprs_before = exprs_.size();
    std::optional<std::vector<ExprList>> runs = written_out(call, ranges, stored_term);
    ExprList terms;
    // Integers are their own keys for a comparison.
    const Keys keys(exprs_, is_float(type) ? type : Type::U32);
    if (runs) {
        for (ExprList& run : *runs) {
            for (Expr& each : run) each = keys.of(each);
            run = sorted(exprs_, run);
        }
        terms = merged(exprs_, *runs);
        count = number(std::ssize(terms));
        context_.spend(kStepsOfASortedPart * (exprs_.size() - exprs_before), at);
    } else if (exprs_.reads(count)) {
        count = lifted(count, "count", at).value_or(count);
    }
    const Expr rank = call.text == "nth" ? range_bound(value(call.operands[0]))
                                         : op(Op::Div, {op(Op::Sub, {count, number(1)}), number(2)});
    const Expr zero = exprs_.integer(type, 0);
    Expr chosen = zero;
    if (!runs) {
        chosen = rank_by_bits(call, ranges, stored_term.value_or(term),
                              exprs_.reads(rank) ? lifted(rank, "rank", at).value_or(rank) : rank);
    } else if (const auto known = exprs_.constant_of(rank); known && known->bits < terms.size()) {
        chosen = keys.term_of(terms[known->bits]);
    } else if (!known && !terms.empty()) {
        chosen = terms[0];
        for (size_t i = 1; i < terms.size(); ++i)
            chosen = op(Op::Select, {op(Op::Eq, {rank, number(static_cast<int64_t>(i))}), terms[i], chosen});
        chosen = keys.term_of(chosen);
    }
    if (context_.is_for_gradient() && is_float(type)) {
        // The keys carry no gradient, and the terms do.
        const Type wide = type_of_sum(type);
        const Expr kept = stored_term.value_or(term);
        Expr is_it =
            op(Op::Eq, {exprs_.cast(wide, kept), exprs_.cast(wide, lifted(chosen, call.text, at).value_or(chosen))});
        if (ranges.filter) is_it = op(Op::And, {*ranges.filter, is_it});
        const auto total = [&](Expr each) {
            const Expr taken = op(Op::Select, {is_it, exprs_.cast(wide, each), exprs_.integer(wide, 0)});
            return exprs_.reduce(graph::Reduction::Sum, taken, ranges.counted, at);
        };
        chosen = exprs_.cast(type, op(Op::Div, {total(kept), total(number(1))}));
    }
    const Expr is_inside = op(Op::And, {op(Op::Le, {number(0), rank}), op(Op::Lt, {rank, count})});
    return {.location = at, .id = op(Op::Select, {is_inside, chosen, zero}), .stands_for = result.stands_for};
}

}  // namespace weft::check
