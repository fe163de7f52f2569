// Sums of narrow integers in fewer than 32 bits.
#include <algorithm>
#include <map>

#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

bool is_narrow(Type type) { return is_integer(type) && bits_of(type) < 32; }
bool is_word(Type type) { return type == Type::I32 || type == Type::U32; }

class Narrower {
  public:
    explicit Narrower(Pipeline& pipeline)
        : pipeline_(pipeline), algebra_(pipeline.algebra), used_bits_(pipeline.entry.stages.size()) {
        for (const StageId id : pipeline.order) {
            if (is_in_place(pipeline.stage(id))) used_bits_[pipeline.stage(id).source] = 32;
        }
    }

    void run() {
        for (auto id = pipeline_.order.rbegin(); id != pipeline_.order.rend(); ++id) {
            Stage& stage = pipeline_.stage(*id);
            if (const auto type = choose_type(*id)) {
                types_[*id] = *type;
                stage.value = low_bits(stage.value, *type);
            }
            for (Expr* expr : expressions_of(stage)) *expr = push_casts_inwards(*expr);
            note_uses(roots_of(stage));
        }
        for (const auto& [id, type] : types_) pipeline_.stage(id).type = type;
        index::Substitution memo;
        for (const StageId id : pipeline_.order) {
            for (Expr* expr : expressions_of(pipeline_.stage(id)))
                *expr = transform(pipeline_, *expr, memo, [&](Expr part) { return with_new_types(part); });
        }
    }

  private:
    std::optional<Type> choose_type(StageId id) {
        const Stage& stage = pipeline_.stage(id);
        if (stage.kind != StageKind::Pure || !stage.stands_for) return std::nullopt;
        if (used_bits_[id] <= bits_of(*stage.stands_for)) return stage.stands_for;
        const bool is_updated = std::ranges::any_of(pipeline_.order, [&](StageId other) {
            return is_in_place(pipeline_.stage(other)) && pipeline_.stage(other).source == id;
        });
        return is_updated ? std::nullopt : type_that_fits(stage.value);
    }

    std::optional<Type> type_that_fits(Expr value) {
        const Type half = integer_type(16, is_signed(pipeline_[value].type));
        return algebra_.range(value).within(index::Interval::of(half)) ? std::optional(half) : std::nullopt;
    }

    /// Whether the low bits of the result depend only on the low bits of the operands that have its type.
    bool keeps_low_bits_apart(const graph::Node& node) const {
        if (node.op == Op::Reduce) return node.reduction() < graph::Reduction::Min;
        if (node.op == Op::Shl) return algebra_.range(node.operands[1]).within({0, 7});
        return node.op == Op::Neg || node.op == Op::Not || (node.op >= Op::Add && node.op <= Op::Mul) ||
               (node.op >= Op::And && node.op <= Op::Xor) || node.op == Op::Select || node.op == Op::If;
    }

    /// Whether an expression is a narrow sum, or follows from one by such operations.
    bool holds_narrow_sum(Expr expr) {
        if (const auto found = holds_sum_.find(expr); found != holds_sum_.end()) return found->second;
        const graph::Node& node = pipeline_[expr];
        if (node.op == Op::Read) return pipeline_.stage(node.stage()).stands_for.has_value();
        if (!is_word(node.type) || !keeps_low_bits_apart(node)) return false;
        const graph::Node& first = pipeline_[node.operands[0]];
        const bool widens_terms =
            node.op == Op::Reduce && first.op == Op::Cast && is_narrow(pipeline_[first.operands[0]].type);
        const bool holds =
            widens_terms || std::ranges::any_of(node.operands, [&](Expr operand) { return holds_narrow_sum(operand); });
        return holds_sum_[expr] = holds;
    }

    /// Returns `expr` cast to `type`, computed in that type as far as possible.
    Expr low_bits(Expr expr, Type type) {
        if (const auto found = low_bits_.find({expr, type}); found != low_bits_.end()) return found->second;
        graph::Node node = pipeline_[expr];
        const bool was_narrow = node.op == Op::Cast && is_narrow(pipeline_[node.operands[0]].type);
        if (!keeps_low_bits_apart(node)) return algebra_.cast(type, was_narrow ? node.operands[0] : expr);
        ExprList operands = node.operands;
        for (Expr& operand : operands) {
            if (pipeline_[operand].type == node.type) operand = low_bits(operand, type);
        }
        node.type = type;
        return low_bits_[{expr, type}] = algebra_.rebuild(node, std::move(operands));
    }

    Expr push_casts_inwards(Expr root) {
        return transform(pipeline_, root, pushed_, [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            const bool cuts_sum = node.op == Op::Cast && is_narrow(node.type) && holds_narrow_sum(node.operands[0]);
            return cuts_sum ? low_bits(node.operands[0], node.type) : expr;
        });
    }

    void note_uses(const ExprList& roots) {
        const auto note = [&](Expr operand, int bits) {
            if (pipeline_[operand].op != Op::Read) return;
            int& used = used_bits_[pipeline_[operand].stage()];
            used = std::max(used, bits);
        };
        for (const Expr root : roots) note(root, 32);
        for_each_node(pipeline_, roots, [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            for (const Expr operand : node.operands)
                note(operand, node.op == Op::Cast && is_narrow(node.type) ? bits_of(node.type) : 32);
        });
    }

    Expr with_new_types(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (node.op == Op::Read && types_.contains(node.stage()))
            return widen(node.type, pipeline_.read(node.stage(), pipeline_.syms(node.operands), node.location));
        if (node.op == Op::Cast && is_narrow(node.type) && pipeline_[node.operands[0]].op == Op::Cast &&
            is_word(pipeline_[node.operands[0]].type))
            return low_bits(node.operands[0], node.type);
        return is_word(node.type) ? in_halves(expr) : expr;
    }

    /// Keeps a narrow sum that fits 16 bits, and whatever follows from it and fits too, in 16-bit lanes.
    Expr in_halves(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        const auto is_widened = [&](Expr operand) { return widened_.contains(operand); };
        const bool follows = node.op == Op::Reduce ? holds_narrow_sum(expr) || is_widened(node.operands[0])
                                                   : std::ranges::any_of(node.operands, is_widened);
        const auto half = follows ? type_that_fits(expr) : std::nullopt;
        if (!half) return expr;
        if (keeps_low_bits_apart(node)) return widen(node.type, low_bits(expr, *half));
        const bool is_exact_in_halves =
            (node.op == Op::Div || node.op == Op::Shr || node.op == Op::Min || node.op == Op::Max) &&
            std::ranges::all_of(node.operands, [&](Expr operand) { return type_that_fits(operand).has_value(); });
        if (!is_exact_in_halves) return expr;
        return widen(node.type,
                     algebra_.op(node.op, {low_bits(node.operands[0], *half), low_bits(node.operands[1], *half)}));
    }

    Expr widen(Type word, Expr narrow) { return *widened_.insert(algebra_.cast(word, narrow)).first; }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    std::vector<int> used_bits_;     ///< Of each stage's elements, by the readers so far.
    std::map<StageId, Type> types_;  ///< Of the stages that are narrowed.
    std::unordered_map<Expr, bool> holds_sum_;
    std::map<std::pair<Expr, Type>, Expr> low_bits_;
    index::Substitution pushed_;
    std::unordered_set<Expr> widened_;  ///< Casts to 32 bits of what has been narrowed.
};

}  // namespace

void narrow_sums(Pipeline& pipeline) { Narrower(pipeline).run(); }

}  // namespace weft::transforms
