// Which iterations of an update's loops must keep their order.
#pragma once

#include "compiler/bounds/accesses.h"
#include "compiler/index/constraints.h"

namespace weft {

class Dependences {
  public:
    /// What another order of the iterations does to the results.
    enum class Verdict : uint8_t {
        Keeps,
        KeepsIfBuffered,  ///< If the iterations of one time all read before any of them writes.
        Breaks,
    };

    Dependences(Pipeline& pipeline, StageId update);

    /// Whether the ranges and the site are index arithmetic, and no subscript depends on the stage's own data. Nothing
    /// else may be asked unless they are.
    bool are_known() const { return are_known_; }

    /// `time` is a list of functions of the loops' variables. The iterations run in its lexicographic order, and those
    /// of equal time side by side.
    Verdict judge(const Syms& time) const;

    /// Whether a read in `value`, which is part of the update's, may be of the element that its own iteration writes.
    bool may_read_own_element(Expr value) const;

  private:
    /// Whether an iteration that makes `access`, and one that writes the same element, may change places.
    bool is_broken(const Access& access, bool writes_first, const Syms& time, bool counts_equal_times) const;
    index::Constraints meeting(const Access& access, const Syms& site) const;
    Sym of_writer(Sym value) const { return pipeline_.algebra.substitute(value, writer_); }

    Pipeline& pipeline_;
    StageId id_;
    Stage update_;
    std::vector<Access> reads_;
    index::Substitution writer_;  ///< The loops' variables in a second iteration.
    bool are_known_ = true;
};

/// Returns the margins, each at least 0, that keep the variables in their ranges.
Syms margins_of(Pipeline& pipeline, const std::vector<graph::Range>& ranges);

/// Returns the loop's variable, negated if it runs backwards, so that it grows with time.
Sym time_of(Pipeline& pipeline, const graph::Range& loop);

/// Returns, for people, what keeps an update's iterations in order.
std::string describe_dependence(Pipeline& pipeline, StageId update);

}  // namespace weft
