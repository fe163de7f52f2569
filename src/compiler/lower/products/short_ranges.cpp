#include "compiler/lower/products/short_ranges.h"

#include <algorithm>
#include <span>

#include "compiler/bounds/accesses.h"
#include "compiler/lower/products/terms.h"

namespace weft::lower {
namespace {

constexpr int64_t kShortRange = 8;

Sym length_of(Pipeline& pipeline, const graph::Range& range) {
    return pipeline.sym(range.end) - pipeline.sym(range.begin);
}

/// How many of the last ranges step along the read's last axes. All but the first of them cover a whole axis.
size_t count_in_order(Pipeline& pipeline, const std::vector<graph::Range>& ranges, const graph::Node& read) {
    const Box& box = pipeline.stored_region(read.stage()).box;
    size_t count = 0;
    while (count < std::min(ranges.size(), box.size())) {
        const graph::Range& range = ranges[ranges.size() - 1 - count];
        const size_t axis = box.size() - 1 - count;
        if (!pipeline.algebra.depends_on(read.operands[axis], range.variable)) break;
        ++count;
        const Sym length = length_of(pipeline, range);
        if (length != box[axis].extent() || length.number().value_or(0) < 1) break;
    }
    return count;
}

/// Whether an operand is just a read whose offset grows by one with each joined term.
bool is_one_row(KernelWriter& writer, Expr operand, const Joined& joined) {
    Pipeline& pipeline = writer.pipeline;
    while (pipeline[operand].op == Op::Cast) operand = pipeline[operand].operands[0];
    const graph::Node& read = pipeline[operand];
    if (read.op != Op::Read) return false;
    Sym rest = writer.storage_of(read.stage()).offset(pipeline.syms(read.operands));
    Sym stride = pipeline.number(1);
    for (size_t i = joined.variables.size(); i-- > 0; stride = stride * joined.extents[i])
        rest = rest - pipeline.sym(joined.variables[i]) * stride;
    return std::ranges::none_of(joined.variables,
                                [&](Expr variable) { return pipeline.algebra.depends_on(rest.expr, variable); });
}

}  // namespace

void join_short_ranges(KernelWriter& writer, Contraction& contraction) {
    Pipeline& pipeline = writer.pipeline;
    std::vector<graph::Range> ranges = pipeline[contraction.reduce].ranges();
    if (!contraction.is_sum_of_products ||
        length_of(pipeline, ranges.back()).number().value_or(INT64_MAX) >= kShortRange)
        return;
    const std::vector<Access> accesses = accesses_in(pipeline, contraction.left);
    const size_t count = accesses.size() == 1 ? count_in_order(pipeline, ranges, pipeline[accesses[0].read]) : 0;
    if (count < 2) return;

    Joined joined;
    for (const graph::Range& range : std::span(ranges).last(count)) {
        joined.variables.push_back(range.variable);
        joined.firsts.push_back(pipeline.sym(range.begin));
        joined.extents.push_back(max(length_of(pipeline, range), pipeline.number(0)));
    }
    const Sym terms = joined.count(pipeline);
    const int64_t most = pipeline.algebra.range(terms.expr).high;
    // The algebra puts a quotient and a remainder together again, but not three parts.
    const bool is_row = is_one_row(writer, contraction.left[0], joined);
    if (most < 1 || most >= INT32_MAX || (count > 2 && !is_row)) return;
    const Sym term = pipeline.algebra.variable("term", {0, most - 1});
    const Place place = joined.place(term, {});
    const Place along_row =
        with(joined.place(pipeline.number(0), {}), joined.variables.back(), joined.firsts.back() + term);
    contraction.left = {at(pipeline, contraction.left[0], is_row ? along_row : place)};
    contraction.right = {at(pipeline, contraction.right[0], place)};
    contraction.term = pipeline.entry.exprs.op(Op::Mul, {contraction.left[0], contraction.right[0]});
    ranges.resize(ranges.size() - count);
    ranges.push_back({term.expr, pipeline.number(0).expr, terms.expr});
    contraction.ranges = std::move(ranges);
}

}  // namespace weft::lower
