#pragma once

#include "compiler/ir/builder.h"
#include "compiler/passes/prover.h"

namespace weft::passes {

/// `simplify`'s rules for single operations: a builder that consults a prover, and keeps it informed.
class Folder {
  public:
    Folder(ir::Builder& builder, Prover& prover) : builder_(builder), prover_(prover) {}

    /// Emits the simplest form of a scalar operation or `in_bounds`.
    ir::Value fold(ir::Instruction instruction, Type type);
    ir::Value op(Op op, ir::Values operands, uint8_t flags = 0);
    /// Emits an instruction without regions as it is.
    ir::Values emit(const ir::Instruction& instruction, const std::vector<Type>& types);
    ir::Value constant(Scalar value);
    ir::Value constant_if_known(ir::Value value);

  private:
    using Folded = std::optional<ir::Value>;

    ir::Value integer(Type type, ir::Wide value);
    ir::Value cast(Type type, ir::Value value, uint8_t flags);
    ir::Value sum_of(const LinearForm& form, Type type);
    bool is_plain(const ir::Instruction& instruction, Type type) const;

    Folded apply_rules(const ir::Instruction& instruction, Type type);
    Folded fold_float_division(ir::Value dividend, ir::Value divisor);
    Folded fold_in_bounds(ir::Value index, ir::Value extent);
    Folded fold_comparison(Op op, ir::Value a, ir::Value b);
    Folded fold_choice(Op op, ir::Value a, ir::Value b);
    Folded fold_not(ir::Value operand);
    Folded fold_select(ir::Value condition, ir::Value a, ir::Value b);
    Folded fold_cast(const ir::Instruction& outer, Type type);
    Folded fold_mask(ir::Value value, ir::Value mask);
    Folded fold_shift_left(ir::Value value, ir::Value count);
    Folded fold_division(Op op, ir::Value dividend, ir::Value divisor);
    Folded fold_cancellation(const ir::Instruction& instruction, Type type);

    ir::Builder& builder_;
    Prover& prover_;
};

}  // namespace weft::passes
