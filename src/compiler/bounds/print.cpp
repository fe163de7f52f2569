#include "compiler/bounds/text.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/normalise.h"

namespace weft {

const char* infix_of(Op op) {
    switch (op) {
        case Op::Add: return "+";
        case Op::Sub: return "-";
        case Op::Mul: return "*";
        case Op::Div: return "/";
        case Op::Rem: return "%";
        case Op::Shl: return "<<";
        case Op::Shr: return ">>";
        case Op::And: return "&";
        case Op::Or: return "|";
        case Op::Xor: return "^";
        case Op::Eq: return "==";
        case Op::Ne: return "!=";
        case Op::Lt: return "<";
        case Op::Le: return "<=";
        default: return nullptr;
    }
}

namespace {

class Printer {
  public:
    Printer(Pipeline& pipeline, int64_t most_nodes) : pipeline_(pipeline), budget_(most_nodes) {}

    std::string print() {
        std::map<std::string, int> counts;
        for (const StageId id : pipeline_.order) {
            const std::string& name = pipeline_.stage(id).name;
            stage_names_[id] = ++counts[name] == 1 ? name : fmt::format("{}#{}", name, counts[name]);
        }
        std::string text = print_signature();
        for (const StageId id : pipeline_.order) text += print_stage(id);
        return text;
    }

    std::string spell(Expr expr) {
        if (--budget_ < 0) return "...";
        if (const auto shared = shared_.find(expr); shared != shared_.end()) return shared->second;
        const graph::Node& node = pipeline_[expr];
        if (is_sum(expr)) return spell_sum(pipeline_.algebra.linear(expr));
        switch (node.op) {
            case Op::Const: return Scalar{node.type, node.immediate}.to_string();
            case Op::Dimension:
            case Op::Turn:
            case Op::Parameter:
                return is_integer(node.type) ? fmt::format("{}({})", weft::name_of(node.type), name_of_size(node))
                                             : name_of_size(node);
            case Op::Variable: return name_of_variable(expr);
            case Op::Read: return fmt::format("{}[{}]", name_of(node.stage()), spell_all(node.operands));
            case Op::Call: return fmt::format("call{}({})", node.immediate, spell_all(node.operands));
            case Op::Cast:
            case Op::Bitcast:
                if (node.type == Type::Index && pipeline_[node.operands[0]].operands.empty() &&
                    pipeline_[node.operands[0]].op != Op::Read)
                    return name_of_size(pipeline_[node.operands[0]]);
                return fmt::format("{}{}({})", node.op == Op::Cast ? "" : "as_", weft::name_of(node.type),
                                   spell(node.operands[0]));
            case Op::Reduce:
                return fmt::format("{}({}{})", kReductionNames[static_cast<size_t>(node.reduction())],
                                   spell_typed(node.operands[0]), spell_ranges(node.ranges()));
            case Op::Select:
                if (node.type == Type::Index || pipeline_[node.operands[2]].op != Op::Const) break;
                return fmt::format("select({}, {}, {})", spell(node.operands[0]), spell_typed(node.operands[1]),
                                   spell(node.operands[2]));
            default: break;
        }
        const char* infix = infix_of(node.op);
        if (infix == nullptr) return fmt::format("{}({})", info_of(node.op).name, spell_all(node.operands));
        const std::string text = fmt::format("{} {} {}", operand(node.operands[0]), infix, operand(node.operands[1]));
        return node.is_fusible() ? "fusible(" + text + ")" : text;
    }

  private:
    /// For a place where no other operand gives a constant its type.
    std::string spell_typed(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        return node.op == Op::Const ? fmt::format("{}({})", weft::name_of(node.type), spell(expr)) : spell(expr);
    }

    std::string name_of_size(const graph::Node& leaf) const {
        if (leaf.op == Op::Turn) return fmt::format("turn{}", leaf.immediate);
        return leaf.op == Op::Dimension ? pipeline_.entry.dimensions[leaf.immediate].name
                                        : pipeline_.entry.parameters[leaf.immediate].name;
    }

    /// Two variables of a stage that have one name are told apart by primes.
    std::string name_of_variable(Expr variable) {
        const auto [found, is_new] = variable_names_.try_emplace(variable, pipeline_.entry.exprs.name_of(variable));
        while (is_new && (find_size(pipeline_.entry, found->second) || !taken_names_.insert(found->second).second))
            found->second += "'";
        return found->second;
    }

    std::string print_signature() {
        std::string text;
        for (const graph::Parameter& parameter : pipeline_.entry.parameters) {
            text += fmt::format("{} {}: {}", kRoleNames[static_cast<size_t>(parameter.role)], parameter.name,
                                weft::name_of(parameter.type));
            ExprList shape;
            for (const graph::Extent& extent : parameter.shape) shape.push_back(extent.value);
            if (parameter.role != graph::Role::Scalar) text += "[" + spell_all(shape) + "]";
            if (parameter.result && stage_names_.contains(*parameter.result))
                text += " = " + name_of(*parameter.result);
            text += "\n";
        }
        return text + "\n";
    }

    std::string name_of(StageId id) { return stage_names_.contains(id) ? stage_names_[id] : pipeline_.stage(id).name; }

    bool is_sum(Expr expr) {
        if (pipeline_[expr].type != Type::Index) return false;
        const index::Linear& form = pipeline_.algebra.linear(expr);
        return !form.terms.empty() && form.factor_of(expr) == 0;
    }

    std::string operand(Expr expr) {
        const bool is_infix =
            infix_of(pipeline_[expr].op) != nullptr && !shared_.contains(expr) && !pipeline_[expr].is_fusible();
        return is_infix ? "(" + spell(expr) + ")" : spell(expr);
    }

    std::string spell_sum(const index::Linear& form) {
        std::string text;
        const auto append = [&](int64_t factor, const std::string& part) {
            text += (factor < 0 ? text.empty() ? "-" : " - " : text.empty() ? "" : " + ") + part;
        };
        for (const index::Term& term : std::vector(form.terms)) {
            const int64_t size = std::abs(term.factor);
            append(term.factor, size == 1 ? operand(term.atom) : fmt::format("{} * {}", size, operand(term.atom)));
        }
        if (form.constant != 0) append(form.constant, std::to_string(std::abs(form.constant)));
        return text;
    }

    std::string spell_all(const ExprList& exprs) {
        std::vector<std::string> parts;
        for (const Expr expr : exprs) parts.push_back(spell(expr));
        return fmt::format("{}", fmt::join(parts, ", "));
    }

    std::string spell_ranges(const std::vector<graph::Range>& ranges) {
        std::string text;
        for (const graph::Range& range : ranges) {
            const std::string ends = spell(range.begin) + ".." + spell(range.end);
            text += fmt::format("{} {} in {}", text.empty() ? " for" : ",", spell(range.variable),
                                range.reversed ? "rev(" + ends + ")" : ends);
        }
        return text;
    }

    /// Names each part that is used twice and is not small, which keeps the text linear in the graph.
    std::string name_shared_parts(const ExprList& roots) {
        constexpr int64_t kMostRepeatedNodes = 12;
        std::unordered_map<Expr, int> uses;
        for_each_node(pipeline_, roots, [&](Expr expr) {
            for (const Expr part : pipeline_[expr].operands) ++uses[part];
        });
        std::unordered_map<Expr, int64_t> sizes;
        std::string text;
        shared_.clear();
        for_each_node(pipeline_, roots, [&](Expr expr) {
            int64_t size = 1;
            for (const Expr part : pipeline_[expr].operands) size += sizes[part];
            const bool is_named = uses[expr] > 1 && size > kMostRepeatedNodes && !is_sum(expr);
            sizes[expr] = is_named ? 1 : size;
            if (!is_named) return;
            const std::string name = fmt::format("${}", shared_.size());
            text += fmt::format("    {} = {}\n", name, spell(expr));
            shared_[expr] = name;
        });
        return text;
    }

    std::string print_definition(StageId id) {
        Stage& stage = pipeline_.stage(id);
        if (stage.kind == StageKind::Stepped) {
            std::vector<std::string> steps;
            for (const StageId step : stage.steps) steps.push_back(name_of(step));
            return fmt::format("    {}{}\n", fmt::join(steps, ", "), spell_ranges(stage.loops));
        }
        if (stage.stored) {
            return fmt::format("    [{}] load [{}]{}\n", spell_all(stage.shape.value_or(ExprList{})),
                               fmt::join(stage.stored->axes, ", "),
                               stage.stored->block == 0 ? "" : fmt::format(" in blocks of {}", stage.stored->block));
        }
        if (stage.kind == StageKind::Table) {
            std::vector<std::string> values;
            for (const uint64_t bits : stage.data) values.push_back(Scalar{stage.type, bits}.to_string());
            return fmt::format("    [{}] of {}\n", spell_all(stage.shape.value_or(ExprList{})),
                               fmt::join(values, ", "));
        }
        if (expressions_of(stage).empty()) return "";
        for (const Expr variable : stage.variables) name_of_variable(variable);
        const std::string parts = name_shared_parts(roots_of(stage));
        const std::string places =
            spell_all(pipeline_.is_displaced(id) ? pipeline_.steps.at(id).site : places_of(stage));
        const std::string value = spell(stage.value);
        return fmt::format("{}    [{}] = {}{}\n", parts, places, value, spell_ranges(stage.loops));
    }

    std::string print_stage(StageId id) {
        const Stage& stage = pipeline_.stage(id);
        shared_.clear();
        variable_names_.clear();
        taken_names_.clear();
        std::vector<std::string> axes;
        for (const Bounds& bounds : pipeline_.region(id).box)
            axes.push_back(spell(bounds.low.expr) + ".." + spell((bounds.high + 1).expr));
        std::string head = fmt::format(
            "{} {}: {}[{}]", pipeline_.steps.contains(id) ? "step" : kStageKindNames[static_cast<size_t>(stage.kind)],
            name_of(id), weft::name_of(stage.type), fmt::join(axes, ", "));
        if (is_in_place(stage)) head += " from " + name_of(stage.source);
        if (stage.kind == StageKind::Carried) {
            head += fmt::format(" for turn{} in 0..{}", stage.loop, spell(pipeline_.entry.loops[stage.loop].count));
        }
        if (pipeline_.overwrites.contains(id)) head += " over " + name_of(pipeline_.overwrites.at(id));
        if (pipeline_.homes.contains(id)) head += " in " + pipeline_.entry.parameters[pipeline_.homes[id]].name;
        if (const auto ring = pipeline_.rings.find(id); ring != pipeline_.rings.end())
            head += fmt::format(" ring({} {})", ring->second.axis, ring->second.planes);
        return head + "\n" + print_definition(id);
    }

    Pipeline& pipeline_;
    int64_t budget_;
    std::unordered_map<StageId, std::string> stage_names_;
    std::unordered_map<Expr, std::string> shared_;
    std::unordered_map<Expr, std::string> variable_names_;
    std::set<std::string> taken_names_;
};

}  // namespace

std::string print(Pipeline& pipeline) { return Printer(pipeline, INT64_MAX).print(); }

std::string spell(Pipeline& pipeline, Expr expr) {
    constexpr int64_t kMostNodes = 60;
    return Printer(pipeline, kMostNodes).spell(expr);
}

}  // namespace weft
