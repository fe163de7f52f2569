#include "compiler/analysis/contraction.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/bounds/accesses.h"

namespace weft {
namespace {

constexpr size_t kMostOperands = 3;  // On each side.
constexpr int64_t kShortRange = 8;

bool depends_on_any(Pipeline& pipeline, Expr expr, const ExprList& variables) {
    return std::any_of(variables.begin(), variables.end(),
                       [&](Expr variable) { return pipeline.algebra.depends_on(expr, variable); });
}

/// The variables of the term that no read shares with any of `others`.
ExprList apart_from(Pipeline& pipeline, Expr term, ExprList variables, const ExprList& others) {
    std::erase_if(variables, [&](Expr variable) { return !pipeline.algebra.depends_on(term, variable); });
    for (const Access& access : accesses_in(pipeline, {term})) {
        if (!depends_on_any(pipeline, access.read, others)) continue;
        std::erase_if(variables, [&](Expr variable) { return pipeline.algebra.depends_on(access.read, variable); });
    }
    return variables;
}

/// Takes the largest parts that belong to one side. Fails where the sides meet in anything but arithmetic.
bool collect_operands(Pipeline& pipeline, Expr expr, Contraction& found, std::unordered_set<Expr>& seen) {
    const graph::Node& node = pipeline[expr];
    if (!seen.insert(expr).second) return true;
    if (pipeline.algebra.variables_of(expr).empty() && !pipeline.entry.exprs.reads(expr)) return true;
    if (node.type == Type::Index) return false;
    const bool is_left = !depends_on_any(pipeline, expr, found.columns);
    // Packing a product would round it before its sum.
    if (!node.is_fusible() && (is_left || !depends_on_any(pipeline, expr, found.rows))) {
        (is_left ? found.left : found.right).push_back(expr);
        return true;
    }
    return is_scalar(node.op) && std::all_of(node.operands.begin(), node.operands.end(), [&](Expr operand) {
               return collect_operands(pipeline, operand, found, seen);
           });
}

bool has_steady_ranges(Pipeline& pipeline, const Contraction& found) {
    ExprList moving;
    for (const graph::Range& range : found.ranges) moving.push_back(range.variable);
    const auto is_steady = [&](Expr end) {
        return pipeline.algebra.is_exact(end) && !depends_on_any(pipeline, end, moving);
    };
    return std::all_of(found.ranges.begin(), found.ranges.end(),
                       [&](const graph::Range& range) { return is_steady(range.begin) && is_steady(range.end); });
}

void put_long_range_last(Pipeline& pipeline, std::vector<graph::Range>& ranges) {
    const auto length = [&](const graph::Range& range) {
        return pipeline.estimate(pipeline.sym(range.end) - pipeline.sym(range.begin));
    };
    if (length(ranges.back()) >= kShortRange) return;
    const auto longest = std::max_element(ranges.begin(), ranges.end(),
                                          [&](const auto& a, const auto& b) { return length(a) < length(b); });
    if (length(*longest) >= kShortRange) std::rotate(longest, longest + 1, ranges.end());
}

}  // namespace

std::optional<Contraction> as_contraction(Pipeline& pipeline, Expr reduce, const ExprList& variables) {
    const graph::Node& node = pipeline[reduce];
    if (variables.size() < 2 || node.reduction() >= graph::Reduction::ArgMin || node.is_in_order()) return std::nullopt;
    Contraction found{reduce, node.operands[0], node.ranges()};
    // A variable with which the ranges move can only pick one of a batch.
    ExprList others = variables;
    std::erase_if(others, [&](Expr variable) {
        return std::ranges::any_of(found.ranges, [&](const graph::Range& range) {
            return pipeline.algebra.depends_on(range.begin, variable) ||
                   pipeline.algebra.depends_on(range.end, variable);
        });
    });
    if (others.empty() || others.back() != variables.back()) return std::nullopt;
    found.rows = apart_from(pipeline, found.term, {others.begin(), others.end() - 1}, {variables.back()});
    std::erase_if(others, [&](Expr variable) { return std::count(found.rows.begin(), found.rows.end(), variable); });
    found.columns = apart_from(pipeline, found.term, others, found.rows);
    if (found.rows.empty() || found.columns.empty() || found.columns.back() != variables.back()) return std::nullopt;
    std::unordered_set<Expr> seen;
    if (!has_steady_ranges(pipeline, found) || !collect_operands(pipeline, found.term, found, seen))
        return std::nullopt;
    const auto is_few = [](const ExprList& operands) { return !operands.empty() && operands.size() <= kMostOperands; };
    if (!is_few(found.left) || !is_few(found.right)) return std::nullopt;

    if (!(pipeline.strict_float && is_float(node.type))) put_long_range_last(pipeline, found.ranges);
    const graph::Node& term = pipeline[found.term];
    found.is_sum_of_products = node.reduction() == graph::Reduction::Sum && term.op == Op::Mul &&
                               std::count(term.operands.begin(), term.operands.end(), found.left[0]) == 1 &&
                               std::count(term.operands.begin(), term.operands.end(), found.right[0]) == 1;
    return found;
}

Expr narrow_form(const Pipeline& pipeline, Expr operand) {
    const graph::Node& node = pipeline[operand];
    if (node.op != Op::Cast) return operand;
    const Type from = pipeline[node.operands[0]].type;
    const bool widens = (node.type == Type::F32 && is_half(from)) || (node.type == Type::I32 && from == Type::I8);
    return widens ? node.operands[0] : operand;
}

std::optional<Type> matrix_type(const Pipeline& pipeline, const Contraction& contraction) {
    const Type sum = pipeline[contraction.reduce].type;
    const Type left = pipeline[narrow_form(pipeline, contraction.left[0])].type;
    const Type right = pipeline[narrow_form(pipeline, contraction.right[0])].type;
    const bool fits = contraction.is_sum_of_products && left == right && left != sum;
    return fits && !(pipeline.strict_float && is_float(sum)) ? std::optional(left) : std::nullopt;
}

int weight_block(Pipeline& pipeline, const ExprList& operands) {
    const std::vector<Access> accesses = accesses_in(pipeline, operands);
    const auto block_of = [&](const Access& access) {
        const StageId id = pipeline[access.read].stage();
        const auto& stored = pipeline.stage(id).stored;
        if (stored) return static_cast<int>(stored->block);
        const bool is_copy = pipeline.always_stored.contains(id) && pipeline.stage(id).name.ends_with(kFiltersSuffix);
        return is_copy ? static_cast<int>(pipeline.estimate(pipeline.region(id).box.back().extent())) : 0;
    };
    return accesses.empty() ? 0 : block_of(std::ranges::max(accesses, {}, block_of));
}

bool reads_weights_in_place(Pipeline& pipeline, const Contraction& contraction) {
    return contraction.is_sum_of_products && contraction.columns.size() == 1 &&
           pipeline[contraction.right[0]].op == Op::Read && weight_block(pipeline, contraction.right) != 0;
}

bool is_denser_along(Pipeline& pipeline, const ExprList& operands, Expr first, Expr second) {
    int balance = 0;
    for (const Access& access : accesses_in(pipeline, operands)) {
        const graph::Node& read = pipeline[access.read];
        if (read.operands.empty()) continue;
        // An array that lacks one of the two is small beside one that has both.
        const bool has_both =
            pipeline.algebra.depends_on(access.read, first) && pipeline.algebra.depends_on(access.read, second);
        const int weight = has_both ? 16 : 1;
        if (pipeline.algebra.depends_on(read.operands.back(), first)) balance += weight;
        if (pipeline.algebra.depends_on(read.operands.back(), second)) balance -= weight;
    }
    return balance > 0;
}

}  // namespace weft
