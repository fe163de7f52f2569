// Fourier-Motzkin elimination, with each constraint tightened to the integers.
#include "compiler/index/constraints.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace weft::index {
namespace {

constexpr size_t kMostRows = 400;
constexpr int kMostCases = 2000;
constexpr int64_t kLargestBound = 1 << 24;  // Wider ranges tell nothing, and would overflow.

struct System {
    std::vector<Linear> zeros;
    std::vector<Linear> margins;
};

Linear difference(Linear a, const Linear& b, int64_t factor = 1) {
    a.add(b, -factor);
    return a;
}

int64_t common_factor(const Linear& form) {
    int64_t common = 0;
    for (const Term& term : form.terms) common = std::gcd(common, term.factor);
    return common;
}

/// Divides by a factor of all the terms, rounding the constant down.
Linear divided(Linear form, int64_t factor) {
    for (Term& term : form.terms) term.factor /= factor;
    form.constant = floor_div(form.constant, factor);
    return form;
}

/// Substitutes the equations away, or makes margins of them. Returns false if one has no solution.
bool eliminate_equations(System& system) {
    while (!system.zeros.empty()) {
        Linear zero = std::move(system.zeros.back());
        system.zeros.pop_back();
        const int64_t common = common_factor(zero);
        if (common == 0 ? zero.constant != 0 : zero.constant % common != 0) return false;
        if (common == 0) continue;
        zero = divided(std::move(zero), common);
        const auto unit = std::ranges::find_if(zero.terms, [](const Term& term) { return std::abs(term.factor) == 1; });
        if (unit == zero.terms.end()) {
            system.margins.insert(system.margins.end(), {zero, difference({}, zero)});
            continue;
        }
        for (auto* rows : {&system.zeros, &system.margins}) {
            for (Linear& row : *rows) row.add(zero, -row.factor_of(unit->atom) * unit->factor);
        }
    }
    return true;
}

/// Keeps the tightest of the margins that have the same terms. Returns false if one is a negative constant.
bool tighten(std::vector<Linear>& margins) {
    std::map<std::vector<std::pair<Expr, int64_t>>, Linear> tightest;
    for (const Linear& margin : margins) {
        if (margin.terms.empty() && margin.constant < 0) return false;
        if (margin.terms.empty()) continue;
        const Linear row = divided(margin, common_factor(margin));
        std::vector<std::pair<Expr, int64_t>> key;
        for (const Term& term : row.terms) key.emplace_back(term.atom, term.factor);
        Linear& held = tightest.try_emplace(std::move(key), row).first->second;
        held.constant = std::min(held.constant, row.constant);
    }
    margins.clear();
    for (auto& [key, row] : tightest) margins.push_back(std::move(row));
    return true;
}

/// Returns the atom whose elimination makes the fewest new rows.
Expr cheapest_atom(const std::vector<Linear>& margins) {
    std::map<Expr, std::array<int, 2>> signs;
    for (const Linear& margin : margins) {
        for (const Term& term : margin.terms) ++signs[term.atom][term.factor > 0 ? 1 : 0];
    }
    return std::ranges::min_element(signs, {}, [](const auto& entry) { return entry.second[0] * entry.second[1]; })
        ->first;
}

bool is_feasible(System system) {
    if (!eliminate_equations(system)) return false;
    std::vector<Linear>& margins = system.margins;
    while (tighten(margins)) {
        if (margins.empty() || margins.size() > kMostRows) return true;
        const Expr atom = cheapest_atom(margins);
        std::vector<Linear> rest;
        for (const Linear& lower : margins) {
            const int64_t up = lower.factor_of(atom);
            if (up == 0) rest.push_back(lower);
            for (const Linear& upper : margins) {
                const int64_t down = upper.factor_of(atom);
                if (up > 0 && down < 0) rest.push_back(difference(difference({}, lower, down), upper, -up));
            }
        }
        margins = std::move(rest);
    }
    return false;
}

class Solver {
  public:
    explicit Solver(Algebra& algebra) : algebra_(algebra) {}

    bool solve(const Constraints& constraints) {
        for (const Sym zero : constraints.zeros) system_.zeros.push_back(described(zero.expr));
        for (const Sym margin : constraints.margins) system_.margins.push_back(described(margin.expr));
        return try_cases(0);
    }

  private:
    /// Returns the expression's terms, after adding what is known of each atom.
    Linear described(Expr expr) {
        Linear form = algebra_.linear(expr);
        for (const Term& term : form.terms) {
            if (known_.insert(term.atom).second) describe(term.atom);
        }
        return form;
    }

    void describe(Expr atom) {
        const Linear own{{{atom, 1}}};
        const auto at_most = [&](const Linear& a, const Linear& b) { system_.margins.push_back(difference(b, a)); };
        const Interval range = algebra_.range(atom);
        if (range.low >= -kLargestBound) at_most({.constant = range.low}, own);
        if (range.high <= kLargestBound) at_most(own, {.constant = range.high});

        const graph::Node& node = algebra_.exprs[atom];
        if (node.op == Op::Min || node.op == Op::Max || node.op == Op::Select) {
            const std::array<Linear, 2> arms = {described(node.operands.end()[-2]), described(node.operands.back())};
            for (const Linear& arm : arms) {
                if (node.op == Op::Min) at_most(own, arm);
                if (node.op == Op::Max) at_most(arm, own);
            }
            return choices_.push_back({difference(own, arms[0]), difference(own, arms[1])});
        }
        if (node.op != Op::Div && node.op != Op::Rem) return;
        const int64_t divisor = Sym{&algebra_, node.operands[1]}.number().value_or(0);
        if (divisor <= 0 || divisor > kLargestBound) return;
        const Linear quotient = described(algebra_.atom(Op::Div, node.operands).expr);
        const Linear rest = difference(described(node.operands[0]), quotient, divisor);
        if (node.op == Op::Rem) system_.zeros.push_back(difference(own, rest));
        at_most({}, rest);
        at_most(rest, {.constant = divisor - 1});
    }

    bool try_cases(size_t next) {
        if (!is_feasible(system_)) return false;
        if (next == choices_.size() || --budget_ < 0) return true;
        return std::ranges::any_of(choices_[next], [&](const Linear& zero) {
            system_.zeros.push_back(zero);
            const bool holds = try_cases(next + 1);
            system_.zeros.pop_back();
            return holds;
        });
    }

    Algebra& algebra_;
    System system_;
    std::set<Expr> known_;
    std::vector<std::array<Linear, 2>> choices_;  ///< One of each pair is 0.
    int budget_ = kMostCases;
};

}  // namespace

bool may_hold(Algebra& algebra, const Constraints& constraints) {
    try {
        return Solver(algebra).solve(constraints);
    } catch (const Error&) {
        return true;  // A coefficient overflowed.
    }
}

}  // namespace weft::index
