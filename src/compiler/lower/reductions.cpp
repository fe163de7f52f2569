#include "compiler/lower/reductions.h"

#include <algorithm>
#include <numeric>

#include "compiler/schedule/shape_of_work.h"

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

/// Reductions that run in the same loops. Each carries one value, and `argmin` and `argmax` a second: the index.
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
        for (const Expr reduce : reductions_) {
            const graph::Node& node = pipeline_[reduce];
            initial.push_back(
                builder_.constant(graph::identity_of(node.reduction(), pipeline_[node.operands[0]].type)));
            if (node.reduction() < Reduction::ArgMin) continue;
            const ir::Value first = writer_.value(ranges_[0].begin);
            initial.push_back(
                builder_.select(builder_.op(Op::Lt, {first, writer_.value(ranges_[0].end)}), first, builder_.i32(-1)));
        }
        const ir::Values totals = write_range({}, initial);
        size_t slot = 0;
        for (const Expr reduce : reductions_) {
            const Reduction reduction = pipeline_[reduce].reduction();
            const ir::Value total = totals[slot++];
            writer_.define(reduce, reduction < Reduction::ArgMin ? join(reduction, total)
                                                                 : join_search(reduction, total, totals[slot++]));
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

    Expr at_point(Expr expr, const std::vector<Range>& ranges, const Syms& point) {
        index::Substitution substitution;
        for (size_t i = 0; i < point.size(); ++i) substitution[ranges[i].variable] = point[i].expr;
        return pipeline_.algebra.substitute(expr, substitution);
    }

    ir::Values write_range(const Syms& outer, const ir::Values& initial) {
        if (outer.size() == ranges_.size()) return accumulate({outer}, initial);
        const Sym begin = pipeline_.sym(at_point(ranges_[outer.size()].begin, ranges_, outer));
        const Sym end = pipeline_.sym(at_point(ranges_[outer.size()].end, ranges_, outer));
        const auto with = [&](Sym k) {
            Syms point = outer;
            point.push_back(k);
            return point;
        };
        const auto one_step = [&](Sym k, const ir::Values& carried) { return write_range(with(k), carried); };
        if (team_ == nullptr || outer.size() + 1 < ranges_.size())
            return writer_.carry(begin, end, 1, initial, one_step);

        const int64_t round = int64_t{team_->size} * team_->run;
        // An end far below the beginning must not wrap around into a length.
        Sym length = max(end, begin) - begin;
        Sym start = begin;
        Sym aligned_start = begin;
        ir::Values totals = initial;
        if (team_->size == 1) {
            // A lone thread's runs start at multiples of their length, where its accesses can be wide.
            const Sym odd = writer_.let("odd", min((-(begin % round)) % round, length));
            start = begin + odd;
            aligned_start = writer_.let("run", start / round) * round;
            length = length - odd;
            totals = writer_.carry(begin, start, 1, totals, one_step);
        }
        const Sym rounds = writer_.let("rounds", length / round);
        const ir::Values most =
            writer_.carry(pipeline_.number(0), rounds, 1, totals, [&](Sym turn, const ir::Values& carried) {
                std::vector<Syms> points;
                for (int i = 0; i < team_->run; ++i)
                    points.push_back(with(aligned_start + turn * round + team_->member * team_->run + i));
                return accumulate(points, carried);
            });
        // Counted from the last whole round, since the sum of that and a member's number might overflow.
        const Sym done = start + rounds * round;
        return writer_.carry(team_->member, length - rounds * round, team_->size, most,
                             [&](Sym k, const ir::Values& carried) { return one_step(done + k, carried); });
    }

    void add_factors(Expr term, ExprList& factors) const {
        constexpr size_t kMostFactors = 8;
        if (pipeline_[term].op != Op::Mul || factors.size() >= kMostFactors) return factors.push_back(term);
        for (const Expr operand : pipeline_[term].operands) add_factors(operand, factors);
    }

    /// Makes one term of each sum's run, if all its terms have a factor in common, such as the scale of a block.
    bool factor_runs(ExprList& terms) const {
        graph::Exprs& exprs = pipeline_.entry.exprs;
        const auto joined = [&](Op op, const ExprList& parts) {
            return std::accumulate(parts.begin() + 1, parts.end(), parts[0],
                                   [&](Expr a, Expr b) { return exprs.op(op, {a, b}); });
        };
        ExprList runs;
        for (const Expr reduce : reductions_) {
            if (pipeline_[reduce].reduction() != Reduction::Sum || pipeline_[terms[runs.size()]].op != Op::Mul)
                return false;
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
                rests.push_back(joined(Op::Mul, factors));
            }
            runs.push_back(exprs.op(Op::Mul, {joined(Op::Add, rests), common}));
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
        const ir::Values values = writer_.values(terms);
        auto term = values.begin();
        for (const Syms& point : points) {
            auto total = carried.begin();
            for (const Expr reduce : reductions_) {
                const graph::Node& node = pipeline_[reduce];
                if (node.reduction() < Reduction::ArgMin) {
                    *total = builder_.op(graph::combiner_of(node.reduction(), node.type), {*total, *term});
                } else {
                    const ir::Value is_better =
                        node.reduction() == Reduction::ArgMin ? less(*term, *total) : less(*total, *term);
                    *total = builder_.select(is_better, *term, *total);
                    ++total;
                    *total = builder_.select(is_better, writer_.coordinate(point[0]), *total);
                }
                ++total;
                ++term;
            }
        }
        return carried;
    }

    ir::Value less(ir::Value a, ir::Value b) {
        if (builder_.type_of(a) == Type::Bool) return builder_.op(Op::And, {builder_.op(Op::Not, {a}), b});
        return builder_.op(Op::Lt, {a, b});
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const ExprList& reductions_;
    const Team* team_;
    std::vector<Range> ranges_;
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
            return same_ranges(writer.pipeline[nest[0]], writer.pipeline[reduce]);
        });
        (shared == nests.end() ? nests.emplace_back() : *shared).push_back(reduce);
    }
    for (const ExprList& nest : nests) Nest(writer, nest, team).write();
}

}  // namespace weft::lower
