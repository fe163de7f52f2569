#include "compiler/gradient/speller.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "compiler/bounds/text.h"
#include "compiler/check/builtins.h"
#include "compiler/gradient/functions.h"
#include "compiler/syntax/lexer.h"

namespace weft::gradient {
namespace {

enum Binding : uint8_t { kEither, kBoth, kComparison, kOr, kXor, kAnd, kShift, kSum, kProduct, kUnary, kTightest };

int binding_of(Op op) {
    switch (op) {
        case Op::Or: return kOr;
        case Op::Xor: return kXor;
        case Op::And: return kAnd;
        case Op::Shl:
        case Op::Shr: return kShift;
        case Op::Add:
        case Op::Sub: return kSum;
        default: return is_comparison(op) ? kComparison : kProduct;
    }
}

bool is_reserved(const std::string& name) {
    return std::ranges::count(syntax::keywords(), name) > 0 || check::find_builtin(name) != nullptr ||
           type_named(name) || name == "rev" || name == "load" || name == "_";
}

/// Whether a condition has a test of position that must hold, and so guards the reads under it.
bool guards(const Pipeline& pipeline, Expr condition) {
    const graph::Node& node = pipeline[condition];
    if (node.op == Op::And) return guards(pipeline, node.operands[0]) || guards(pipeline, node.operands[1]);
    return is_comparison(node.op) && pipeline[node.operands[0]].type == Type::Index;
}

/// Such a mask's value has its `let`s inside it.
bool is_guarding_mask(const Pipeline& pipeline, const graph::Node& node) {
    return node.op == Op::Select && is_float(node.type) && pipeline[node.operands[2]].op == Op::Const &&
           guards(pipeline, node.operands[0]);
}

Type in_source(Type type) { return type == Type::Index ? Type::I32 : type; }

}  // namespace

std::string Speller::unused(std::string_view wish) const {
    std::string stem;
    for (const char c : wish) {
        const auto byte = static_cast<unsigned char>(c);
        const bool is_letter = std::isalnum(byte) != 0 || byte >= 0x80;
        if (is_letter || (c != ']' && !stem.ends_with('_'))) stem += is_letter ? c : '_';
    }
    std::string name = stem;
    for (int number = 2; is_reserved(name) || names_.contains(name) || local_names_.contains(name); ++number)
        name = fmt::format("{}_{}", stem, number);
    return name;
}

std::string Speller::claim(std::string_view wish) { return *names_.insert(unused(wish)).first; }

const std::string& Speller::name_of(StageId stage) {
    if (!stages_.contains(stage)) stages_[stage] = claim(pipeline_.stage(stage).name);
    return stages_[stage];
}

const std::string& Speller::name_leaf(Expr leaf, std::string_view wish) {
    if (!leaves_.contains(leaf)) leaves_[leaf] = claim(wish);
    return leaves_[leaf];
}

/// Those of one reduction's term, or of what stands outside all. Operands come first.
ExprList Speller::parts_to_name(Expr root) {
    constexpr int kDeepest = 16;
    std::map<Expr, int> uses;
    const auto inner_parts = [&](Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (node.op == Op::Reduce || lets_.contains(expr)) return ExprList();
        // A guarded read must stand under its guard.
        if (is_guarding_mask(pipeline_, node)) return ExprList{node.operands[0]};
        if (node.op != Op::If) return node.operands;
        ExprList parts = pipeline_[node.operands[1]].op == Op::Read ? pipeline_[node.operands[1]].operands : ExprList();
        parts.push_back(node.operands[0]);
        return parts;
    };
    for (ExprList waiting = {root}; !waiting.empty();) {
        const Expr expr = waiting.back();
        waiting.pop_back();
        if (uses[expr]++ == 0) std::ranges::copy(inner_parts(expr), std::back_inserter(waiting));
    }
    ExprList named;
    std::map<Expr, int> depths;
    for (const auto& [expr, count] : uses) {
        int depth = 0;
        for (const Expr part : inner_parts(expr)) depth = std::max(depth, depths[part] + 1);
        const graph::Node& node = pipeline_[expr];
        const bool is_short = node.op != Op::Reduce &&
                              (node.op == Op::Read || !pipeline_.entry.exprs.reads(expr) ? depth <= 2 : depth == 0);
        if (expr != root && !is_short && node.type != Type::Index && (count > 1 || depth > kDeepest)) {
            named.push_back(expr);
        } else {
            depths[expr] = depth;
        }
    }
    return named;
}

std::string Speller::value(Expr expr) {
    const auto outer = lets_;
    std::string text;
    for (const Expr part : parts_to_name(expr)) {
        const std::string defined = typed(part).text;
        lets_[part] = *local_names_.insert(unused(fmt::format("t{}", local_names_.size()))).first;
        text += fmt::format("let {} = {}; ", lets_[part], defined);
    }
    text = text.empty() ? typed(expr).text : fmt::format("{{ {}{} }}", text, typed(expr).text);
    lets_ = outer;
    return text;
}

std::string Speller::integers(const ExprList& list) {
    std::vector<std::string> texts;
    for (const Expr expr : list) texts.push_back(spell(expr).text);
    return fmt::to_string(fmt::join(texts, ", "));
}

std::string Speller::ranges(const Ranges& list) {
    std::string text;
    for (const graph::Range& range : list) {
        const std::string span = operand(range.begin, kSum) + ".." + operand(range.end, kSum);
        text += fmt::format("{}{} in {}", text.empty() ? " for " : ", ", spell(range.variable).text,
                            range.reversed ? "rev(" + span + ")" : span);
    }
    return text;
}

Speller::Text Speller::typed(Expr expr) {
    const graph::Node& node = pipeline_[expr];
    if (node.op != Op::Const || node.type == Type::Bool) return spell(expr);
    return {fmt::format("{}({})", weft::name_of(in_source(node.type)), spell(expr).text), kTightest};
}

std::string Speller::operand(Expr expr, int least_binding) {
    const Text spelt = spell(expr);
    return spelt.binding < least_binding ? "(" + spelt.text + ")" : spelt.text;
}

Speller::Text Speller::spell(Expr expr) {
    for (const auto* known : {&lets_, &leaves_, &variables_}) {
        if (const auto found = known->find(expr); found != known->end()) return {found->second, kTightest};
    }
    const bool is_index = pipeline_[expr].type == Type::Index && pipeline_[expr].op != Op::Const;
    return is_index && pipeline_.algebra.linear(expr).factor_of(expr) == 0 ? spell_sum(pipeline_.algebra.linear(expr))
                                                                           : spell_whole(expr);
}

Speller::Text Speller::spell_sum(const index::Linear& sum) {
    std::vector<index::Term> terms = sum.terms;
    const int64_t constant = sum.constant;
    std::ranges::stable_partition(terms, [](const index::Term& term) { return term.factor > 0; });
    std::string text;
    for (const auto& [atom, factor] : terms) {
        const bool is_plain = factor == 1 || (factor == -1 && !text.empty());
        text += text.empty() ? (factor < 0 ? "-" : "") : factor < 0 ? " - " : " + ";
        text += (std::abs(factor) == 1 ? "" : fmt::format("{} * ", std::abs(factor))) +
                operand(atom, is_plain ? kProduct : kTightest);
    }
    if (constant != 0) text += fmt::format(" {} {}", constant < 0 ? '-' : '+', std::abs(constant));
    return {text, kSum};
}

Speller::Text Speller::spell_whole(Expr expr) {
    const graph::Node node = pipeline_[expr];
    const std::string_view type = weft::name_of(in_source(node.type));
    switch (node.op) {
        case Op::Const: {
            const std::string text = Scalar{node.type, node.immediate}.to_string();
            return {text == "-nan" ? "nan" : text, text[0] == '-' ? kUnary : kTightest};
        }
        case Op::Variable:
            variables_[expr] = *local_names_.insert(unused(pipeline_.entry.exprs.name_of(expr))).first;
            return {variables_[expr], kTightest};
        case Op::Read: return {fmt::format("{}[{}]", name_of(node.stage()), integers(node.operands)), kTightest};
        case Op::Reduce: {
            const bool is_all = node.reduction() == graph::Reduction::Min;
            const std::string_view name = node.type == Type::Bool
                                              ? (is_all ? "all" : "any")
                                              : kReductionNames[static_cast<size_t>(node.reduction())];
            const std::string spans = ranges(node.ranges());
            return {fmt::format("{}({}{})", name, value(node.operands[0]), spans), kTightest};
        }
        case Op::Cast:
            if (in_source(pipeline_[node.operands[0]].type) == in_source(node.type)) return spell(node.operands[0]);
            return {fmt::format("{}({})", type, typed(node.operands[0]).text), kTightest};
        case Op::Bitcast: return {fmt::format("bitcast({}, {})", typed(node.operands[0]).text, type), kTightest};
        case Op::Call: return spell_call(node);
        default: return spell_operation(node);
    }
}

Speller::Text Speller::spell_call(const graph::Node& call) {
    check_function(pipeline_, call);
    if (!functions_.contains(call.immediate))
        functions_[call.immediate] = claim(pipeline_.entry.functions[call.immediate].code.label + ".derived");
    std::vector<std::string> texts;
    for (const Expr part : call.operands) texts.push_back(typed(part).text);
    return {fmt::format("{}({})", functions_[call.immediate], fmt::join(texts, ", ")), kTightest};
}

Speller::Text Speller::spell_operation(const graph::Node& node) {
    const ExprList& operands = node.operands;
    const auto is_constant = [&](Expr part) { return pipeline_[part].op == Op::Const; };
    if (node.op == Op::Neg || node.op == Op::Not)
        return {(node.op == Op::Neg        ? "-"
                 : node.type == Type::Bool ? "!"
                                           : "~") +
                    operand(operands[0], kTightest),
                kUnary};
    if (node.op == Op::Fma) {
        return {fmt::format("{} * {} + {}", operand(operands[0], kUnary), operand(operands[1], kUnary),
                            operand(operands[2], kUnary)),
                kSum};
    }
    if (node.type == Type::Bool && (node.op == Op::And || node.op == Op::Or)) {
        const int binding = node.op == Op::And ? kBoth : kEither;
        return {fmt::format("{} {} {}", operand(operands[0], binding), node.op == Op::And ? "&&" : "||",
                            operand(operands[1], binding)),
                binding};
    }
    if (const char* infix = infix_of(node.op)) {
        const int binding = binding_of(node.op);
        const bool needs_type = is_constant(operands[0]) && (binding == kShift || is_constant(operands[1]));
        const std::string left =
            needs_type ? typed(operands[0]).text : operand(operands[0], std::max<int>(binding, kOr));
        return {fmt::format("{} {} {}", left, infix, operand(operands[1], binding + 1)), binding};
    }
    if (is_guarding_mask(pipeline_, node)) {
        const std::string condition = spell(operands[0]).text;
        return {fmt::format("select({}, {}, {})", condition, value(operands[1]), spell(operands[2]).text), kTightest};
    }
    const bool is_choice = node.op == Op::Select || node.op == Op::If;
    const bool needs_type =
        node.type != Type::Index && std::all_of(operands.begin() + (is_choice ? 1 : 0), operands.end(), is_constant);
    std::vector<std::string> texts;
    for (const Expr part : operands) texts.push_back((needs_type ? typed(part) : spell(part)).text);
    return {fmt::format("{}({})", is_choice ? "select" : info_of(node.op).name, fmt::join(texts, ", ")), kTightest};
}

}  // namespace weft::gradient
