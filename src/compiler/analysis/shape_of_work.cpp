#include "compiler/analysis/shape_of_work.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>

#include <utility>
#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/planes.h"
#include "compiler/analysis/row_alignment.h"
#include "compiler/bounds/accesses.h"

namespace weft {
namespace {

void collect_outer(const Pipeline& pipeline, Expr expr, std::unordered_set<Expr>& seen, ExprList& found) {
    if (!seen.insert(expr).second) return;
    const graph::Node& node = pipeline[expr];
    if (node.op == Op::Reduce) return found.push_back(expr);
    for (size_t i = 0; i < (node.op == Op::If ? 1 : node.operands.size()); ++i)
        collect_outer(pipeline, node.operands[i], seen, found);
}

/// The subscript that moves along memory, where a few channels count as one element.
Expr row_subscript(Pipeline& pipeline, Expr read) {
    const graph::Node& node = pipeline[read];
    return node.operands[row_axis(pipeline, node.stage()).value_or(0)];
}

struct Meter {
    Pipeline& pipeline;
    const Machine& machine;
    StageId stage;
    Work work;
    bool is_block = false;
    std::unordered_set<Expr> seen;
    std::set<StageId> producers;

    void visit(Expr expr, double times) {
        if (!seen.insert(expr).second) return;
        const graph::Node& node = pipeline[expr];
        if (node.op == Op::Reduce) times *= estimate_trips(pipeline, stage, node.ranges());
        for (const Expr operand : node.operands) visit(operand, times);
        if (node.type == Type::Index || (node.operands.empty() && node.op != Op::Read)) return;
        ++work.nodes;
        if (node.op == Op::Reduce) ++work.reductions;
        if (node.op == Op::Select && pipeline[node.operands[1]].op == Op::Read) ++work.chosen_reads;
        if (node.type != Type::Bool) work.widest_bytes = std::max(work.widest_bytes, bytes_of(node.type));
        // A GPU thread computes once what is the same for all its elements.
        if (machine.is_gpu && pipeline.algebra.variables_of(expr).empty() && !pipeline.entry.exprs.reads(expr) &&
            node.op != Op::Reduce)
            return;
        if (node.op == Op::Tuple) {
            for (const Expr part : node.operands)
                work.narrowest_bytes = std::min(work.narrowest_bytes, bytes_of(pipeline[part].type));
            return;
        }
        if (is_approximate(node.op) && is_outside_row(expr)) return;
        const double width = machine.is_gpu ? 1 : std::max(bytes_of(node.type), 2) / 4.0;
        work.cost += times * width * (node.op == Op::Read ? cost_of_read(expr) : cost_of_operation(pipeline, node));
    }

    /// Whether a CPU works the expression out once for a long row.
    bool is_outside_row(Expr expr) const {
        const Stage& own = pipeline.stage(stage);
        const auto row = row_axis(pipeline, stage);
        if (machine.is_gpu || is_block || own.kind != StageKind::Pure || !row ||
            pipeline.estimate_points({pipeline.region(stage).box[*row]}) < 64)
            return false;
        return std::ranges::all_of(pipeline.algebra.variables_of(expr), [&](Expr variable) {
            return variable != own.variables[*row] && std::ranges::count(own.variables, variable) > 0;
        });
    }

    double cost_of_read(Expr expr) {
        const graph::Node& node = pipeline[expr];
        ++work.reads;
        work.narrowest_bytes = std::min(work.narrowest_bytes, bytes_of(node.type));
        const double cost = weft::cost_of_read(pipeline, machine, expr);
        if (cost > machine.load_cost) {
            ++work.gathers;
            return cost;
        }
        // A GPU thread keeps a stencil's other taps in registers.
        if (machine.is_gpu) return machine.load_cost * (producers.insert(node.stage()).second || is_block ? 1 : 0.25);
        // What a block's rows share on the CPU would otherwise come again from the second-level cache.
        return machine.load_cost * (is_block ? 2 : 1);
    }
};

}  // namespace

std::vector<Point> points_in(const Point& first, const std::vector<int>& block) {
    std::vector<Point> points = {first};
    for (size_t axis = 0; axis < block.size(); ++axis) {
        std::vector<Point> more;
        for (const Point& point : points) {
            for (int i = 0; i < block[axis]; ++i) more.emplace_back(point)[axis] = point[axis] + i;
        }
        points = std::move(more);
    }
    return points;
}

std::vector<Point> typical_block(Pipeline& pipeline, const Stage& stage, const std::vector<int>& block) {
    Point first = pipeline.syms(places_of(stage));
    for (size_t axis = 0; axis < first.size(); ++axis) {
        if (block[axis] == 1) continue;
        const index::Interval range = pipeline.algebra.range(first[axis].expr);
        const bool is_whole_axis = range.high - range.low < block[axis];
        first[axis] = is_whole_axis ? pipeline.number(range.low) : pipeline.algebra.variable("block") * block[axis];
    }
    return points_in(first, block);
}

Expr at_point(Pipeline& pipeline, const Stage& stage, Expr expr, const Point& point) {
    index::Substitution substitution;
    for (const Expr variable : stage.variables) substitution[variable] = point[axis_of(stage, variable)].expr;
    return pipeline.algebra.substitute(expr, substitution);
}

int64_t slope_of(Pipeline& pipeline, Expr subscript, Expr variable) {
    int64_t slope = 0;
    for (const index::Term& term : std::vector(pipeline.algebra.linear(subscript).terms)) {
        const graph::Node& node = pipeline[term.atom];
        int64_t own = term.atom == variable ? 1 : 0;
        if (node.op == Op::Rem) own = slope_of(pipeline, node.operands[0], variable);
        if (node.op == Op::Min || node.op == Op::Max || node.op == Op::Select) {
            own = slope_of(pipeline, node.operands.end()[-2], variable);
            if (own == 0) own = slope_of(pipeline, node.operands.back(), variable);
        }
        constexpr int64_t kSteep = 1 << 20;
        slope += std::clamp(own, -kSteep, kSteep) * std::clamp(term.factor, -kSteep, kSteep);
    }
    return slope;
}

double cost_of_operation(const Pipeline& pipeline, const graph::Node& node) {
    switch (node.op) {
        case Op::Div:
        case Op::Rem:
        case Op::CeilDiv:
            if (pipeline[node.operands[1]].op == Op::Const) return is_float(node.type) ? 1 : 3;
            return is_float(node.type) ? 10 : 40;
        case Op::Sqrt:
        case Op::Rsqrt: return 10;
        case Op::Exp:
        case Op::Hypot:
        case Op::Log: return 14;
        case Op::Exp2:
        case Op::Expm1:
        case Op::Log2:
        case Op::Sin:
        case Op::Cos:
        case Op::Tanh: return 24;
        case Op::Pow:
        case Op::Erf:
        case Op::Log1p:
        case Op::Tan:
        case Op::Asin:
        case Op::Acos:
        case Op::Atan:
        case Op::Cbrt:
        case Op::Atan2: return 40;
        case Op::Call: return 200;
        case Op::Mul: return is_float(node.type) ? 0.5 : 1;  // Usually fused with an addition.
        default: return node.operands.empty() ? 0 : 1;
    }
}

bool has_own_ranges(Pipeline& pipeline, const Stage& stage, const ExprList& reductions, size_t axis) {
    return stage.kind == StageKind::Pure && std::ranges::any_of(reductions, [&](Expr reduce) {
               const graph::Range range = pipeline[reduce].ranges()[0];
               const auto moves = [&](Expr end) { return pipeline.algebra.depends_on(end, stage.variables[axis]); };
               return moves(range.begin) || (moves(range.end) && !pipeline.algebra.is_exact(range.end));
           });
}

double cost_of_read(Pipeline& pipeline, const Machine& machine, Expr read) {
    const ExprList& subscripts = pipeline[read].operands;
    if (std::all_of(subscripts.begin(), subscripts.end(), [&](Expr e) { return pipeline.algebra.is_exact(e); }))
        return machine.load_cost;
    if (machine.is_gpu) return 2 * machine.load_cost;
    const auto choice = as_choice_of_planes(pipeline, read);
    return machine.load_cost * static_cast<double>(choice ? choice->values.high - choice->values.low + 1 : 24);
}

bool is_resampled(Pipeline& pipeline, Expr read) {
    if (pipeline[read].operands.empty()) return false;
    bool found = false;
    for_each_node(pipeline, {row_subscript(pipeline, read)}, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.op != Op::Div || node.type != Type::Index) return;
        const index::Linear& dividend = pipeline.algebra.linear(node.operands[0]);
        found = found || std::ranges::any_of(dividend.terms, [&](const index::Term& term) {
                    return std::abs(term.factor) > 1 && pipeline[term.atom].op == Op::Variable;
                });
    });
    return found;
}

ExprList outer_reductions(const Pipeline& pipeline, const ExprList& roots) {
    std::unordered_set<Expr> seen;
    ExprList found;
    for (const Expr root : roots) collect_outer(pipeline, root, seen, found);
    return found;
}

bool reads_along_reduction(Pipeline& pipeline, const Machine& machine, StageId id, Expr reduce) {
    const graph::Node& node = pipeline[reduce];
    const graph::Range along = node.ranges().back();
    const auto row = row_axis(pipeline, id);
    if (!row) return true;
    const Stage& stage = pipeline.stage(id);
    const Expr own = stage.variables[*row];
    const bool has_many_results =
        !pipeline.algebra.depends_on(node.ranges()[0].begin, own) &&
        pipeline.estimate_points({pipeline.region(id).box[*row]}) >= 64 &&
        (!machine.is_gpu || estimate_free_points(pipeline, id) >= machine.busy_tiles * machine.threads);
    // A filter's few taps are no work for a warp, where each is a sum over whole images.
    const bool is_of_taps = machine.is_gpu && node.ranges().size() > 1 &&
                            pipeline.region(id).box[*row].extent().number().value_or(INT32_MAX) < 8 &&
                            pipeline.estimate(pipeline.sym(along.end) - pipeline.sym(along.begin)) >= 24;
    bool is_dense_along = false;
    bool is_all_shared = true;
    for (const Access& access : accesses_in(pipeline, {node.operands[0]})) {
        if (!pipeline.algebra.depends_on(access.read, along.variable)) continue;
        const Expr subscript = row_subscript(pipeline, access.read);
        const int64_t step = slope_of(pipeline, subscript, own);
        if (step != 0 && std::abs(step) <= 4 && !is_of_taps) return false;
        is_dense_along = is_dense_along || pipeline.algebra.depends_on(subscript, along.variable);
        is_all_shared = is_all_shared && !pipeline.algebra.depends_on(access.read, own);
    }
    // Where every result walks the same table, as a pixel does a palette, lanes of results load each entry once.
    if (is_all_shared && has_many_results) return false;
    return is_dense_along || stage.rank == 1;
}

std::optional<size_t> transposed_axis(Pipeline& pipeline, const Stage& stage, size_t axis) {
    if (stage.kind != StageKind::Pure) return std::nullopt;
    for (const Access& access : accesses_in(pipeline, {stage.value})) {
        if (!access.ranges.empty() || !pipeline.algebra.depends_on(access.read, stage.variables[axis])) continue;
        const Expr subscript = row_subscript(pipeline, access.read);
        if (pipeline.algebra.depends_on(subscript, stage.variables[axis])) continue;
        for (size_t other = 0; other < axis; ++other) {
            const Expr own = pipeline[subscript].op == Op::Rem ? pipeline[subscript].operands[0] : subscript;
            if (std::abs(pipeline.algebra.linear(own).factor_of(stage.variables[other])) == 1) return other;
        }
    }
    return std::nullopt;
}

bool reads_same_memory_along(Pipeline& pipeline, const ExprList& reductions, Expr variable) {
    return std::ranges::all_of(accesses_in(pipeline, reductions), [&](const Access& access) {
        const graph::Node& read = pipeline[access.read];
        const auto channels =
            read.operands.begin() + static_cast<int>(row_axis(pipeline, read.stage()).value_or(-1) + 1);
        return std::none_of(read.operands.begin(), channels,
                            [&](Expr subscript) { return pipeline.algebra.depends_on(subscript, variable); });
    });
}

int period_of(Pipeline& pipeline, const ExprList& roots, Expr variable, int longest) {
    int64_t period = 1;
    for_each_node(pipeline, roots, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.type != Type::Index || (node.op != Op::Div && node.op != Op::Rem)) return;
        const int64_t divisor = pipeline.sym(node.operands[1]).number().value_or(0);
        if (divisor <= 1 || divisor > longest || pipeline.algebra.linear(node.operands[0]).factor_of(variable) == 0)
            return;
        if (std::lcm(period, divisor) <= longest) period = std::lcm(period, divisor);
    });
    return static_cast<int>(period);
}

bool has_aligned_rows(Pipeline& pipeline, const Machine& machine, StageId id) {
    id = pipeline.owner_of(id);
    const Stage& stage = pipeline.stage(id);
    const bool is_input = stage.kind == StageKind::Input;
    if (stage.rank > 1 && stage.stored)
        return pipeline.whole(id).back().extent().number().value_or(1) * bytes_of(stage.type) % machine.vector_bytes ==
               0;
    if (stage.rank < 2 || (!is_input && !pipeline.homes.contains(id))) return true;
    const graph::Parameter& argument = pipeline.entry.parameters[is_input ? stage.parameter : pipeline.homes.at(id)];
    const int64_t length = pipeline.sym(argument.shape.back().value).number().value_or(0);
    return (machine.is_gpu ? std::cmp_equal(row_alignment(pipeline, machine, argument), machine.vector_bytes)
                           : machine.wide_accesses) &&
           length * bytes_of(stage.type) % machine.vector_bytes == 0;
}

bool suits_streaming(Pipeline& pipeline, StageId id) {
    const auto bytes_in = [&](StageId stage) {
        return pipeline.estimate_points(pipeline.region(stage).box) * bytes_of(pipeline.stage(stage).type);
    };
    const auto changes_it = [&](StageId other) {
        return is_in_place(pipeline.stage(other)) && pipeline.stage(other).source == id;
    };
    if (!pipeline.homes.contains(pipeline.owner_of(id)) || pipeline.steps.contains(id) ||
        std::any_of(pipeline.order.begin(), pipeline.order.end(), changes_it))
        return false;
    double bytes = bytes_in(id);
    for (const auto& [home, parameter] : pipeline.homes) bytes += home == pipeline.owner_of(id) ? 0 : bytes_in(home);
    return bytes > kStreamingBytes && bytes_in(id) > kStreamingBytes / 8;
}

Work measure_work(Pipeline& pipeline, const Machine& machine, StageId id, Expr value) {
    const int bytes = bytes_of(pipeline.stage(id).type);
    Meter meter{pipeline, machine, id, {.narrowest_bytes = bytes, .widest_bytes = bytes}};
    meter.visit(value, 1);
    return meter.work;
}

Work measure_block(Pipeline& pipeline, const Machine& machine, StageId id, Expr value, const std::vector<int>& block) {
    Meter meter{pipeline, machine, id, {}, true};
    const Stage& stage = pipeline.stage(id);
    for (const Point& point : typical_block(pipeline, stage, block))
        meter.visit(at_point(pipeline, stage, value, point), 1);
    return meter.work;
}

std::optional<size_t> row_axis(const Box& box) {
    constexpr int64_t kMostChannels = 4;
    if (box.empty()) return std::nullopt;
    const auto is_few = [](const Bounds& bounds) {
        return bounds.extent().number().value_or(INT64_MAX) <= kMostChannels;
    };
    return box.size() > 1 && is_few(box.back()) && !is_few(box[box.size() - 2]) ? box.size() - 2 : box.size() - 1;
}

}  // namespace weft
