#include "compiler/bounds/normalise.h"

#include <algorithm>
#include <map>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/guarded_reads.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/settle_loops.h"

namespace weft {
namespace {

using graph::Node;
using index::Interval;

constexpr int64_t kLikelyWindow = 7;

class Normaliser {
  public:
    explicit Normaliser(Pipeline& pipeline) : pipeline_(pipeline), algebra_(pipeline.algebra), entry_(pipeline.entry) {}

    void fix_sizes(const ShapeProfile& profile) {
        for (const ShapeLimit& limit : profile) {
            const auto leaf = find_size(entry_, limit.name);
            if (!leaf) continue;
            algebra_.assume(*leaf, {limit.low, limit.high});
            if (limit.low == limit.high) sizes_[*leaf] = entry_.exprs.integer(entry_.exprs.type_of(*leaf), limit.low);
        }
        for (const graph::Dimension& dimension : entry_.dimensions) guess(dimension.name);
        for (const graph::Parameter& parameter : entry_.parameters) guess(parameter.name);
        for (size_t i = 0; i < entry_.parameters.size(); ++i) {
            if (entry_.parameters[i].role != graph::Role::Scalar || entry_.parameters[i].type != Type::F32) continue;
            pipeline_.guesses[entry_.exprs.make({Op::Parameter, Type::F32, i})] = entry_.exprs.integer(Type::F32, 2);
        }
    }

    /// Spells each size as a multiple, so that the algebra sees that it is one.
    void assume_multiples(const Multiples& multiples) {
        for (const auto& [name, multiple] : multiples) {
            const Expr leaf = find_size(entry_, name).value_or(0);
            const Sym size = pipeline_.sym(leaf);
            pipeline_.limits.push_back({-(size % multiple), name + " is no multiple of " + std::to_string(multiple)});
            sizes_[leaf] = entry_.exprs.cast(Type::I32, (size / multiple * multiple).expr);
        }
    }

    void run() {
        for (uint32_t number = 0; number < entry_.loops.size(); ++number) {
            graph::Loop& loop = entry_.loops[number];
            const Sym count = exact(loop.count);
            note_exact_parts(loop.count);
            loop.count = count.expr;
            if (loop.condition) loop.condition = exact_value(*loop.condition);
            const Expr turn = turn_of(pipeline_, number);
            algebra_.assume(turn, {0, std::clamp<int64_t>(algebra_.range(count.expr).high, 1, INT32_MAX) - 1});
            if (is_settled(pipeline_, loop)) sizes_[turn] = entry_.exprs.integer(Type::I32, 0);
            pipeline_.guesses[turn] =
                entry_.exprs.integer(Type::I32, std::min(pipeline_.estimate(count), kLikelyExtent) / 2);
        }
        for (Stage& stage : entry_.stages) {
            if (!stage.shape) continue;
            note_powers(*stage.shape);
            std::transform(stage.shape->begin(), stage.shape->end(), stage.shape->begin(),
                           [&](Expr e) { return exact(e).expr; });
        }
        extends_.resize(entry_.stages.size());
        for (StageId id = 0; id < entry_.stages.size(); ++id) normalise_stage(id);
        start_stage();
        for (graph::Launch& launch : entry_.launches) {
            for (Expr& groups : launch.grid) groups = exact(groups).expr;
            for (Expr& argument : launch.arguments) argument = value(argument);
            for (graph::Binding& binding : launch.bindings) {
                if (binding.elements) binding.elements = exact(*binding.elements).expr;
            }
        }
        for (graph::Parameter& parameter : entry_.parameters) {
            for (graph::Extent& extent : parameter.shape) extent.value = exact(extent.value).expr;
        }
    }

    /// A scalar that counts the terms of a single result is likely to be large, like the length of an array.
    void guess_counts() {
        for (const Stage& stage : entry_.stages) {
            if (stage.kind != StageKind::Pure || stage.rank > 0) continue;
            ExprList ends;
            for_each_node(pipeline_, {stage.value}, [&](Expr expr) {
                const Node& node = entry_.exprs[expr];
                if (node.op == Op::Reduce) ends.push_back(node.ranges()[0].end);
            });
            for_each_node(pipeline_, ends, [&](Expr leaf) {
                if (entry_.exprs[leaf].op == Op::Parameter && pipeline_.guesses.contains(leaf))
                    guess(leaf, kLikelyExtent * kLikelyExtent);
            });
        }
    }

    /// A dimension that only sizes a sliding window, as a filter's do, is likely to be small.
    void guess_windows() {
        ExprList windows;
        ExprList lengths;
        for (const graph::Parameter& parameter : entry_.parameters) {
            for (const graph::Extent& extent : parameter.shape) {
                if (parameter.result) lengths.push_back(extent.value);
            }
        }
        for (const auto& [id, ends] : window_reads_) {
            const ExprList shape = entry_.stages[id].shape.value_or(ExprList{});
            lengths.insert(lengths.end(), shape.begin(), shape.end());
            windows.insert(windows.end(), ends.begin(), ends.end());
        }
        for_each_node(pipeline_, windows, [&](Expr leaf) {
            if (entry_.exprs[leaf].op == Op::Dimension && std::ranges::count(lengths, pipeline_.sym(leaf).expr) == 0)
                guess(leaf, kLikelyWindow);
        });
        // So is a scalar that is a window's whole length, where a radius gets half of it.
        for (size_t i = 0; i < windows.size(); i += 2) {
            const Sym length = pipeline_.sym(windows[i + 1]) - pipeline_.sym(windows[i]);
            const auto& terms = length.linear().terms;
            if (terms.size() != 1 || terms[0].factor != 1 || entry_.exprs[terms[0].atom].op != Op::Cast) continue;
            const Expr leaf = entry_.exprs[terms[0].atom].operands[0];
            if (entry_.exprs[leaf].op == Op::Parameter) guess(leaf, kLikelyWindow);
        }
    }

  private:
    struct Extended {
        StageId cut = 0;
        graph::Border border = graph::Border::Edge;
        Expr outside = 0;
    };

    void guess(const std::string& name) {
        const auto leaf = find_size(entry_, name);
        if (!leaf) return;
        // An array's dimensions share the size of a large one, and of four or more the first is a small batch.
        constexpr int64_t kByCount[] = {0, 2 * kLikelyExtent, 2 * kLikelyExtent, kLikelyExtent, 128, 32};
        constexpr int64_t kLikelyBatch = 8;
        const auto is_open = [&](const graph::Extent& extent) {
            const Interval range = algebra_.range(extent.value);
            return range.low != range.high;
        };
        int64_t usual = entry_.exprs[*leaf].op == Op::Parameter ? kLikelyScalar : 0;
        ptrdiff_t most = 0;
        for (const graph::Parameter& parameter : entry_.parameters) {
            const auto place = std::ranges::find(parameter.shape, *leaf, &graph::Extent::value);
            const ptrdiff_t count = std::ranges::count_if(parameter.shape, is_open);
            if (place == parameter.shape.end() || count <= most) continue;
            most = count;
            // Rows of a known, long width are likely to form a sequence, after a few small axes: [B, H, S, 128].
            if (count > 1 && count < 4 && pipeline_.sym(parameter.shape.back().value).number().value_or(0) >= 32) {
                usual = place + 2 < parameter.shape.end() ? kLikelyBatch : 2 * kLikelyExtent;
                continue;
            }
            usual = parameter.shape.size() == 1 && entry_.dimensions.size() == 1 ? kLikelyExtent * kLikelyExtent
                    : count >= 4 && place == parameter.shape.begin() ? kLikelyBatch
                                                                     : kByCount[std::min<ptrdiff_t>(count, 5)];
        }
        guess(*leaf, usual);
    }

    void guess(Expr leaf, int64_t usual) {
        const Interval range = algebra_.range(leaf);
        const int64_t likely = std::max(range.low, std::min(usual, range.high));
        pipeline_.guesses[leaf] = entry_.exprs.integer(entry_.exprs.type_of(leaf), likely);
    }

    /// Notes the ranges whose variables are added to one of the stage's own in a position.
    void note_windows(StageId read, const ExprList& positions) {
        for (const Expr position : positions) {
            if (entry_.exprs.type_of(position) != Type::Index) continue;
            const index::Linear linear = algebra_.linear(position);
            const auto moves_it = [&](Expr variable) { return linear.factor_of(variable) != 0; };
            if (std::ranges::none_of(own_variables_, moves_it)) continue;
            for (const auto& [key, variable] : shared_variables_) {
                if (moves_it(variable.expr)) window_reads_[read].insert(window_reads_[read].end(), {key[1], key[2]});
            }
        }
    }

    /// A loop's variable is made of the parts of its count. In a subscript they must be as exact as they are there.
    void note_exact_parts(Expr count) {
        if (entry_.exprs.constant_of(count)) return;
        exact_parts_.emplace(entry_.exprs.cast(Type::I32, count), exact(count));
        ExprList bounds;
        for_each_node(pipeline_, {count}, [&](Expr part) {
            const Node& node = entry_.exprs[part];
            if (node.op == Op::Cast && node.type == Type::I64 && entry_.exprs.type_of(node.operands[0]) == Type::I32)
                bounds.push_back(node.operands[0]);
        });
        for (const Expr bound : bounds) exact_parts_.emplace(bound, exact(bound));
    }

    /// Likewise for the powers of two and the truth values in a shape, which elsewhere have only an interval.
    void note_powers(const ExprList& shape) {
        ExprList found;
        for_each_node(pipeline_, shape, [&](Expr part) {
            const Node& node = entry_.exprs[part];
            const bool is_shift =
                (node.op == Op::Shl || node.op == Op::Shr) && !entry_.exprs.constant_of(node.operands[1]);
            const bool is_truth = node.op == Op::Cast && entry_.exprs.type_of(node.operands[0]) == Type::Bool;
            if (node.type == Type::I32 && (is_shift || is_truth)) found.push_back(part);
        });
        for (const Expr part : found) exact_parts_.emplace(part, exact(part));
    }

    void start_stage() {
        values_ = sizes_;
        subscripts_ = exact_parts_;
        reductions_.clear();
        shared_variables_.clear();
    }

    Expr bind(Expr variable, Sym replacement) {
        values_[variable] = entry_.exprs.cast(Type::I32, replacement.expr);
        return replacement.expr;
    }

    /// Sibling reductions over one range get one variable, so that what they share is seen to be the same.
    /// The run's checks see only the ranges around an access, so the ends of any other wrap as values do.
    graph::Range bind_range(const graph::Range& range, bool is_checked, bool may_share = true) {
        const Expr begin = (is_checked ? subscript(range.begin) : pipeline_.sym(value(range.begin))).expr;
        const Expr end = (is_checked ? subscript(range.end) : pipeline_.sym(value(range.end))).expr;
        const int64_t low = std::max<int64_t>(algebra_.range(begin).low, INT32_MIN);
        const int64_t high = std::min<int64_t>(algebra_.range(end).high, INT32_MAX) - 1;
        const auto [at, added] = shared_variables_.try_emplace({may_share ? depth_ : ~range.variable, begin, end});
        ++depth_;
        if (added) at->second = algebra_.variable(entry_.exprs.name_of(range.variable), {low, std::max(low, high)});
        return {bind(range.variable, at->second), begin, end, range.reversed};
    }

    void normalise_stage(StageId id) {
        start_stage();
        Stage& stage = entry_.stages[id];
        if (stage.kind == StageKind::Extend) return cut(id);
        if (stage.kind != StageKind::Pure && stage.kind != StageKind::Update) return;
        for (size_t axis = 0; axis < stage.site.size(); ++axis) {
            if (!is_free(stage, axis)) stage.computed_axes |= 1U << axis;
        }
        for (Expr& variable : stage.variables)
            variable = bind(variable, algebra_.variable(entry_.exprs.name_of(variable)));
        own_variables_ = stage.variables;
        for (graph::Range& loop : stage.loops) loop = bind_range(loop, true);
        for (Expr& place : stage.site) place = subscript(place).expr;
        stage.value = value(stage.value);
        if (stage.filter) stage.filter = value(*stage.filter);
        depth_ = 0;
    }

    /// Turns an `Extend` stage into the cut that it continues.
    void cut(StageId id) {
        Stage& stage = entry_.stages[id];
        const Stage& source = entry_.stages[stage.source];
        const bool is_cut_already = source.bounded && source.shape == stage.shape && !extends_[stage.source];
        const Expr outside = stage.border == graph::Border::With ? value(stage.value) : 0;
        const Extended extended = {is_cut_already ? stage.source : id, stage.border, outside};
        stage.variables = pipeline_.variables_over(pipeline_.whole(id));
        stage.value = read(stage.source, stage.variables, stage.location);
        stage.kind = StageKind::Pure;
        stage.bounded = true;
        extends_[id] = extended;
    }

    /// `position` is an index, or a value of 64 bits.
    Sym fold_inside(Expr position, Sym extent, graph::Border border) {
        const Type type = entry_.exprs.type_of(position);
        const auto number = [&](int64_t n) { return entry_.exprs.integer(type, n); };
        const auto op = [&](Op operation, Expr a, Expr b) { return algebra_.op(operation, {a, b}); };
        const Expr size =
            type == Type::Index ? extent.expr : algebra_.cast(type, algebra_.cast(Type::I32, extent.expr));
        const Expr last = op(Op::Sub, size, number(1));
        Expr inside = op(Op::Min, op(Op::Max, position, number(0)), last);
        if (border == graph::Border::Wrap || border == graph::Border::Mirror) inside = op(Op::Rem, position, size);
        if (border == graph::Border::Mirror) {
            const Expr forwards = op(Op::Eq, op(Op::Rem, op(Op::Div, position, size), number(2)), number(0));
            inside = algebra_.op(Op::Select, {forwards, inside, op(Op::Sub, last, inside)});
        }
        if (border == graph::Border::Reflect) {
            const Expr period = op(Op::Max, last, number(1));
            const Expr phase = op(Op::Rem, position, period);
            const Expr forwards = op(Op::Eq, op(Op::Rem, op(Op::Div, position, period), number(2)), number(0));
            inside = op(Op::Min, algebra_.op(Op::Select, {forwards, phase, op(Op::Sub, period, phase)}), last);
        }
        const bool turns_back = border == graph::Border::Mirror || border == graph::Border::Reflect;
        if (type == Type::Index && turns_back && extent.number()) {
            // Once the position's range is known, one turn at each end usually serves, and that needs no division.
            const Sym at = pipeline_.sym(position);
            const int64_t repeats = border == graph::Border::Mirror ? 1 : 0;
            const Sym turned = min(max(at, -at - repeats), (extent - 1) * 2 + repeats - at);
            const Sym nearness = min(at + extent - 1 + repeats, (extent - 1) * 2 + repeats - at);
            const Sym either = select(at_most(pipeline_.number(0), nearness), turned, pipeline_.sym(inside));
            return min(max(either, pipeline_.number(0)), extent - 1);
        }
        if (type == Type::Index) return pipeline_.sym(inside);
        return min(max(pipeline_.sym(entry_.exprs.cast(Type::I32, inside)), pipeline_.number(0)), extent - 1);
    }

    Expr read(StageId id, const ExprList& positions, Location location) {
        const auto& extended = extends_[id];
        if (!extended) return pipeline_.read(id, pipeline_.syms(positions), location);

        const Box box = pipeline_.whole(id);
        Syms subscripts;
        Expr inside = algebra_.boolean(true);
        Sym size = pipeline_.number(1);
        for (size_t axis = 0; axis < box.size(); ++axis) {
            const Sym extent = box[axis].extent();
            const Expr position = positions[axis];
            const Type type = entry_.exprs.type_of(position);
            subscripts.push_back(fold_inside(position, extent, extended->border));
            const Expr limit =
                type == Type::Index ? extent.expr : algebra_.cast(type, algebra_.cast(Type::I32, extent.expr));
            inside = algebra_.op(Op::And, {inside, algebra_.op(Op::Le, {entry_.exprs.integer(type, 0), position})});
            inside = algebra_.op(Op::And, {inside, algebra_.op(Op::Lt, {position, limit})});
            size = min(size, extent);
        }
        const Expr element = pipeline_.read(extended->cut, subscripts, location);
        if (extended->border != graph::Border::With) return element;
        if (size.number())
            return size.number() > 0 ? algebra_.op(Op::Select, {inside, element, extended->outside})
                                     : extended->outside;
        return algebra_.rebuild({Op::If, entry_.stages[id].type}, {inside, element, extended->outside, size.expr});
    }

    /// A subscript of an extended array, which need not fit i32.
    Expr position(Expr expr) {
        const Type type = entry_.exprs.type_of(expr);
        if (algebra_.range(value(expr)).within(Interval::of(Type::I32))) return subscript(expr).expr;
        return algebra_.cast(type == Type::U64 ? type : Type::I64, value(expr));
    }

    Expr value(Expr expr) {
        if (const auto found = values_.find(expr); found != values_.end()) return found->second;
        const Node& node = entry_.exprs[expr];
        ExprList operands = node.operands;
        if (node.op == Op::Read) {
            for (Expr& operand : operands)
                operand = extends_[node.stage()] ? position(operand) : subscript(operand).expr;
            note_windows(node.stage(), operands);
            return values_[expr] = read(node.stage(), operands, node.location);
        }
        if (node.op == Op::Reduce) {
            std::vector<graph::Range> ranges = node.ranges();
            const bool may_share = !holds_known_reduction(operands[0]);
            for (graph::Range& range : ranges) range = bind_range(range, entry_.exprs.reads(operands[0]), may_share);
            reductions_.insert(expr);
            const Expr term = value(operands[0]);
            depth_ -= static_cast<Expr>(ranges.size());
            return values_[expr] = entry_.exprs.reduce(node.reduction(), term, ranges, node.location);
        }
        for (Expr& operand : operands) operand = value(operand);
        return values_[expr] = algebra_.rebuild(node, std::move(operands));
    }

    /// A block's `let` can name a reduction that is then used inside another, whose variables must differ from its own.
    bool holds_known_reduction(Expr term) const {
        bool holds = false;
        if (!reductions_.empty())
            for_each_node(pipeline_, {term}, [&](Expr part) { holds = holds || reductions_.contains(part); });
        return holds;
    }

    /// Whether only the sizes can make it overflow, which the run's checks then see. Hashes and raw data are not so.
    bool is_tame(Sym candidate) {
        constexpr int64_t kLargestFactor = 1 << 20;
        constexpr int64_t kLargestData = 1 << 29;
        const auto& terms = candidate.linear().terms;
        return std::all_of(terms.begin(), terms.end(), [&](const index::Term& term) {
            const int64_t factor = std::abs(term.factor);
            return factor <= kLargestFactor &&
                   (algebra_.is_exact(term.atom) ||
                    algebra_.range(term.atom).within({-kLargestData / factor, kLargestData / factor}));
        });
    }

    /// Takes i32 arithmetic as exact: a run in which it would overflow is refused.
    Sym subscript(Expr expr) {
        if (const auto found = subscripts_.find(expr); found != subscripts_.end()) return found->second;
        const Node& node = entry_.exprs[expr];
        if (node.op == Op::Cast && node.type == Type::I64 && entry_.exprs.type_of(node.operands[0]) == Type::I32)
            return subscript(node.operands[0]);
        Sym result = pipeline_.sym(value(expr));
        const bool shifts_by_constant =
            (node.op == Op::Shl || node.op == Op::Shr) && algebra_.range(node.operands[1]).within({0, 20});
        const bool is_arithmetic =
            (node.op >= Op::Neg && node.op <= Op::Div) || node.op == Op::CeilDiv || shifts_by_constant;
        const bool is_choice = node.op == Op::Min || node.op == Op::Max || node.op == Op::Select;
        if (node.type == Type::I32 && (is_arithmetic || is_choice)) {
            ExprList operands = node.operands;
            for (Expr& operand : operands)
                operand = entry_.exprs.type_of(operand) == Type::Bool ? condition(operand) : subscript(operand).expr;
            const Sym lifted = pipeline_.sym(algebra_.op(node.op, operands));
            if (is_choice || is_tame(lifted)) result = lifted;
        }
        return subscripts_[expr] = result;
    }

    /// In a subscript, a test of position is exact too, so that it can narrow what it selects.
    Expr condition(Expr expr) {
        const Node& node = entry_.exprs[expr];
        if (!is_comparison(node.op) || entry_.exprs.type_of(node.operands[0]) != Type::I32 || entry_.exprs.reads(expr))
            return value(expr);
        return algebra_.op(node.op, {subscript(node.operands[0]).expr, subscript(node.operands[1]).expr});
    }

    /// A signature expression, which never wraps.
    Sym exact(Expr expr) { return pipeline_.sym(exact_value(expr)); }

    Expr exact_value(Expr expr) {
        const Node& node = entry_.exprs[expr];
        if (node.operands.empty()) {
            const Expr leaf = sizes_.contains(expr) ? sizes_[expr] : expr;
            return is_integer(node.type) ? pipeline_.sym(leaf).expr : leaf;
        }
        if (const auto found = exact_values_.find(expr); found != exact_values_.end()) return found->second;
        ExprList operands = node.operands;
        for (Expr& operand : operands) operand = exact_value(operand);
        return exact_values_[expr] =
                   algebra_.rebuild({node.op, is_integer(node.type) ? Type::Index : node.type}, operands);
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    graph::Entry& entry_;
    index::Substitution sizes_;
    index::Substitution values_;
    index::Substitution exact_values_;
    std::unordered_map<Expr, Sym> subscripts_;
    std::unordered_map<Expr, Sym> exact_parts_;
    std::map<std::array<Expr, 3>, Sym> shared_variables_;
    std::vector<std::optional<Extended>> extends_;
    std::unordered_set<Expr> reductions_;  ///< Those of this stage that `values_` has.
    ExprList own_variables_;
    std::map<StageId, ExprList> window_reads_;  ///< The ends of the windows that slide over each stage.
    Expr depth_ = 0;
};

}  // namespace

std::optional<Expr> find_size(graph::Entry& entry, const std::string& name) {
    for (size_t i = 0; i < entry.dimensions.size(); ++i) {
        if (entry.dimensions[i].name == name) return entry.exprs.make({Op::Dimension, Type::I32, i});
    }
    for (size_t i = 0; i < entry.parameters.size(); ++i) {
        const graph::Parameter& parameter = entry.parameters[i];
        if (parameter.name == name && parameter.role == graph::Role::Scalar && is_integer(parameter.type)) {
            return entry.exprs.make({Op::Parameter, parameter.type, i});
        }
    }
    return std::nullopt;
}

std::unique_ptr<Pipeline> normalise(const graph::Entry& entry, const ShapeProfile& profile,
                                    const Multiples& multiples) {
    auto pipeline = std::make_unique<Pipeline>(entry);
    Normaliser normaliser(*pipeline);
    normaliser.fix_sizes(profile);
    normaliser.assume_multiples(multiples);
    normaliser.run();
    normaliser.guess_counts();
    normaliser.guess_windows();
    if (has_conditions_on_indices(entry)) narrow_guarded_reads(*pipeline);
    settle_loops(*pipeline);
    return pipeline;
}

}  // namespace weft
