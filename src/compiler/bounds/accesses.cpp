#include "compiler/bounds/accesses.h"

#include <algorithm>
#include <unordered_set>

namespace weft {
namespace {

using Seen = std::unordered_set<Expr>;

struct Collector {
    Pipeline& pipeline;
    std::vector<Access> found;

    void visit(Expr expr, const Access& context, Seen& seen) {
        if (!pipeline.entry.exprs.reads(expr) || !seen.insert(expr).second) return;
        const graph::Node& node = pipeline[expr];
        if (node.op == Op::Reduce) return visit_loops({node.operands[0]}, node.ranges(), context);
        if (node.op == Op::Read) found.push_back({expr, context.ranges, context.conditions});
        for (size_t i = 0; i < node.operands.size(); ++i) {
            if (node.op == Op::If && i == 1) {
                Access guarded = context;
                guarded.conditions.push_back(pipeline.sym(node.operands[3]) - 1);
                visit_loops({node.operands[i]}, {}, guarded);
            } else {
                visit(node.operands[i], context, seen);
            }
        }
    }

    void visit_loops(const ExprList& roots, const std::vector<graph::Range>& ranges, Access context) {
        for (const graph::Range& range : ranges) {
            visit_loops({range.begin, range.end}, {}, context);
            context.ranges.push_back(range);
        }
        Seen seen;
        for (const Expr root : roots) visit(root, context, seen);
    }
};

void visit_once(const Pipeline& pipeline, Expr expr, Seen& seen, FunctionRef<void(Expr)> visit) {
    if (!seen.insert(expr).second) return;
    for (const Expr operand : pipeline[expr].operands) visit_once(pipeline, operand, seen, visit);
    visit(expr);
}

}  // namespace

std::vector<Access> accesses_in(Pipeline& pipeline, const ExprList& roots, const std::vector<graph::Range>& ranges) {
    Collector collector{pipeline};
    collector.visit_loops(roots, ranges, {});
    return std::move(collector.found);
}

std::vector<Access> accesses_of(Pipeline& pipeline, Stage& stage) {
    if (expressions_of(stage).empty()) return {};
    ExprList roots = stage.site;
    roots.push_back(stage.value);
    return accesses_in(pipeline, roots, stage.loops);
}

std::vector<int> count_reads_by_others(Pipeline& pipeline) {
    std::vector<int> counts(pipeline.entry.stages.size());
    for (const StageId id : pipeline.order) {
        for (const Access& access : accesses_of(pipeline, pipeline.stage(id))) {
            if (const StageId read = pipeline[access.read].stage(); read != id) ++counts[read];
        }
    }
    return counts;
}

void for_each_node(const Pipeline& pipeline, const ExprList& roots, FunctionRef<void(Expr)> visit) {
    Seen seen;
    for (const Expr root : roots) visit_once(pipeline, root, seen, visit);
}

Expr transform(Pipeline& pipeline, Expr root, index::Substitution& memo, FunctionRef<Expr(Expr)> rule) {
    if (const auto found = memo.find(root); found != memo.end()) return found->second;
    const graph::Node& node = pipeline[root];
    ExprList operands = node.operands;
    for (Expr& operand : operands) operand = transform(pipeline, operand, memo, rule);
    const Expr result = rule(operands == node.operands ? root : pipeline.algebra.rebuild(node, std::move(operands)));
    return memo[root] = result;
}

Expr replace_in(Pipeline& pipeline, Expr root, index::Substitution replacements) {
    return transform(pipeline, root, replacements, [](Expr expr) { return expr; });
}

Box footprint(Pipeline& pipeline, const Access& access, const Stage& reader, const Box& box) {
    Box of_variables;
    for (const Expr variable : reader.variables) of_variables.push_back(box[axis_of(reader, variable)]);
    index::Spans spans(pipeline.algebra, reader.variables, of_variables);
    const graph::Node& read = pipeline[access.read];
    Box touched = pipeline.stored_region(read.stage()).box;
    for (size_t axis = 0; axis < touched.size(); ++axis) {
        const index::Span span = spans.over(read.operands[axis], access.ranges);
        touched[axis] = {span.low.value_or(touched[axis].low), span.high.value_or(touched[axis].high)};
    }
    return touched;
}

Box hull(const Box& a, const Box& b) {
    Box both = b;
    for (size_t axis = 0; axis < a.size(); ++axis)
        both[axis] = {min(a[axis].low, b[axis].low), max(a[axis].high, b[axis].high)};
    return both;
}

std::vector<Access> own_accesses(Pipeline& pipeline, StageId id) {
    std::vector<Access> accesses = accesses_of(pipeline, pipeline.stage(id));
    std::erase_if(accesses, [&](const Access& access) { return pipeline[access.read].stage() != id; });
    return accesses;
}

Box part_read_by_others(Pipeline& pipeline, StageId id) {
    const auto is_result = [&](const graph::Parameter& parameter) { return parameter.result == id; };
    const auto is_bound = [&](const graph::Launch& launch) {
        return std::ranges::count(launch.bindings, id, &graph::Binding::before) > 0;
    };
    const Box& whole = pipeline.region(id).box;
    if (std::ranges::any_of(pipeline.entry.parameters, is_result) ||
        std::ranges::any_of(pipeline.entry.launches, is_bound))
        return whole;
    Box read;
    for (const StageId other : pipeline.order) {
        Stage& reader = pipeline.stage(other);
        if (other == id) continue;
        if (is_in_place(reader) && reader.source == id) return whole;
        for (const Access& access : accesses_of(pipeline, reader)) {
            if (pipeline[access.read].stage() != id) continue;
            if (pipeline.steps.contains(other)) return whole;
            read = hull(read, footprint(pipeline, access, reader, pipeline.region(other).box));
        }
    }
    return read.empty() ? whole : read;
}

}  // namespace weft
