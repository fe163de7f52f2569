#pragma once

#include <map>
#include <vector>

#include "compiler/ir/analysis.h"

namespace weft::check {

/// The source branches that hold a `break`, `continue` or `return`. In the IR those are flags, so this leads back from
/// the test of a flag to the branch that set it.
class Exits {
  public:
    size_t count() const { return branches_.size(); }
    void add(ir::Value condition, Location location) { branches_.push_back({condition, location}); }
    /// `test` depends on the branches added since `count()` was `first`.
    void blame(ir::Value test, size_t first) { suspects_[test] = {first, count()}; }
    /// The first branch behind `test` on which threads may disagree.
    Location culprit(ir::Value test, const std::vector<ir::Facts>& facts) const;

  private:
    struct Branch {
        ir::Value condition = 0;
        Location location;
    };

    std::vector<Branch> branches_;
    std::map<ir::Value, std::pair<size_t, size_t>> suspects_;
};

/// Refuses a barrier or a subgroup operation that the threads of a group may not reach alike.
void require_convergence(const ir::Kernel& kernel, const Exits& exits);

}  // namespace weft::check
