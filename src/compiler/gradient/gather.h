// The gradient of a read is a scatter. Solving its subscripts turns that into a sum at each element, as a stencil is.
#pragma once

#include "compiler/gradient/derivatives.h"
#include "compiler/gradient/statements.h"

namespace weft::gradient {

/// At each point of `domain`, the adjoint is added to the element at `subscripts`.
struct Contribution {
    Ranges domain;
    ExprList subscripts;
    Adjoint adjoint;
    bool is_sparse = false;  ///< It reaches so few elements that it should stay a scatter.
};

/// Returns an integer expression as exact arithmetic, as far as it reads no data and is no hash.
Sym as_index(Pipeline& pipeline, Expr expr);

/// Returns what the element `at` receives, given that `at` lies in `box`; or nothing, if a scatter costs far less.
std::optional<Expr> gather(Pipeline& pipeline, const Contribution& contribution, const Syms& at, const Box& box);

/// As `gather`, inside a recurrence, where there is no other way. The adjoint is a multiple of a read that is 0 outside
/// the first of the domain's ranges. That read uses `twins` for their variables, so it needs no clamp and no mask.
Expr gather_in_recurrence(Pipeline& pipeline, const Contribution& contribution, const Syms& at, const Syms& known,
                          const ExprList& twins);

}  // namespace weft::gradient
