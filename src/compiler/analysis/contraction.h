// Recognises the reductions that are like a matrix product, whatever their operands, order and arithmetic.
#pragma once

#include <optional>
#include <vector>

#include "compiler/bounds/pipeline.h"

namespace weft {

/// A reduction whose term joins *left* operands, which all columns share, with *right* ones, which all rows share.
/// Any variable that is neither a row nor a column picks one of a batch of such products.
struct Contraction {
    Expr reduce = 0;
    Expr term = 0;
    std::vector<graph::Range> ranges;  ///< Their ends depend on the batch alone. The last one is long, if any is.
    ExprList rows;
    ExprList columns;
    ExprList left;
    ExprList right;
    bool is_sum_of_products = false;  ///< Of one left and one right operand, so that zeros can pad them.
    int packed_terms = 1;             ///< If more, each operand is that many integers in an `i32`, for `dot_product`.
    /// For `mixed_dot_product`: the `i32` that was added to each left byte, so that none is negative.
    std::optional<Expr> left_bias;
};

/// `variables` are the free ones; the last of them becomes the last column.
std::optional<Contraction> as_contraction(Pipeline& pipeline, Expr reduce, const ExprList& variables);

/// An operand before it was widened: `f32(a[i, k])` gives `a[i, k]`.
Expr narrow_form(const Pipeline& pipeline, Expr operand);

/// The type, `f16`, `bf16` or `i8`, in which a matrix unit can take both operands with no change in the result.
std::optional<Type> matrix_type(const Pipeline& pipeline, const Contraction& contraction);

/// Ends the name of a stage that copies a convolution's filters into blocks, as loaded weights lie.
constexpr const char* kFiltersSuffix = ".filters";

/// If the expressions read weights whose columns lie in blocks, returns the length of those; otherwise 0.
int weight_block(Pipeline& pipeline, const ExprList& operands);

/// Whether the right operand is just a read of such weights, so that a CPU can use them where they lie.
bool reads_weights_in_place(Pipeline& pipeline, const Contraction& contraction);

/// Whether more of what the operands read lies in rows along `first` than along `second`.
bool is_denser_along(Pipeline& pipeline, const ExprList& operands, Expr first, Expr second);

}  // namespace weft
