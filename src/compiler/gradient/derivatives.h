// The chain rule for one scalar operation.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::gradient {

/// The gradient of a value: `value` where `taken` holds, and elsewhere 0. The mask is applied last, so that an arm that
/// is not taken may hold a NaN.
struct Adjoint {
    Expr value = 0;
    Expr taken = 0;
};

/// Gradients of halves are held in `f32`.
inline Type gradient_type(Type type) { return is_half(type) ? Type::F32 : type; }

/// Whether an operation passes any gradient on to one of its operands.
bool is_differentiable(Op op, size_t operand);

/// Returns the gradient of one operand. `operands` and `result` are the values of the forward pass.
Adjoint differentiate(graph::Exprs& exprs, Op op, size_t operand, const ExprList& operands, Expr result,
                      Adjoint of_result);

Error no_gradient_of_bits(Location location);

/// Returns `value` where `mask` holds, and elsewhere 0.
Expr masked(graph::Exprs& exprs, Expr mask, Expr value);

}  // namespace weft::gradient
