#include "compiler/passes/linear_form.h"

namespace weft::passes {
namespace {

using ir::Wide;

// Small enough that a form's range fits `Wide`, and that a constant can be nudged without a check.
constexpr ir::Interval kScales = {-(Wide{1} << 40U), Wide{1} << 40U};
constexpr ir::Interval kConstants = {-(Wide{1} << 62U), Wide{1} << 62U};

bool is_plain(const ir::Instruction& instruction, Type type) {
    return type == Type::Index || (instruction.flags & ir::flag::kPlain) != 0;
}

}  // namespace

LinearForm LinearForm::of_atom(ir::Value atom) {
    LinearForm form;
    form.append({atom, 1});
    return form;
}

LinearForm LinearForm::of_constant(int64_t value) {
    LinearForm form;
    form.constant = value;
    return form;
}

std::optional<LinearForm> LinearForm::combine(int64_t p, const LinearForm& a, int64_t q, const LinearForm& b) {
    const Wide constant = Wide{p} * a.constant + Wide{q} * b.constant;
    if (!kConstants.contains({constant, constant})) return std::nullopt;
    LinearForm sum = of_constant(static_cast<int64_t>(constant));
    for (size_t i = 0, j = 0; i < a.size_ || j < b.size_;) {
        const bool from_a = j == b.size_ || (i < a.size_ && a.terms_[i].atom <= b.terms_[j].atom);
        const ir::Value atom = from_a ? a.terms_[i].atom : b.terms_[j].atom;
        Wide scale = from_a ? Wide{p} * a.terms_[i++].scale : 0;
        if (j < b.size_ && b.terms_[j].atom == atom) scale += Wide{q} * b.terms_[j++].scale;
        if (scale == 0) continue;
        if (sum.size_ == sum.terms_.size() || !kScales.contains({scale, scale})) return std::nullopt;
        sum.append({atom, static_cast<int64_t>(scale)});
    }
    return sum;
}

int64_t LinearForm::scale_of(ir::Value atom) const {
    for (const Term& term : terms()) {
        if (term.atom == atom) return term.scale;
    }
    return 0;
}

std::vector<uint64_t> LinearForm::terms_key() const {
    std::vector<uint64_t> key;
    for (const Term& term : terms()) key.insert(key.end(), {term.atom, static_cast<uint64_t>(term.scale)});
    return key;
}

bool keeps_value(const ir::Kernel& kernel, const ir::Instruction& cast, Type type) {
    if (cast.op != Op::Cast) return false;
    const Type from = kernel.type_of(cast.operands[0]);
    if (!is_integer(from) || !is_integer(type)) return false;
    return is_plain(cast, type) || ir::limits_of(type).contains(ir::limits_of(from));
}

LinearForms::LinearForms(const ir::Kernel& kernel) : kernel_(kernel) {
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        if (instruction.results.size() == 1) record(instruction, instruction.result());
    });
}

LinearForm LinearForms::operator[](ir::Value value) const {
    return value < places_.size() && places_[value] != 0 ? forms_[places_[value] - 1] : LinearForm::of_atom(value);
}

std::optional<LinearForm> LinearForms::unwrapped(const ir::Instruction& instruction, Type type) const {
    if (!is_integer(type)) return std::nullopt;
    if (instruction.op == Op::Const) {
        const Wide value = ir::wide_of({type, instruction.immediate});
        if (!kConstants.contains({value, value})) return std::nullopt;
        return LinearForm::of_constant(static_cast<int64_t>(value));
    }
    if (!is_scalar(instruction.op) || !is_integer(kernel_.type_of(instruction.operands[0]))) return std::nullopt;
    const LinearForm a = (*this)[instruction.operands.front()];
    const LinearForm b = (*this)[instruction.operands.back()];
    switch (instruction.op) {
        case Op::Cast: return a;
        case Op::Neg: return LinearForm::combine(-1, a, 0, {});
        case Op::Add: return LinearForm::combine(1, a, 1, b);
        case Op::Sub: return LinearForm::combine(1, a, -1, b);
        case Op::Mul:
            if (a.is_constant()) return LinearForm::combine(a.constant, b, 0, {});
            return b.is_constant() ? LinearForm::combine(b.constant, a, 0, {}) : std::nullopt;
        default: return std::nullopt;
    }
}

void LinearForms::record(const ir::Instruction& instruction, ir::Value result) {
    const Type type = kernel_.type_of(result);
    const bool exact = instruction.op == Op::Const || keeps_value(kernel_, instruction, type) ||
                       (instruction.op == Op::Neg ? type == Type::Index : is_plain(instruction, type));
    const std::optional<LinearForm> form = exact ? unwrapped(instruction, type) : std::nullopt;
    if (!form) return;
    if (places_.size() <= result) places_.resize(kernel_.types.size());
    forms_.push_back(*form);
    places_[result] = static_cast<uint32_t>(forms_.size());
}

}  // namespace weft::passes
