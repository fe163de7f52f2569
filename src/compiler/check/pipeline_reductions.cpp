#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/check/pipeline.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using graph::Reduction;

Reduction reduction_named(std::string_view name) {
    if (name == "sum") return Reduction::Sum;
    if (name == "product") return Reduction::Product;
    if (name == "min" || name == "all") return Reduction::Min;
    if (name == "max" || name == "any") return Reduction::Max;
    return name == "argmin" ? Reduction::ArgMin : Reduction::ArgMax;
}

}  // namespace

Expr Pipeline::after_steps(const Stride& stride, Expr count, bool is_subscript) {
    const Expr place = exprs_.op(Op::Add, {stride.begin, exprs_.op(Op::Mul, {count, stride.step})});
    const auto is_fixed = [&](Expr part) { return is_plannable(entry_, part, false); };
    // The bounds of a product would pair the most steps with the longest one, or with the latest start.
    const bool is_plain = std::ranges::all_of(ExprList{stride.begin, stride.step}, is_fixed) &&
                          (exprs_.constant_of(stride.step) || is_fixed(stride.end));
    return is_plain || (exprs_.constant_of(stride.step) && (is_subscript || !stride.is_counted))
               ? place
               : held_within(stride, place);
}

Expr Pipeline::held_within(const Stride& stride, Expr place) {
    const Expr last = exprs_.op(Op::Sub, {stride.end, exprs_.integer(Type::I32, 1)});
    // Bounds cover the places where the range is empty too. There the end that moves may lie outside an array.
    return is_plannable(entry_, stride.end, false)
               ? exprs_.op(Op::Min, {exprs_.op(Op::Max, {place, stride.begin}), last})
               : exprs_.op(Op::Max, {exprs_.op(Op::Min, {place, last}), stride.begin});
}

Expr Pipeline::step_of(const ast::Range& range) {
    if (!range.step) return exprs_.integer(Type::I32, 1);
    const Value written = value(*range.step);
    const Expr step = range_bound(written);
    if (written.number && written.number->integer <= 0)
        fail(written.location, "a step must be positive", "'rev(a..b)' runs backwards");
    return step;
}

Pipeline::Ranges Pipeline::bind_ranges(std::span<const ast::Range> ranges, std::optional<Expr> only_if) {
    const auto op = [&](Op which, ExprList operands) { return exprs_.op(which, std::move(operands)); };
    const Expr zero = exprs_.integer(Type::I32, 0);
    const Expr one = exprs_.integer(Type::I32, 1);
    Ranges bound;
    for (const ast::Range& range : ranges) {
        Expr begin = range_bound(value(range.begin));
        Expr end = range_bound(value(range.end));
        const Expr step = step_of(range);
        const Stride& stride = bound.strides.emplace_back(Stride{begin, end, op(Op::Max, {step, one}), step != one});
        if (step != one) {
            const Expr count = op(Op::CeilDiv, {entry_.difference(end, begin), stride.step});
            end = op(Op::Select, {op(Op::Lt, {zero, step}), count, zero});
            begin = zero;
        }
        if (only_if && bound.counted.empty()) end = op(Op::Select, {*only_if, end, op(Op::Min, {begin, end})});
        const Expr variable = index_variable(range.variable);
        scope_->find_here(range.variable.text)->id = step == one ? variable : after_steps(stride, variable, true);
        bound.counted.push_back({variable, begin, end, range.reversed});
        if (!range.filter) continue;
        const Expr passes = condition(*range.filter);
        bound.filter = bound.filter ? op(Op::And, {*bound.filter, passes}) : passes;
        guard_ = guard_and(passes);
    }
    return bound;
}

std::optional<Expr> Pipeline::lifted(Expr value, const std::string& suffix, Location location) {
    if (std::ranges::any_of(updating_, [&](const Symbol* symbol) { return entry_.reads_stage(value, symbol->id); }))
        return std::nullopt;
    return entry_.lift(instance_.prefix + (defining_.empty() ? suffix : defining_ + "." + suffix), value, location);
}

Value Pipeline::reduction(const Expression& call) {
    const bool is_nth = call.text == "nth";
    if (call.ranges.empty() || call.operands.size() != (is_nth ? 2 : 1)) {
        fail(call.location, fmt::format("'{}' takes {}one term and its ranges", call.text, is_nth ? "a rank, " : ""),
             fmt::format("write '{}({}a[i] for i in 0..N)'", call.text, is_nth ? "k, " : ""));
    }
    for (const ast::Range& range : call.ranges) {
        if (range.reversed) fail(range.begin.location, "only an update can run backwards", "leave out 'rev'");
    }
    if (is_nth || call.text == "median") return ranked_term(call);
    const Reduction which = reduction_named(call.text);
    return which >= Reduction::ArgMin ? search(call, which) : total(call, which);
}

Value Pipeline::total(const Expression& call, Reduction which) {
    const Location at = call.location;
    const InnerScope inner(scope_);
    const Override guard(guard_, guard_);
    const Ranges ranges = bind_ranges(call.ranges);
    const auto reduce = [=, this](Expr term) {
        const Type type = type_of(term);
        if (ranges.filter)
            term = exprs_.make(
                {Op::Select, type, kFiltered, {*ranges.filter, term, constant(graph::identity_of(which, type))}, at});
        return exprs_.reduce(which, term, ranges.counted, at);
    };
    if (call.text == "any" || call.text == "all") return {at, reduce(condition(call.operands[0]))};
    const Value term = number_term(call);
    const bool is_total = which == Reduction::Sum || which == Reduction::Product;
    const auto build = [=, this](Type type) {
        const bool may_fuse = which == Reduction::Sum && is_float(type) && term.is_typed() && !ranges.filter;
        Expr given = may_fuse ? summand(term, type) : convert(term, type, "the term");
        if (may_fuse && is_half(type) && !term.factors.empty()) {
            const ExprList factors = {exprs_.cast(Type::F32, term.factors[0]), exprs_.cast(Type::F32, term.factors[1])};
            given = exprs_.cast(type, emit_fusible(Type::F32, factors, at));
        }
        const Expr result = reduce(exprs_.cast(is_total || is_half(type) ? type_of_sum(type) : type, given));
        return is_half(type) ? exprs_.cast(type, result) : result;
    };
    const Type type = likely_type(term);
    if (!term.is_typed()) return defer({.build = build, .fallback = type, .holds_sum = is_total}, {term}, at);
    const Id result = build(type);
    return {.location = at, .id = result, .stands_for = type_of(result) != type ? type : term.stands_for};
}

Value Pipeline::number_term(const Expression& call) {
    Value term = value(call.operands.back());
    if (likely_type(term) != Type::Bool) return term;
    fail(term.location, fmt::format("'{}' takes numbers, not bool", call.text),
         "cast the term with 'i32(...)', or use 'any' or 'all'");
}

/// Returns the term of a search, in a type that can be compared.
Expr Pipeline::ordered_term(const Expression& call) {
    const Expr term = typed(number_term(call));
    return is_half(type_of(term)) ? exprs_.cast(Type::F32, term) : term;
}

/// Returns whether the inner ranges of a search have a term: any, or one that is not NaN.
Expr Pipeline::has_terms(const Expression& call, std::span<const ast::Range> ranges, bool must_be_numbers) {
    const InnerScope inner(scope_);
    const Override guard(guard_, guard_);
    Ranges bound = bind_ranges(ranges);
    Expr counts = bound.filter.value_or(constant(Scalar::of_bool(true)));
    if (must_be_numbers) {
        counts = exprs_.op(Op::And, {counts, exprs_.op(Op::Not, {exprs_.op(Op::IsNan, {ordered_term(call)})})});
    } else if (!bound.filter && !ranges.empty()) {
        counts = exprs_.op(Op::Lt, {bound.counted.back().begin, bound.counted.back().end});
        bound.counted.pop_back();
    }
    return bound.counted.empty() ? counts : exprs_.reduce(Reduction::Max, counts, bound.counted, call.location);
}

/// Returns the best term of the inner ranges of a search. Of floats it is NaN, which a search skips, if they have none.
Expr Pipeline::best_term(const Expression& call, std::span<const ast::Range> ranges, Reduction which) {
    if (ranges.empty()) return ordered_term(call);
    const Reduction extremum = which == Reduction::ArgMin ? Reduction::Min : Reduction::Max;
    Expr best = 0;
    {
        const InnerScope inner(scope_);
        const Override guard(guard_, guard_);
        const Ranges bound = bind_ranges(ranges);
        Expr term = ordered_term(call);
        if (bound.filter)
            term = exprs_.op(Op::Select, {*bound.filter, term, constant(graph::identity_of(which, type_of(term)))});
        best = exprs_.reduce(extremum, term, bound.counted, call.location);
    }
    if (!is_float(type_of(best))) return best;
    return exprs_.op(Op::Select, {has_terms(call, ranges, true), best, constant(Scalar::of_float(type_of(best), NAN))});
}

/// Searches one range at a time, with those before it at the places found. A step that has no terms gets a value that
/// cannot win. It comes out first only if no term is any better, and then the first step that has one is the answer.
Value Pipeline::search(const Expression& call, Reduction which) {
    const Location at = call.location;
    const auto op = [&](Op operation, ExprList operands) { return exprs_.op(operation, std::move(operands)); };
    const auto number = [&](int64_t value) { return exprs_.integer(Type::I32, value); };
    const auto once = [&](Expr value) {
        return call.ranges.size() > 1 ? lifted(value, call.text, at).value_or(value) : value;
    };
    const InnerScope found_places(scope_);
    const Override outer_guard(guard_, guard_);
    std::optional<Expr> has_steps;  // Whether the ranges so far have any, whatever their filters say.
    std::optional<Expr> exists;
    Value result{at};
    for (size_t level = 0; level < call.ranges.size(); ++level) {
        const auto own = std::span(call.ranges).subspan(level, 1);
        const auto inner = std::span(call.ranges).subspan(level + 1);
        Ranges range;
        const auto over_range = [&](Reduction reduction, FunctionRef<Expr()> term) {
            const InnerScope scope(scope_);
            const Override guard(guard_, guard_);
            range = bind_ranges(own, has_steps);
            return once(exprs_.reduce(reduction, term(), range.counted, at));
        };
        Expr place = over_range(which, [&] {
            const Expr best = best_term(call, inner, which);
            const Type type = type_of(best);
            const Scalar worst = is_float(type) ? Scalar::of_float(type, NAN) : graph::identity_of(which, type);
            return range.filter ? exprs_.make({Op::Select, type, kFiltered, {*range.filter, best, constant(worst)}, at})
                                : best;
        });
        const graph::Range counted = range.counted[0];
        if (call.ranges.size() == 1 && !range.filter && !own[0].step) return {at, place};
        has_steps = op(Op::Lt, {counted.begin, counted.end});
        if (range.filter || !inner.empty()) {
            const Expr first = over_range(Reduction::Min, [&] {
                const Expr has = op(
                    Op::And, {range.filter.value_or(constant(Scalar::of_bool(true))), has_terms(call, inner, false)});
                return op(Op::Select, {has, range.counted[0].variable, number(INT32_MAX)});
            });
            place = op(Op::Max, {place, first});
            exists = exists.value_or(op(Op::Ne, {first, number(INT32_MAX)}));
        }
        exists = exists.value_or(*has_steps);
        place = op(Op::Max, {op(Op::Min, {place, op(Op::Sub, {counted.end, number(1)})}), counted.begin});
        // A range with no steps has no place at which the next could read.
        guard_ = guard_and(op(Op::Lt, {place, counted.end}));
        if (range.strides[0].is_counted) place = after_steps(range.strides[0], place);
        result.items.push_back({at, op(Op::Select, {*exists, place, number(-1)})});
        scope_->bind(own[0].variable.text, {Symbol::Kind::IndexVariable, own[0].variable.location, place});
        if (own[0].filter && !inner.empty()) guard_ = guard_and(condition(*own[0].filter));
    }
    return result.items.size() == 1 ? result.items[0] : result;
}

}  // namespace weft::check
