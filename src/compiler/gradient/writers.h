// Which step of an update's loops writes an element.
#pragma once

#include "compiler/gradient/statements.h"

namespace weft::gradient {

class Writers {
  public:
    Writers(Pipeline& pipeline, Stage update);

    /// Whether each loop has an axis of its own, so that no element is written twice. The rest rely on that.
    bool are_unique() const;

    /// Returns the values that the loops' variables would have at an element.
    index::Substitution step_of(const ExprList& element) const;

    /// Returns whether any step writes an element; or with `only_later`, the present step or one after it.
    Expr writes(const ExprList& element, bool only_later) const;

    /// Given a range for each axis, returns those that are not free, nested and turned as the loops visit them.
    Ranges in_order(const Ranges& axes) const;

  private:
    int64_t factor_of(size_t loop) const;

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    Stage update_;
    std::vector<size_t> axes_;  ///< On which each loop stands; or the rank.
};

}  // namespace weft::gradient
