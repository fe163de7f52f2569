// Short reductions are written out, so that neighbouring elements can share their terms.
#include <algorithm>
#include <bit>
#include <span>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/reordering.h"

namespace weft::transforms {
namespace {

using graph::Range;
using graph::Reduction;

constexpr int64_t kMostTerms = 32;
constexpr int64_t kMostNodes = 640;
constexpr int64_t kMostSharing = 8;

class Unroller {
  public:
    explicit Unroller(Pipeline& pipeline) : pipeline_(pipeline), algebra_(pipeline.algebra) {}

    Expr operator()(Expr expr) const {
        const graph::Node& node = pipeline_[expr];
        if (node.op != Op::Reduce || node.reduction() >= Reduction::ArgMin) return expr;
        const Expr unrolled = unroll(expr, kMostNodes);
        if (unrolled != expr || pipeline_[node.operands[0]].type != Type::Bool) return unrolled;
        // Conditions that are tried at each step of a range often share most of their comparisons.
        const Expr tried = unroll(expr, kMostSharing * kMostNodes);
        return count_nodes(tried) <= kMostNodes ? tried : expr;
    }

  private:
    int64_t count_nodes(Expr root) const {
        int64_t nodes = 0;
        for_each_node(pipeline_, {root}, [&](Expr part) { nodes += pipeline_[part].type == Type::Index ? 0 : 1; });
        return nodes;
    }

    Expr unroll(Expr expr, int64_t most_nodes) const {
        const graph::Node& node = pipeline_[expr];
        std::vector<Range> outer = node.ranges();
        const int64_t nodes = count_nodes(node.operands[0]);
        std::vector<Range> inner;
        for (int64_t terms = 1; !outer.empty(); outer.pop_back()) {
            const int64_t length = length_of(outer.back());
            if (length > kMostTerms || terms * length > kMostTerms || terms * length * nodes > most_nodes) break;
            terms *= length;
            inner.insert(inner.begin(), outer.back());
        }
        if (inner.empty() || (!outer.empty() && !may_reorder(pipeline_, node))) return expr;

        const Expr term = may_reorder(pipeline_, node) ? write_out(node, node.operands[0], inner)
                                                       : write_in_order(node, node.operands[0], inner, identity(node));
        return outer.empty() ? term : algebra_.exprs.reduce(node.reduction(), term, outer, node.location);
    }

    int64_t length_of(const Range& range) const {
        const auto length = (pipeline_.sym(range.end) - pipeline_.sym(range.begin)).number();
        return length ? std::max<int64_t>(*length, 0) : INT64_MAX;
    }

    Expr identity(const graph::Node& node) const {
        return algebra_.exprs.constant(graph::identity_of(node.reduction(), node.type));
    }

    /// Calls `visit` on the term and the later ranges, at each step of the first range.
    void for_each_step(Expr term, const std::vector<Range>& ranges,
                       FunctionRef<void(Expr, const std::vector<Range>&)> visit) const {
        for (int64_t i = 0; i < length_of(ranges[0]); ++i) {
            index::Substitution at = {{ranges[0].variable, (pipeline_.sym(ranges[0].begin) + i).expr}};
            std::vector<Range> rest(ranges.begin() + 1, ranges.end());
            for (Range& range : rest)
                range = {range.variable, algebra_.substitute(range.begin, at), algebra_.substitute(range.end, at)};
            visit(algebra_.substitute(term, at), rest);
        }
    }

    /// `count` is the immediate of a written-out reduction.
    Expr join(const graph::Node& node, Expr total, Expr term, uint64_t count = 0) const {
        const Op op = graph::combiner_of(node.reduction(), node.type);
        return algebra_.rebuild({op, node.type, count}, graph::combiner_operands(op, node.type, total, term));
    }

    Expr write_in_order(const graph::Node& node, Expr term, const std::vector<Range>& ranges, Expr total) const {
        if (ranges.empty()) return join(node, total, term);
        for_each_step(term, ranges, [&](Expr step, const std::vector<Range>& rest) {
            total = write_in_order(node, step, rest, total);
        });
        return total;
    }

    /// Pairs, then fours, and so on: the same grouping at every point, of which neighbouring windows share the parts.
    Expr join_in_pairs(const graph::Node& node, std::span<const Expr> terms) const {
        if (terms.size() == 1) return terms[0];
        const size_t half = std::bit_floor(terms.size() - 1);
        const Expr left = join_in_pairs(node, terms.first(half));
        return join(node, left, join_in_pairs(node, terms.subspan(half)));
    }

    /// Each range is reduced by itself, so that neighbouring elements can share the inner results.
    Expr write_out(const graph::Node& node, Expr term, const std::vector<Range>& ranges) const {
        if (ranges.empty()) return term;
        // Reduced by itself, one product would be rounded before its sum.
        if (ranges.size() > 1 && length_of(ranges.back()) == 1 && pipeline_[term].is_fusible()) {
            index::Substitution only = {{ranges.back().variable, ranges.back().begin}};
            return write_out(node, algebra_.substitute(term, only), {ranges.begin(), ranges.end() - 1});
        }
        ExprList parts;
        for_each_step(term, ranges,
                      [&](Expr step, const std::vector<Range>& rest) { parts.push_back(write_out(node, step, rest)); });
        if (parts.empty()) return identity(node);
        const bool rounds = is_float(node.type) && node.reduction() < Reduction::Min;
        if (rounds && !(ranges.size() == 1 && pipeline_[term].is_fusible())) return join_in_pairs(node, parts);
        // A float `min` or `max` starts from its identity, in case the first term is NaN.
        if (is_float(node.type) && !rounds) parts.insert(parts.begin(), identity(node));
        Expr total = algebra_.exprs.unfused(parts[0]);
        for (size_t i = 1; i < parts.size(); ++i) total = join(node, total, parts[i], rounds ? 0 : i);
        return total;
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
};

/// Where only a line of a filter's taps can be written out, makes that a column. A CPU's rows then share its loads, as
/// the lanes of one row cannot.
Expr with_columns_innermost(Pipeline& pipeline, StageId id, Expr reduce) {
    const graph::Node node = pipeline[reduce];
    std::vector<Range> ranges = node.ranges();
    const auto row = row_axis(pipeline, id);
    if (ranges.size() < 2 || row.value_or(0) == 0 || !may_reorder(pipeline, node) || node.is_in_order() ||
        !pipeline[node.operands[0]].is_fusible())
        return reduce;
    const std::vector<Access> accesses = accesses_in(pipeline, {node.operands[0]});
    const auto taps_along = [&](const Range& range, size_t axis) -> int64_t {
        const auto slides = [&](Expr subscript) {
            return std::abs(slope_of(pipeline, subscript, range.variable)) == 1 &&
                   slope_of(pipeline, subscript, pipeline.stage(id).variables[axis]) == 1;
        };
        const auto has_slide = [&](const Access& access) {
            return std::ranges::any_of(pipeline[access.read].operands, slides);
        };
        if (!is_fixed(pipeline, range) || std::ranges::none_of(accesses, has_slide)) return 0;
        return (pipeline.sym(range.end) - pipeline.sym(range.begin)).number().value_or(0);
    };
    const int64_t down = taps_along(ranges.end()[-2], *row - 1);
    if (down > kMostTerms || down * taps_along(ranges.back(), *row) <= kMostTerms) return reduce;
    std::swap(ranges.end()[-2], ranges.back());
    return pipeline.entry.exprs.reduce(node.reduction(), node.operands[0], ranges, node.location);
}

}  // namespace

void unroll_reductions(Pipeline& pipeline, const Machine& machine) {
    const Unroller unroll(pipeline);
    index::Substitution memo;
    for (const StageId id : pipeline.order) {
        if (find_large_product(pipeline, id, pipeline.stage(id)) || pipeline.riders.contains(id)) continue;
        if (!machine.is_gpu && !machine.has_one_core && pipeline.stage(id).kind == StageKind::Pure) {
            index::Substitution swapped;
            for (const Expr reduce : outer_reductions(pipeline, {pipeline.stage(id).value})) {
                if (const Expr other = with_columns_innermost(pipeline, id, reduce); other != reduce)
                    swapped[reduce] = other;
            }
            if (!swapped.empty()) pipeline.stage(id).value = replace_in(pipeline, pipeline.stage(id).value, swapped);
        }
        for (Expr* expr : expressions_of(pipeline.stage(id))) *expr = transform(pipeline, *expr, memo, unroll);
    }
}

}  // namespace weft::transforms
