// The transforms' door: a normalised graph in, one that is ready to schedule out.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/analysis/product.h"
#include "compiler/machines/machine.h"
#include "compiler/transform/permissions.h"
#include "support/function_ref.h"

namespace weft::transforms {

struct Setting {
    const Machine& machine;
    const Permissions& permissions;
    /// Whether the scheduler has room for all that a running maximum keeps at once.
    FunctionRef<bool(StageId, const Product&)> fits_one_pass;
};

/// The names of the passes, in order.
std::vector<std::string_view> pass_names();

/// Runs the passes up to the one named `last`, or all of them. The pipeline must have its regions.
void run_passes(Pipeline& pipeline, const Setting& setting, std::string_view last = {});

/// Runs the one pass of that name. Returns false if there is none.
bool run_pass(Pipeline& pipeline, const Setting& setting, std::string_view name);

}  // namespace weft::transforms
