// Symbolic bounds on an index where a condition is known to hold.
#pragma once

#include <functional>

#include "compiler/index/spans.h"

namespace weft::index {

/// Bounds indices while `ranges` and the variables of `spans` run, using what conditions say of them.
class ConditionalSpans {
  public:
    ConditionalSpans(Algebra& algebra, Spans& spans, std::vector<graph::Range> ranges)
        : algebra_(algebra), spans_(spans), ranges_(std::move(ranges)) {}

    /// Adds to `facts` the indices that are at least 0 wherever the bool `condition` has this outcome.
    void add_facts(Expr condition, bool outcome, Syms& facts);
    /// Returns bounds that hold wherever each of `facts` is at least 0. The arms of a `select` inside `index` are
    /// bounded under its condition.
    Span where(Sym index, const Syms& facts);

    /// The spans of the `i32` arithmetic that was taken not to wrap. The results hold only if each fits `i32`.
    std::vector<Bounds> unwrapped;
    /// In a pipeline's loop: returns a lower bound of a value over all the turns.
    std::function<std::optional<Sym>(Sym)> least_in_any_turn;

  private:
    Sym exact(Expr value);
    std::optional<Sym> exact_operation(const graph::Node& node);
    std::optional<Expr> definition(Expr read);
    void add_inequality(Sym difference, Syms& facts);
    Span of_sum(Sym index, const Syms& facts);
    Span of_atom(Expr atom, const Syms& facts);
    Span tighten(Sym index, Span span, const Syms& facts);
    Span over(Sym index) { return spans_.over(index.expr, ranges_); }

    Algebra& algebra_;
    Spans& spans_;
    std::vector<graph::Range> ranges_;
    std::unordered_map<Expr, Sym> exact_;
    int budget_ = 1000;  ///< Of steps, since expressions share their parts and a walk does not.
};

}  // namespace weft::index
