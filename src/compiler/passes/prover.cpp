#include "compiler/passes/prover.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace weft::passes {
namespace {

using ir::Interval;
using ir::Value;
using ir::Wide;

// A proof is short or absent, so each search is bounded and the pass stays linear.
constexpr int kDeepestProof = 4;
constexpr int kStepsPerProof = 48;

std::optional<LinearForm> plus(std::optional<LinearForm> form, int64_t constant) {
    if (form) form->constant += constant;
    return form;
}

}  // namespace

void Prover::define(Value value, const ir::Facts& facts) {
    if (known_.size() <= value) known_.resize(kernel_.types.size());
    if (known_[value].defined) return;
    known_[value].defined = true;
    known_[value].facts = facts;
}

void Prover::define(const ir::Instruction& instruction, Value result) {
    if (result < known_.size() && known_[result].defined) return;
    const Type type = kernel_.type_of(result);
    define(result, ir::result_facts(kernel_, instruction, type, facts(instruction.operands)));
    if (!is_scalar(instruction.op) && instruction.op != Op::Const) return;
    known_[result].definition = instruction;
    if (!is_integer(type)) return;
    forms_.record(instruction, result);
    ir::restrict_range(known_[result].facts, type, range(forms_[result]));
    if (instruction.operands.size() == 2) define_bounds(instruction, result);
}

/// Ties an atom to its operands.
void Prover::define_bounds(const ir::Instruction& instruction, Value result) {
    const auto add = [&](const std::optional<LinearForm>& form) {
        if (form) known_[result].constraints.push_back(*form);
    };
    const LinearForm self = LinearForm::of_atom(result);
    const LinearForm a = forms_[instruction.operands[0]];
    const LinearForm b = forms_[instruction.operands[1]];
    const Op op = instruction.op;
    if (op == Op::Min || op == Op::Max) {
        const int64_t side = op == Op::Min ? 1 : -1;
        add(LinearForm::combine(side, a, -side, self));
        add(LinearForm::combine(side, b, -side, self));
    } else if ((op == Op::Div || op == Op::CeilDiv) && b.is_constant() && b.constant > 0) {
        const int64_t slack = b.constant - 1;
        add(plus(LinearForm::combine(1, a, -b.constant, self), op == Op::Div ? 0 : slack));
        add(plus(LinearForm::combine(-1, a, b.constant, self), op == Op::Div ? slack : 0));
    } else if (op == Op::Rem && !b.is_constant() && proves_at_least(instruction.operands[1], 1)) {
        add(plus(LinearForm::combine(1, b, -1, self), -1));
    }
}

std::vector<ir::Facts> Prover::facts(const ir::Values& values) const {
    std::vector<ir::Facts> all;
    all.reserve(values.size());
    for (const Value value : values) all.push_back(facts(value));
    return all;
}

const ir::Instruction* Prover::definition(Value value, Op op) const {
    return known_[value].definition.op == op ? &known_[value].definition : nullptr;
}

Interval Prover::range(const LinearForm& form) const {
    Interval sum = {form.constant, form.constant};
    for (const auto [atom, scale] : form.terms()) {
        const Interval term = range(atom);
        sum.low += scale * (scale > 0 ? term.low : term.high);
        sum.high += scale * (scale > 0 ? term.high : term.low);
    }
    return sum;
}

Prover::Known& Prover::changing(Value value) {
    changes_.push_back({value, known_[value].facts, known_[value].constraints.size()});
    return known_[value];
}

void Prover::forget_since(size_t mark) {
    for (; changes_.size() > mark; changes_.pop_back()) {
        Known& known = known_[changes_.back().value];
        known.facts = changes_.back().facts;
        known.constraints.resize(changes_.back().constraints);
    }
}

void Prover::assume(Value condition, bool holds) {
    if (range(condition).is_point()) return;
    ir::restrict_range(changing(condition).facts, Type::Bool, {holds ? 1 : 0, holds ? 1 : 0});
    const ir::Instruction& made = known_[condition].definition;
    if (made.op == Op::Not) return assume(made.operands[0], !holds);
    if (made.op == (holds ? Op::And : Op::Or)) {
        for (const Value operand : made.operands) assume(operand, holds);
    }
    if (!is_comparison(made.op) || !is_integer(kernel_.type_of(made.operands[0]))) return;
    const Value a = made.operands[0];
    const Value b = made.operands[1];
    if (made.op == Op::Lt || made.op == Op::Le) {
        assume_ordered(holds ? a : b, holds ? b : a, (made.op == Op::Lt) == holds ? 1 : 0);
    } else if ((made.op == Op::Eq) == holds) {
        assume_ordered(a, b, 0);
        assume_ordered(b, a, 0);
    } else if (proves_ordered(a, b, 0)) {
        assume_ordered(a, b, 1);
    } else if (proves_ordered(b, a, 0)) {
        assume_ordered(b, a, 1);
    }
}

void Prover::assume_ordered(Value a, Value b, int64_t gap) {
    const Interval lower = range(a);
    const Interval upper = range(b);
    ir::restrict_range(changing(a).facts, kernel_.type_of(a), {lower.low, upper.high - gap});
    ir::restrict_range(changing(b).facts, kernel_.type_of(b), {lower.low + gap, upper.high});
    if (const auto form = plus(LinearForm::combine(1, forms_[b], -1, forms_[a]), -gap)) assume_not_negative(*form);
}

void Prover::assume_not_negative(LinearForm form) {
    // From x < n, where both are multiples of 4, follows x + 3 < n.
    uint64_t moduli = 1ULL << 32U;
    auto remainder = static_cast<uint64_t>(form.constant);
    for (const auto [atom, scale] : form.terms()) {
        moduli |= static_cast<uint64_t>(scale) * facts(atom).modulus;
        remainder += static_cast<uint64_t>(scale) * facts(atom).remainder;
    }
    form.constant -= static_cast<int64_t>(remainder & ((moduli & (0 - moduli)) - 1));
    for (const LinearForm::Term& term : form.terms()) changing(term.atom).constraints.push_back(form);
}

bool Prover::proves_ordered(Value a, Value b, int64_t gap) const {
    if (range(a).high + gap <= range(b).low) return true;
    if (range(a).low + gap > range(b).high) return false;
    return proves_not_negative(plus(LinearForm::combine(1, forms_[b], -1, forms_[a]), -gap));
}

bool Prover::proves_at_least(Value value, int64_t bound) const {
    return range(value).low >= bound || proves_not_negative(plus(forms_[value], -bound));
}

bool Prover::proves_within(const LinearForm& form, Interval limits) const {
    const Interval known = range(form);
    const auto proves = [&](int64_t sign, Wide limit) {
        if (!ir::limits_of(Type::I64).contains({limit, limit})) return false;
        const LinearForm bound = LinearForm::of_constant(static_cast<int64_t>(limit));
        return proves_not_negative(LinearForm::combine(sign, form, -sign, bound));
    };
    return (known.low >= limits.low || proves(1, limits.low)) && (known.high <= limits.high || proves(-1, limits.high));
}

bool Prover::proves_not_negative(const std::optional<LinearForm>& form) const {
    int steps_left = kStepsPerProof;
    return form && (search(*form, 1, steps_left) || search(*form, kDeepestProof, steps_left));
}

/// Cancels one atom at a time against a constraint, until ranges settle what is left.
bool Prover::search(const LinearForm& form, int depth, int& steps_left) const {
    const Interval known = range(form);
    if (known.low >= 0) return true;
    if (known.high < 0 || depth == 0) return false;
    for (auto term = form.terms().rbegin(); term != form.terms().rend(); ++term) {
        const std::vector<LinearForm>& constraints = known_[term->atom].constraints;
        for (const LinearForm& constraint : std::views::reverse(constraints)) {
            const int64_t scale = constraint.scale_of(term->atom);
            if ((scale > 0) != (term->scale > 0)) continue;
            if (--steps_left < 0) return false;
            const int64_t shared = std::gcd(scale, term->scale);
            const int64_t times = std::abs(scale) / shared;
            // A whole number above -1 is not negative.
            const auto rest =
                plus(LinearForm::combine(times, form, -std::abs(term->scale) / shared, constraint), times - 1);
            if (rest && search(*rest, depth - 1, steps_left)) return true;
        }
        if (search_both_operands(form, *term, depth, steps_left)) return true;
    }
    return false;
}

/// A minimum's lower bound, or a maximum's upper one, must hold of each operand.
bool Prover::search_both_operands(const LinearForm& form, LinearForm::Term term, int depth, int& steps_left) const {
    const ir::Instruction* choice = definition(term.atom, term.scale > 0 ? Op::Min : Op::Max);
    if (choice == nullptr || --steps_left < 0) return false;
    const auto rest = LinearForm::combine(1, form, -term.scale, LinearForm::of_atom(term.atom));
    return rest && std::all_of(choice->operands.begin(), choice->operands.end(), [&](Value operand) {
               const auto replaced = LinearForm::combine(1, *rest, term.scale, forms_[operand]);
               return replaced && search(*replaced, depth - 1, steps_left);
           });
}

}  // namespace weft::passes
