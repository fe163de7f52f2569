// Symbolic bounds on expressions.
#pragma once

#include "compiler/index/algebra.h"

namespace weft::index {

/// Inclusive, and empty when `high < low`.
struct Bounds {
    Sym low;
    Sym high;

    Sym extent() const { return high - low + 1; }
    bool operator==(const Bounds&) const = default;
};

using Box = std::vector<Bounds>;

/// Bounds expressions while some variables run over their spans. The results are exact expressions (no data, no
/// floats) of the dimensions, the integer parameters and the other variables.
class Spans {
  public:
    explicit Spans(Algebra& algebra) : algebra_(algebra) {}
    Spans(Algebra& algebra, const ExprList& variables, const Box& box);

    /// A float's span counts in parts of 1, this many to the whole.
    static constexpr int64_t kFloatUnits = 256;

    void bind(Expr variable, const Span& span) { memo_[variable] = bound_[variable] = span; }
    Span of(Expr expr);
    /// Widens each end by itself.
    Span of(const Span& span);
    /// As `of`, while `ranges` (outermost first) run too. They go one at a time, so that `i - k for k in 0..i` is
    /// exact.
    Span over(Expr expr, const std::vector<graph::Range>& ranges);

    /// Whether to leave out a `select`'s second arm at the sizes where it is never taken. That makes longer bounds.
    bool settles_choices = false;

  private:
    Span of_sum(Sym sum);
    Span of_terms(const Linear& form);
    std::optional<Span> of_monotonic(Sym sum);
    Span of_operation(const graph::Node& node);
    Span of_select(const graph::Node& node);
    Span of_reduction(Expr expr);
    Span of_integer(Expr expr);
    Span of_float(const graph::Node& node);
    Span of_float_cast(const graph::Node& node);
    Span of_float_extremum(const graph::Node& node);
    Span of_read(const graph::Node& node);
    Span of_value(Expr expr);

    Algebra& algebra_;
    std::unordered_map<Expr, Span> bound_;
    std::unordered_map<Expr, Span> memo_;
};

Span hull(const Span& a, const Span& b);

}  // namespace weft::index
