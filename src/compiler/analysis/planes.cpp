#include "compiler/analysis/planes.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft {
namespace {

struct Chooser {
    Pipeline& pipeline;
    Expr read;
    ChoiceOfPlanes choice;

    Expr shifted(Sym planes) const {
        Syms at = pipeline.syms(pipeline[read].operands);
        at[choice.axis] = at[choice.axis] + planes;
        return pipeline.read(pipeline[read].stage(), at);
    }

    /// What is read when the selector has this value.
    Expr plane(int64_t value) const { return shifted(pipeline.number(value) - choice.selector); }

    Expr compare(Op op, int64_t left, Sym right) const {
        return pipeline.algebra.op(op, {pipeline.number(left).expr, right.expr});
    }

    Expr select(Expr test, Expr then, Expr otherwise) const {
        return pipeline.algebra.op(Op::Select, {test, then, otherwise});
    }

    Expr alone() const {
        Expr chosen = plane(choice.values.low);
        for (int64_t value = choice.values.low + 1; value <= choice.values.high; ++value)
            chosen = select(compare(Op::Eq, value, choice.selector), plane(value), chosen);
        return chosen;
    }

    /// Of two neighbouring planes one is even and one is odd. Two reads share the choice of each, and then swap.
    Expr in_pair(bool is_upper) const {
        const auto among_every_other = [&](int64_t first) {
            Expr chosen = plane(first - is_upper);
            for (int64_t value = first + 2; value <= choice.values.high + 1; value += 2)
                chosen = select(compare(Op::Lt, value - 2, choice.selector), plane(value - is_upper), chosen);
            return chosen;
        };
        const Expr even = among_every_other(choice.values.low);
        const Expr odd = among_every_other(choice.values.low + 1);
        const Expr starts_even = compare(Op::Eq, 0, (choice.selector - choice.values.low) % 2);
        return is_upper ? select(starts_even, odd, even) : select(starts_even, even, odd);
    }

    /// A run of reads from neighbouring planes is paired from its lowest.
    Expr choose(const std::unordered_set<Expr>& choices) const {
        constexpr int64_t kFewestToPair = 4;
        if (choice.values.high - choice.values.low + 1 < kFewestToPair) return alone();
        int64_t below = 0;
        while (choices.contains(shifted(pipeline.number(-below - 1)))) ++below;
        const bool is_upper = below % 2 == 1;
        return is_upper || choices.contains(shifted(pipeline.number(1))) ? in_pair(is_upper) : alone();
    }
};

/// Whether the last axis is a few channels, of an array that is not sure to fit a CPU's registers as a table.
bool has_few_channels(Pipeline& pipeline, StageId id) {
    constexpr int64_t kLargestTable = 256;
    const Box& box = pipeline.region(id).box;
    int64_t entries = 1;
    for (const Bounds& bounds : box)
        entries = std::min(entries * bounds.extent().number().value_or(INT32_MAX), kLargestTable + 1);
    return row_axis(box) != box.size() - 1 && entries > kLargestTable;
}

}  // namespace

std::optional<ChoiceOfPlanes> as_choice_of_planes(Pipeline& pipeline, Expr read) {
    constexpr int64_t kMostPlanes = 12;
    const graph::Node& node = pipeline[read];
    std::optional<ChoiceOfPlanes> choice;
    for (size_t axis = 0; axis < node.operands.size(); ++axis) {
        const Sym subscript = pipeline.sym(node.operands[axis]);
        if (pipeline.algebra.is_exact(subscript.expr)) continue;
        const Bounds& bounds = pipeline.region(node.stage()).box[axis];
        const index::Interval present = {bounds.low.number().value_or(1), bounds.high.number().value_or(0)};
        const bool is_few =
            pipeline.algebra.range(subscript.expr).within(present) && present.high - present.low < 2 * kMostPlanes;
        if (choice || !is_few || (axis + 1 == node.operands.size() && !has_few_channels(pipeline, node.stage())) ||
            pipeline.stage(node.stage()).kind == StageKind::Update)
            return std::nullopt;
        const Sym selector = subscript - subscript.linear().constant;
        choice = {axis, selector, pipeline.algebra.range(selector.expr)};
    }
    return choice && choice->values.high - choice->values.low < kMostPlanes ? choice : std::nullopt;
}

std::optional<size_t> chosen_plane_axis(Pipeline& pipeline, Expr read) {
    const ExprList& subscripts = pipeline[read].operands;
    const auto is_chosen = [&](Expr subscript) { return !pipeline.algebra.is_exact(subscript); };
    if (std::ranges::count_if(subscripts, is_chosen) != 1) return std::nullopt;
    const auto axis = static_cast<size_t>(std::ranges::find_if(subscripts, is_chosen) - subscripts.begin());
    return axis < row_axis(pipeline, pipeline[read].stage()) ? std::optional(axis) : std::nullopt;
}

Expr select_planes(Pipeline& pipeline, Expr root) {
    std::unordered_set<Expr> choices;
    for_each_node(pipeline, {root}, [&](Expr expr) {
        if (pipeline[expr].op == Op::Read && as_choice_of_planes(pipeline, expr)) choices.insert(expr);
    });
    if (choices.empty()) return root;
    index::Substitution memo;
    return transform(pipeline, root, memo, [&](Expr expr) {
        const auto choice = pipeline[expr].op == Op::Read ? as_choice_of_planes(pipeline, expr) : std::nullopt;
        return choice ? Chooser{pipeline, expr, *choice}.choose(choices) : expr;
    });
}

}  // namespace weft
