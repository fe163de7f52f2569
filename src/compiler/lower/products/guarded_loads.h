// The loads of a product's operand, taken apart from its arithmetic. With no branch around them, all can be under way
// at once.
#pragma once

#include <optional>

#include "compiler/lower/kernel_writer.h"

namespace weft::lower {

/// Whether one guarded load, which gives zero, computes the expression.
bool is_guarded_load(const Pipeline& pipeline, Expr expr);

/// Returns those parts of `expr` that are guarded loads; or nothing, if it also reads in some other way.
std::optional<ExprList> guarded_loads_in(const Pipeline& pipeline, Expr expr);

/// Emits one. It is zero unless `guard`.
ir::Value guarded_load(KernelWriter& writer, Expr expr, ir::Value guard);

/// Whether the loads are one aligned piece of an array, which holds them all if it holds the first.
bool is_aligned_piece(KernelWriter& writer, const ExprList& loads);

}  // namespace weft::lower
