// A stage that is built around a contraction.
#pragma once

#include <optional>
#include <vector>

#include "compiler/analysis/contraction.h"

namespace weft {

/// A contraction's left operand is a multiple of `exp(exponent - peak)`, where `peak` is the largest exponent of the
/// row. One pass then does, with the largest so far for the peak, if it rescales its sums whenever that grows.
struct RunningMaximum {
    struct Sum {
        Expr term = 0;   ///< Another multiple of `weight`, in the contraction's variable.
        Expr total = 0;  ///< The variable that stands for its result.
    };

    Expr exponent = 0;
    Expr weight = 0;  ///< The variable that stands for the exponential.
    Expr peak = 0;    ///< The variable that stands for the maximum in the result.
    std::vector<Sum> sums;
    /// The contraction in the exponent, whose one column is the outer one's variable; and the variable in its place.
    std::optional<Contraction> inner;
    Expr score = 0;
    /// If set, every exponent is -inf from this value of the contraction's variable on. It grows with the rows.
    std::optional<Sym> mask_end;
};

struct Product {
    Contraction contraction;
    std::optional<RunningMaximum> running;
    Expr total = 0;   ///< The variable that stands for the contraction.
    Expr result = 0;  ///< The stage's value, in terms of that.
};

/// For the first of a pure stage's outer reductions that is a contraction.
std::optional<Product> find_product(Pipeline& pipeline, const Stage& stage);

/// Likely counts.
struct ProductSize {
    double batch = 1;
    double rows = 1;
    double columns = 1;
    double depth = 1;

    /// Enough to repay the staging of the operands.
    bool is_large() const { return rows >= 8 && columns >= 8 && depth >= 16; }
};
ProductSize size_of(Pipeline& pipeline, StageId id, const Contraction& contraction);
/// For a contraction inside the stage `id` that is to have a stage of its own, with these variables over `box`.
ProductSize size_of(Pipeline& pipeline, StageId id, const Contraction& contraction, const ExprList& variables,
                    const Box& box);

/// Returns how many of a product's last axes a CPU's vectors of `width` lanes should run through as one. All but the
/// first of those are short, and of constant extent.
size_t count_merged_columns(Pipeline& pipeline, StageId id, const Contraction& contraction, int width);

std::optional<Product> find_large_product(Pipeline& pipeline, StageId id, const Stage& stage);

}  // namespace weft
