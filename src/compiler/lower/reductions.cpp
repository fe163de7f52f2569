#include "compiler/lower/reductions.h"

#include <algorithm>
#include <numeric>

#include <cmath>
#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/long_sums.h"

namespace weft::lower {
namespace {

using graph::Range;
using graph::Reduction;

bool same_ranges(const graph::Node& a, const graph::Node& b) {
    const std::vector<Range> first = a.ranges();
    const std::vector<Range> second = b.ranges();
    return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                      [](const Range& x, const Range& y) { return x.begin == y.begin && x.end == y.end; });
}

/// The index of a search of floats that has met only NaN so far.
constexpr int32_t kNoIndex = INT32_MAX;

/// Reductions that run in the same loops. Each carries one value, and `argmin` and `argmax` a second: the index. If
/// sums are added in blocks, two more values follow: the steps in this block, and 1 once there are high parts.
class Nest {
  public:
    Nest(KernelWriter& writer, const ExprList& reductions, const Team* team)
        : writer_(writer),
          builder_(writer.builder),
          pipeline_(writer.pipeline),
          reductions_(reductions),
          team_(team),
          ranges_(pipeline_[reductions[0]].ranges()) {}

    void write() {
        ir::Values initial;
        std::vector<bool> is_sum;
        for (const Expr reduce : reductions_) {
            const graph::Node& node = pipeline_[reduce];
            initial.push_back(
                builder_.constant(graph::identity_of(node.reduction(), pipeline_[node.operands[0]].type)));
            is_sum.push_back(node.reduction() == Reduction::Sum && is_float(node.type) && !pipeline_.strict_float);
            if (node.reduction() < Reduction::ArgMin) continue;
            initial.push_back(marks_no_index(reduce) ? builder_.i32(kNoIndex) : first_index());
            is_sum.push_back(false);
        }
        const auto plainly = [&] {
            const KernelWriter::Scope scope(writer_);
            return write_range({}, initial);
        };
        const bool needs_blocks = std::ranges::count(is_sum, true) > 0 && most_terms() > kBlockTerms;
        const ir::Values totals = builder_.if_else(needs_blocks ? is_short() : builder_.boolean(true), plainly,
                                                   [&] { return write_in_blocks(initial, is_sum); });
        size_t slot = 0;
        for (const Expr reduce : reductions_) {
            const Reduction reduction = pipeline_[reduce].reduction();
            const ir::Value total = totals[slot++];
            writer_.define(reduce, reduction < Reduction::ArgMin ? join(reduction, total)
                                                                 : finish_search(reduce, total, totals[slot++]));
        }
    }

  private:
    ir::Value join(Reduction reduction, ir::Value part) {
        if (team_ == nullptr) return part;
        const Op op = subgroup_op_of(reduction);
        if (builder_.type_of(part) != Type::Bool) return team_->join(op, part);
        return builder_.cast(Type::Bool, team_->join(op, builder_.cast(Type::U32, part)));
    }

    /// Each member has the first index of its own best term, which is never NaN.
    ir::Value join_search(Reduction reduction, ir::Value best, ir::Value index) {
        if (team_ == nullptr) return index;
        const ir::Value overall = join(reduction == Reduction::ArgMin ? Reduction::Min : Reduction::Max, best);
        return join(Reduction::Min,
                    builder_.select(builder_.op(Op::Eq, {best, overall}), index, builder_.i32(INT32_MAX)));
    }

    bool is_of_floats(Expr reduce) const { return is_float(pipeline_[pipeline_[reduce].operands[0]].type); }

    /// From the last term to the first, a tie simply wins. That finds the first best term, even if it equals the
    /// identity and follows a NaN, with one comparison.
    bool goes_backwards() const {
        return team_ == nullptr && std::ranges::all_of(reductions_, [&](Expr reduce) {
                   return pipeline_[reduce].reduction() >= Reduction::ArgMin && is_of_floats(reduce);
               });
    }

    /// Whether a search's index starts as `kNoIndex`.
    bool marks_no_index(Expr reduce) const { return is_of_floats(reduce) && !goes_backwards(); }

    /// What a search gives if no term beats the identity.
    ir::Value first_index() {
        const ir::Value first = writer_.value(ranges_[0].begin);
        return builder_.select(builder_.op(Op::Lt, {first, writer_.value(ranges_[0].end)}), first, builder_.i32(-1));
    }

    ir::Value finish_search(Expr reduce, ir::Value best, ir::Value index) {
        index = join_search(pipeline_[reduce].reduction(), best, index);
        if (!marks_no_index(reduce)) return index;
        return builder_.select(builder_.op(Op::Eq, {index, builder_.i32(kNoIndex)}), first_index(), index);
    }

    bool is_shared() const { return team_ != nullptr && team_->size > 1; }

    /// Returns a bound on the terms that one lane or thread adds.
    double most_terms() const {
        double terms = 1;
        for (const Range& range : ranges_) {
            const auto length = static_cast<double>(
                pipeline_.algebra.upper_bound(pipeline_.sym(range.end) - pipeline_.sym(range.begin)));
            terms *= &range == &ranges_.back() && is_shared() ? std::ceil(length / team_->size) : length;
        }
        return terms;
    }

    /// Whether this run's sums fit one block, and so may take plain loops, which give the same bits. That is only asked
    /// of a window, whose loops are short and start very often.
    ir::Value is_short() {
        Sym terms = pipeline_.number(1);
        for (const Range& range : ranges_) {
            const Sym length = max(pipeline_.sym(range.end), pipeline_.sym(range.begin)) - pipeline_.sym(range.begin);
            const auto moves_it = [&](const Range& other) {
                return pipeline_.algebra.depends_on(length.expr, other.variable);
            };
            if (std::ranges::any_of(ranges_, moves_it)) return builder_.boolean(false);
            terms = min(terms * min(length, pipeline_.number(kBlockTerms + 1)), pipeline_.number(kBlockTerms + 1));
        }
        const auto holds_loops = [&](Expr reduce) {
            return !outer_reductions(pipeline_, {pipeline_[reduce].operands[0]}).empty();
        };
        if (is_shared() || std::ranges::any_of(reductions_, holds_loops)) return builder_.boolean(false);
        return writer_.all_hold({-terms + kBlockTerms});
    }

    ir::Values write_in_blocks(ir::Values initial, const std::vector<bool>& is_sum) {
        const KernelWriter::Scope scope(writer_);
        const HighParts& highs = highs_.emplace(writer_, initial, is_sum);
        initial.insert(initial.end(), {builder_.i32(0), builder_.i32(0)});
        const ir::Values totals = write_range({}, initial);
        return highs.finish({totals.begin(), totals.end() - 2}, has_high_parts(totals));
    }

    ir::Value has_high_parts(const ir::Values& carried) {
        return builder_.op(Op::Ne, {carried.back(), builder_.i32(0)});
    }

    /// Starts a new block unless `steps` more fit this one, which holds `limit`.
    ir::Values make_room(Sym steps, int64_t limit, ir::Values carried) {
        if (!highs_) return carried;
        const size_t count = carried.size() - 2;
        const ir::Value more = writer_.coordinate(steps);
        carried[count] = builder_.op(Op::Add, {carried[count], more}, ir::flag::kPlain);
        const auto start_block = [&] {
            ir::Values totals = highs_->absorb({carried.begin(), carried.end() - 2}, has_high_parts(carried));
            totals.insert(totals.end(), {more, builder_.i32(1)});
            return totals;
        };
        return builder_.if_else(builder_.op(Op::Lt, {builder_.i32(limit), carried[count]}), start_block,
                                [&] { return carried; });
    }

    /// Runs the steps from `begin` to `end` through `run`, which takes their two ends, at most `limit` at a time.
    ir::Values in_blocks(Sym begin, Sym end, int64_t limit, const ir::Values& initial,
                         FunctionRef<ir::Values(Sym, Sym, const ir::Values&)> run) {
        if (!highs_) return run(begin, end, initial);
        const Sym length = max(end, begin) - begin;
        if (proves_at_most(length, pipeline_.number(limit))) return run(begin, end, make_room(length, limit, initial));
        return writer_.carry(
            pipeline_.number(0), (length - 1) / limit + 1, 1, initial, [&](Sym block, const ir::Values& carried) {
                const Sym first = begin + block * limit;
                const Sym steps = (length % limit).number() == 0
                                      ? pipeline_.number(limit)
                                      : writer_.let("steps", min(length - block * limit, pipeline_.number(limit)));
                return run(first, first + steps, make_room(steps, limit, carried));
            });
    }

    Expr at_point(Expr expr, const std::vector<Range>& ranges, const Syms& point) {
        index::Substitution substitution;
        for (size_t i = 0; i < point.size(); ++i) substitution[ranges[i].variable] = point[i].expr;
        return pipeline_.algebra.substitute(expr, substitution);
    }

    ir::Values write_range(const Syms& outer, const ir::Values& initial) {
        if (outer.size() == ranges_.size()) return accumulate({outer}, initial);
        const Sym begin = pipeline_.sym(at_point(ranges_[outer.size()].begin, ranges_, outer));
        const Sym end = pipeline_.sym(at_point(ranges_[outer.size()].end, ranges_, outer));
        if (outer.size() + 1 < ranges_.size()) return one_by_one(outer, begin, end, initial);
        if (is_shared()) return in_runs(outer, begin, end, initial);
        return in_blocks(begin, end, kBlockTerms, initial, [&](Sym first, Sym last, const ir::Values& carried) {
            return team_ == nullptr ? one_by_one(outer, first, last, carried) : in_runs(outer, first, last, carried);
        });
    }

    static Syms with(Syms point, Sym k) {
        point.push_back(k);
        return point;
    }

    ir::Values one_by_one(const Syms& outer, Sym begin, Sym end, const ir::Values& initial) {
        return writer_.carry(begin, end, 1, initial, [&](Sym k, const ir::Values& carried) {
            return write_range(with(outer, goes_backwards() ? begin + (end - 1 - k) : k), carried);
        });
    }

    /// Deals the innermost range out to the team, a run at a time.
    ir::Values in_runs(const Syms& outer, Sym begin, Sym end, ir::Values totals) {
        const int64_t round = int64_t{team_->size} * team_->run;
        // An end far below the beginning must not wrap around into a length.
        Sym length = max(end, begin) - begin;
        Sym start = begin;
        Sym aligned_start = begin;
        if (!is_shared()) {
            // A lone thread's runs start at multiples of their length, where its accesses can be wide.
            const Sym odd = writer_.let("odd", min((-(begin % round)) % round, length));
            start = begin + odd;
            aligned_start = writer_.let("run", start / round) * round;
            length = length - odd;
            totals = one_by_one(outer, begin, start, totals);
        }
        const Sym rounds = writer_.let("rounds", length / round);
        const auto take_rounds = [&](Sym first, Sym last, const ir::Values& initial) {
            return writer_.carry(first, last, 1, initial, [&](Sym turn, const ir::Values& carried) {
                std::vector<Syms> points;
                for (int i = 0; i < team_->run; ++i)
                    points.push_back(with(outer, aligned_start + turn * round + team_->member * team_->run + i));
                return accumulate(points, carried);
            });
        };
        if (is_shared()) {
            const int64_t block_rounds = std::max<int64_t>(kBlockTerms / team_->run, 1);
            totals = in_blocks(pipeline_.number(0), rounds, block_rounds, totals, take_rounds);
            if (!outer.empty())
                totals = make_room(min(length - rounds * round, pipeline_.number(1)), block_rounds, totals);
        } else {
            totals = take_rounds(pipeline_.number(0), rounds, totals);
        }
        // Counted from the last whole round, since the sum of that and a member's number might overflow.
        const Sym done = start + rounds * round;
        return writer_.carry(
            team_->member, length - rounds * round, team_->size, totals,
            [&](Sym k, const ir::Values& carried) { return write_range(with(outer, done + k), carried); });
    }

    void add_factors(Expr term, ExprList& factors) const {
        constexpr size_t kMostFactors = 8;
        if (pipeline_[term].op != Op::Mul || factors.size() >= kMostFactors) return factors.push_back(term);
        for (const Expr operand : pipeline_[term].operands) add_factors(operand, factors);
    }

    /// Makes one term of each sum's run, if all its terms have a factor in common, such as the scale of a block. Only a
    /// team may do that to floats: a lone thread must match its neighbours at a border, which take no runs.
    bool factor_runs(ExprList& terms) const {
        graph::Exprs& exprs = pipeline_.entry.exprs;
        const auto times = [&](Expr a, Expr b, bool is_summand) {
            return exprs.make(
                {Op::Mul, exprs.type_of(a), is_summand && is_float(exprs.type_of(a)) ? kFusible : 0, {a, b}});
        };
        const auto joined = [&](Op op, const ExprList& parts) {
            return std::accumulate(parts.begin() + 1, parts.end(), parts[0],
                                   [&](Expr a, Expr b) { return exprs.op(op, {a, b}); });
        };
        ExprList runs;
        for (const Expr reduce : reductions_) {
            if (pipeline_[reduce].reduction() != Reduction::Sum || pipeline_[terms[runs.size()]].op != Op::Mul)
                return false;
            if (is_float(pipeline_[reduce].type) && !is_shared()) return false;
            std::vector<ExprList> products;
            for (size_t i = runs.size(); i < terms.size(); i += reductions_.size())
                add_factors(terms[i], products.emplace_back());
            const auto is_common = [&](Expr factor) {
                return std::ranges::all_of(products, [&](const ExprList& factors) {
                    return factors.size() > 2 && std::ranges::count(factors, factor) > 0;
                });
            };
            const auto found = std::ranges::find_if(products[0], is_common);
            if (found == products[0].end()) return false;
            const Expr common = *found;
            ExprList rests;
            for (ExprList& factors : products) {
                factors.erase(std::ranges::find(factors, common));
                rests.push_back(
                    times(joined(Op::Mul, {factors.begin(), factors.end() - 1}), factors.back(), !rests.empty()));
            }
            runs.push_back(times(joined(Op::Add, rests), common, true));
        }
        terms = runs;
        return true;
    }

    ir::Values accumulate(std::vector<Syms> points, ir::Values carried) {
        ExprList terms;
        for (const Syms& point : points) {
            for (const Expr reduce : reductions_)
                terms.push_back(at_point(pipeline_[reduce].operands[0], pipeline_[reduce].ranges(), point));
        }
        if (points.size() > 2 && factor_runs(terms)) points.resize(1);
        ExprList parts;
        for (const Expr term : terms) std::ranges::copy(writer_.parts_of_term(term), std::back_inserter(parts));
        writer_.values(parts);
        const auto value_of = [&](Expr part) { return writer_.value(part); };
        auto term = terms.begin();
        for (const Syms& point : points) {
            auto total = carried.begin();
            for (const Expr reduce : reductions_) {
                const graph::Node& node = pipeline_[reduce];
                if (node.reduction() < Reduction::ArgMin) {
                    *total =
                        writer_.accumulate(graph::combiner_of(node.reduction(), node.type), *total, *term, value_of);
                } else {
                    const ir::Value value = value_of(*term);
                    ir::Value is_better =
                        node.reduction() == Reduction::ArgMin ? beats(value, *total) : beats(*total, value);
                    const ir::Value best = std::exchange(*total, builder_.select(is_better, value, *total));
                    if (marks_no_index(reduce)) {
                        const ir::Value is_first = builder_.op(Op::Eq, {total[1], builder_.i32(kNoIndex)});
                        is_better = builder_.op(
                            Op::Or, {is_better, builder_.op(Op::And, {is_first, builder_.op(Op::Eq, {value, best})})});
                    }
                    ++total;
                    *total = builder_.select(is_better, writer_.coordinate(point[0]), *total);
                }
                ++total;
                ++term;
            }
        }
        return carried;
    }

    ir::Value beats(ir::Value a, ir::Value b) {
        if (goes_backwards()) return builder_.op(Op::Le, {a, b});
        if (builder_.type_of(a) == Type::Bool) return builder_.op(Op::And, {builder_.op(Op::Not, {a}), b});
        return builder_.op(Op::Lt, {a, b});
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const ExprList& reductions_;
    const Team* team_;
    std::vector<Range> ranges_;
    std::optional<HighParts> highs_;
};

}  // namespace

Op subgroup_op_of(Reduction reduction) {
    return reduction == Reduction::Sum   ? Op::SubgroupSum
           : reduction == Reduction::Min ? Op::SubgroupMin
                                         : Op::SubgroupMax;
}

void write_reductions(KernelWriter& writer, const ExprList& reductions, const Team* team) {
    // One that another's terms all share, such as the maximum under a sum of exponentials, comes first.
    ExprList shared_by_terms;
    for (const Expr reduce : reductions) {
        const graph::Node& node = writer.pipeline[reduce];
        const std::vector<Range> ranges = node.ranges();
        for (const Expr inner : outer_reductions(writer.pipeline, {node.operands[0]})) {
            const auto varies = [&](const Range& range) {
                return writer.pipeline.algebra.depends_on(inner, range.variable);
            };
            const bool is_shared =
                same_ranges(node, writer.pipeline[inner]) && std::none_of(ranges.begin(), ranges.end(), varies);
            if (is_shared) shared_by_terms.push_back(inner);
        }
    }
    if (!shared_by_terms.empty()) writer.values(shared_by_terms);

    std::vector<ExprList> nests;
    for (const Expr reduce : reductions) {
        const auto shared = std::find_if(nests.begin(), nests.end(), [&](const ExprList& nest) {
            const graph::Node& first = writer.pipeline[nest[0]];
            return same_ranges(first, writer.pipeline[reduce]) &&
                   first.is_in_order() == writer.pipeline[reduce].is_in_order();
        });
        (shared == nests.end() ? nests.emplace_back() : *shared).push_back(reduce);
    }
    for (const ExprList& nest : nests)
        Nest(writer, nest, writer.pipeline[nest[0]].is_in_order() ? nullptr : team).write();
}

}  // namespace weft::lower
