// What the CPU's and the GPU's products share: places in a product, and one term of it.
#pragma once

#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/kernel_writer.h"
#include "support/check.h"

namespace weft::lower {

/// The values of some variables.
using Place = index::Substitution;

Expr at(Pipeline& pipeline, Expr expr, Place place);
Place with(Place place, Expr variable, Sym value);

/// Some variables whose values are counted through as one number, the last one fastest.
struct Joined {
    ExprList variables;
    Syms firsts;
    Syms extents;

    /// The variables of a stage, over a box of it.
    static Joined over(const Stage& stage, const ExprList& variables, const Box& box);
    /// All of a contraction's ranges but the last.
    static Joined outer_ranges(Pipeline& pipeline, const Contraction& contraction, const Place& batch);

    Sym count(Pipeline& pipeline) const;
    Place place(Sym number, Place others) const;
};

/// The values of a contraction's last variable. Their count is never negative.
Bounds inner_range(Pipeline& pipeline, const Contraction& contraction, const Place& batch);
/// Where the terms that are not masked end, for any row up to `last_row`.
Sym unmasked_end(Pipeline& pipeline, const RunningMaximum& running, const Bounds& range, const Place& last_row);

ir::Value identity(KernelWriter& writer, const Contraction& contraction);
/// Whether its terms are added in blocks, so that its error does not grow with its length.
bool is_float_sum(KernelWriter& writer, const Contraction& contraction);

/// Joins to `total` the term with these operands.
ir::Value add_term(KernelWriter& writer, const Contraction& contraction, ir::Value total, const ir::Values& left,
                   const ir::Values& right);

/// Stores a product's `result` at `point`. If that is a tuple and `may_start_row`, a row's first element also stores
/// the riders.
void store_result(KernelWriter& writer, StageId id, const Point& point, Expr result, bool may_start_row = true);

/// What to subtract from the exponents under a new peak, and by what to multiply the sums made under the old one.
struct Rescaling {
    ir::Value shift = 0;
    ir::Value factor = 0;

    Rescaling(ir::Builder& builder, ir::Value old_peak, ir::Value new_peak);
};

}  // namespace weft::lower
