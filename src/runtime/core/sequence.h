// The dispatches of one run, in order, with the plan's loops followed.
#pragma once

#include "runtime/core/plan.h"

namespace weft::runtime {

class Sequence {
  public:
    /// `call` holds the variant's evaluated plan.
    Sequence(const bundle::Reader& reader, const record::Variant& variant, Call& call, uint32_t compute_units)
        : reader_(reader), variant_(variant), call_(call), compute_units_(compute_units) {
        find_repeat(0);
    }

    /// Returns the next dispatch that has any groups, or null. `call` is left holding the values of its turn.
    const record::Dispatch* next();

  private:
    void find_repeat(uint32_t first);
    /// Follows the loops that start or end at the position.
    void follow_repeats();

    const bundle::Reader& reader_;
    const record::Variant& variant_;
    Call& call_;
    uint32_t compute_units_;
    uint32_t position_ = 0;  ///< Among the variant's dispatches.
    uint32_t repeat_ = 0;    ///< The step of the current or the next loop; past the last step if there is none.
    int64_t turns_ = 0;      ///< Those of that loop that have started.
};

}  // namespace weft::runtime
