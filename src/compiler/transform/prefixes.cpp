// A reduction whose range grows or shrinks with an axis, and whose terms do not depend on it, is a scan.
#include <algorithm>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

using graph::Range;
using graph::Reduction;

constexpr const char* kSuffix = ".prefixes";

void scan_prefixes_in(Pipeline& pipeline, StageId id);

/// Returns what stands for the reduction of `term` over `range`, which ends a fixed distance from `variable`.
Expr add_scan(Pipeline& pipeline, StageId id, Reduction reduction, Expr term, const Range& range, Expr variable) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage stage = pipeline.stage(id);
    const size_t axis = axis_of(stage, variable);
    const Sym begin = pipeline.sym(range.begin);
    const Sym end = pipeline.sym(range.end);
    Region region = pipeline.region(id);
    const Sym last = algebra.substitute(end, {{variable, region.box[axis].high.expr}}) - 1;
    // The element before the first holds the identity, for the ranges that are empty.
    region.box[axis] = {begin - 1, max(last, begin - 1)};
    const ExprList variables = pipeline.variables_over(region.box, stage.variables);
    const Type type = pipeline[term].type;
    const Expr identity = algebra.exprs.constant(graph::identity_of(reduction, type));

    Region of_terms = region;
    of_terms.box[axis] = {begin, last};
    of_terms.conditions.push_back(last - begin);
    const ExprList own = pipeline.variables_over(of_terms.box, stage.variables);
    index::Substitution in_terms = {{range.variable, own[axis]}};
    for (size_t other = 0; other < stage.rank; ++other) in_terms[stage.variables[other]] = own[other];
    const StageId terms = pipeline.add_pure(id, kSuffix, of_terms, own, algebra.substitute(term, in_terms));
    scan_prefixes_in(pipeline, terms);

    const StageId start = pipeline.add_pure(id, kSuffix, region, variables, identity);
    Stage update = pipeline.stage(start);
    update.kind = StageKind::Update;
    update.source = start;
    update.site = update.variables = pipeline.variables_over(of_terms.box, stage.variables);
    update.variables.erase(update.variables.begin() + static_cast<ptrdiff_t>(axis));
    update.loops = {{update.site[axis], begin.expr, (last + 1).expr}};
    Syms at = pipeline.syms(update.site);
    const StageId scan = pipeline.add(std::move(update), region, id);
    const Expr next = pipeline.read(terms, at);
    at[axis] = at[axis] - 1;
    const Op op = graph::combiner_of(reduction, type);
    pipeline.stage(scan).value = algebra.op(op, graph::combiner_operands(op, type, pipeline.read(scan, at), next));

    at = pipeline.syms(stage.variables);
    at[axis] = max(end, begin) - 1;
    return pipeline.read(scan, at);
}

/// As `add_scan`, for a range that begins a fixed distance from `variable`: a scan from its end.
Expr add_scan_from_end(Pipeline& pipeline, StageId id, Reduction reduction, Expr term, const Range& range,
                       Expr variable) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage stage = pipeline.stage(id);
    const size_t axis = axis_of(stage, variable);
    const Sym end = pipeline.sym(range.end);
    const Sym length = end - pipeline.sym(range.begin);
    Region region = pipeline.region(id);
    const auto length_at = [&](Sym place) { return algebra.substitute(length, {{variable, place.expr}}); };
    region.box[axis] = {length_at(region.box[axis].high), length_at(region.box[axis].low)};
    const ExprList variables = pipeline.variables_over(region.box, stage.variables);
    const Sym back = algebra.variable("back", {0, std::clamp<int64_t>(algebra.upper_bound(length), 1, INT32_MAX) - 1});
    index::Substitution turned = {{range.variable, (end - 1 - back).expr}};
    for (size_t other = 0; other < stage.rank; ++other) turned[stage.variables[other]] = variables[other];
    const StageId suffixes =
        pipeline.add_pure(id, kSuffix, std::move(region), variables,
                          algebra.exprs.reduce(reduction, algebra.substitute(term, turned),
                                               {{back.expr, pipeline.number(0).expr, variables[axis]}}));
    scan_prefixes_in(pipeline, suffixes);
    Syms at = pipeline.syms(stage.variables);
    at[axis] = length;
    return pipeline.read(suffixes, at);
}

std::optional<Expr> as_scan_of_prefixes(Pipeline& pipeline, StageId id, const graph::Node& node) {
    constexpr int64_t kLongestPlain = 32;
    index::Algebra& algebra = pipeline.algebra;
    const std::vector<Range> ranges = node.ranges();
    if (node.reduction() >= Reduction::ArgMin || (pipeline.strict_float && is_float(node.type))) return std::nullopt;
    const Range& range = ranges[0];
    const Expr term = ranges.size() == 1 ? algebra.exprs.unfused(node.operands[0])
                                         : algebra.exprs.reduce(node.reduction(), node.operands[0],
                                                                {ranges.begin() + 1, ranges.end()}, node.location);
    if (algebra.upper_bound(pipeline.sym(range.end) - pipeline.sym(range.begin)) <= kLongestPlain) return std::nullopt;
    for (const Expr variable : ExprList(pipeline.stage(id).variables)) {
        const Sym extent = pipeline.region(id).box[axis_of(pipeline.stage(id), variable)].extent();
        if (algebra.depends_on(term, variable) || algebra.upper_bound(extent) <= kLongestPlain) continue;
        const auto follows = [&](Expr end) {
            return algebra.is_fixed((pipeline.sym(end) - pipeline.sym(variable)).expr);
        };
        if (algebra.is_fixed(range.begin) && follows(range.end))
            return add_scan(pipeline, id, node.reduction(), term, range, variable);
        if (algebra.is_fixed(range.end) && follows(range.begin))
            return add_scan_from_end(pipeline, id, node.reduction(), term, range, variable);
    }
    return std::nullopt;
}

void scan_prefixes_in(Pipeline& pipeline, StageId id) {
    replace_reductions(pipeline, id, [&](Expr reduce) {
        return as_scan_of_prefixes(pipeline, id, pipeline[reduce]).value_or(reduce);
    });
}

}  // namespace

void scan_prefixes(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind == StageKind::Pure && setting.permissions.may_add(pipeline, id, kSuffix))
            scan_prefixes_in(pipeline, id);
    }
}

}  // namespace weft::transforms
