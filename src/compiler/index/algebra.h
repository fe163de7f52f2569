// Exact integer arithmetic on a stage graph's expressions. An expression of type `index` is kept as a sum of scaled
// atoms: variables, products, floor divisions, remainders, minima, maxima, selects, and casts of ordinary values.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/graph/entry.h"

namespace weft::index {

using graph::Expr;
using graph::ExprList;

/// Inclusive. An end at the limit of `int64_t` is unknown.
struct Interval {
    int64_t low = INT64_MIN;
    int64_t high = INT64_MAX;

    static Interval of(Type type);
    bool within(Interval outer) const { return low >= outer.low && high <= outer.high; }
};

struct Term {
    Expr atom = 0;
    int64_t factor = 0;
};

struct Linear {
    std::vector<Term> terms;  ///< Ordered by atom, none with factor 0.
    int64_t constant = 0;

    /// this += other * factor. Throws an `Error` when a coefficient overflows.
    void add(const Linear& other, int64_t factor);
    int64_t factor_of(Expr atom) const;
};

class Algebra;

/// An `index` expression, with operators. Division rounds down.
struct Sym {
    Algebra* algebra = nullptr;
    Expr expr = 0;

    std::optional<int64_t> number() const;
    const Linear& linear() const;
    bool operator==(const Sym&) const = default;
};

/// Inclusive. An end that is missing is not known.
struct Span {
    std::optional<Sym> low;
    std::optional<Sym> high;
};

using Syms = std::vector<Sym>;
using Substitution = std::unordered_map<Expr, Expr>;

Sym operator+(Sym a, Sym b);
Sym operator+(Sym a, int64_t b);
Sym operator-(Sym a, Sym b);
Sym operator-(Sym a, int64_t b);
Sym operator-(Sym a);
Sym operator*(Sym a, Sym b);
Sym operator*(Sym a, int64_t b);
Sym operator/(Sym a, Sym b);
Sym operator/(Sym a, int64_t b);
Sym operator%(Sym a, Sym b);
Sym operator%(Sym a, int64_t b);
Sym min(Sym a, Sym b);
Sym max(Sym a, Sym b);
Sym select(Expr condition, Sym a, Sym b);
inline Sym ceil_div(Sym a, int64_t b) { return (a + (b - 1)) / b; }
inline Sym round_up(Sym a, int64_t b) { return ceil_div(a, b) * b; }

/// The bool expression `a <= b`.
Expr at_most(Sym a, Sym b);
/// Whether `a <= b` can be shown to hold always.
bool proves_at_most(Sym a, Sym b);

/// Whether two `index` expressions sum to 0, as the operands of the `max` that stands for `abs` do.
bool is_negation(Algebra& algebra, Expr a, Expr b);

int64_t floor_div(int64_t a, int64_t b);

class Algebra {
  public:
    explicit Algebra(graph::Entry& entry) : exprs(entry.exprs), stages(entry.stages) {}
    Algebra(const Algebra&) = delete;
    Algebra& operator=(const Algebra&) = delete;

    graph::Exprs& exprs;
    const std::vector<graph::Stage>& stages;
    std::unordered_map<Expr, Span> stage_spans;  ///< For `Spans`: each stage's value, in terms of its variables.

    Sym number(int64_t value) { return {this, exprs.integer(Type::Index, value)}; }
    Sym variable(std::string name, Interval range = Interval::of(Type::I32));
    /// The mathematical value of an integer expression.
    Sym sym(Expr expr);
    Sym sum(Linear linear);
    /// An operation that no rule simplifies.
    Sym atom(Op op, ExprList operands) { return {this, exprs.make({op, Type::Index, 0, std::move(operands)})}; }
    const Linear& linear(Expr expr);

    /// Says what values a variable, dimension or parameter takes wherever it is evaluated.
    void assume(Expr leaf, Interval range);
    Interval range(Expr expr);
    /// A constant that `value` never exceeds. Slower and sharper than `range`: it sees that terms cancel.
    int64_t upper_bound(Sym value);

    /// `node` with other operands, simplified.
    Expr rebuild(const graph::Node& node, ExprList operands);
    Expr op(Op op, ExprList operands);
    Expr cast(Type type, Expr value) { return rebuild({Op::Cast, type}, {value}); }
    Expr boolean(bool value) { return exprs.constant(Scalar::of_bool(value)); }
    /// Replaces expressions, and simplifies what holds them. `substitution` grows into a memo that can be reused.
    Expr substitute(Expr expr, Substitution& substitution);
    Sym substitute(Sym value, Substitution substitution) { return {this, substitute(value.expr, substitution)}; }

    /// The variables that no reduction inside binds, in order of their making.
    const ExprList& variables_of(Expr expr);
    bool depends_on(Expr expr, Expr variable);
    /// Whether it is built only of exact arithmetic on variables, dimensions, integer parameters, and the `i32`s that a
    /// plan can work out from `f32` parameters.
    bool is_exact(Expr expr);
    /// Exact and without variables, so that a plan can work it out.
    bool is_fixed(Expr expr) { return is_exact(expr) && variables_of(expr).empty(); }

  private:
    Interval compute_range(Expr expr);
    bool is_planned_float(Expr expr);
    Expr substitute_reduction(const graph::Node& node, Substitution& substitution);

    std::unordered_map<Expr, Linear> linear_;
    std::unordered_map<Expr, Interval> assumed_;
    std::unordered_map<Expr, Interval> ranges_;
    std::unordered_map<Expr, int64_t> upper_bounds_;
    std::unordered_map<Expr, ExprList> variables_;
    std::unordered_map<Expr, bool> exact_;
    std::unordered_map<Expr, bool> planned_floats_;
};

}  // namespace weft::index
