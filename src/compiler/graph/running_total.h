// Updates that only accumulate, and the means to hold their totals in a wider type.
#pragma once

#include "compiler/graph/entry.h"

namespace weft::graph {

/// The value of an update that adds terms to one element of its own stage, as `a[i] += t`, `a[i] = a[i - 1] - t` and
/// `a[i] = select(c, a[i] + t, a[i])` do. The terms read the stage at most at the site, and only if the total is
/// elsewhere.
struct RunningTotal {
    Expr read = 0;            ///< Of the total so far.
    bool is_at_site = false;  ///< A scatter or a reduction. Otherwise a running sum.
    bool is_product = false;  ///< The terms are multiplied in, at the site.
};

/// `id` is the number by which `update` reads itself. None unless the update has loops and holds floats.
std::optional<RunningTotal> find_running_total(const Exprs& exprs, const Stage& update, StageId id);

/// Returns a pure stage that holds the values of the stage `source` as `type`.
Stage converted(Entry& entry, StageId source, Type type, std::string name);

/// Returns `update` with its totals in the type of the stage `wide_source`, from which it starts. It reads itself as
/// `wide_id`.
Stage with_wide_totals(Entry& entry, Stage update, const RunningTotal& total, StageId wide_source, StageId wide_id);

}  // namespace weft::graph
