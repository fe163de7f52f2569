// The body of a backward pipeline, as statements of the language.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::gradient {

using Ranges = std::vector<graph::Range>;

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
    enum class Kind : uint8_t {
        Define,   ///< stage[places...] = value.
        Assign,   ///< Likewise as an update, for `loops`, where `filter` holds.
        Add,      ///< Likewise with `+=`.
        Declare,  ///< A `var` of the shape `places`.
        Alias,    ///< Names the values that the `var` `arguments[0]` has now.
        Extend,   ///< `arguments[0]` continued by the stage's border, or by `value`.
        Table,    ///< The stage, as a constant.
        Call,     ///< Of `callee`, which gives `results`.
        Let,      ///< Names `value` as the leaf `places[0]`.
        For,      ///< Over `loops[0]`.
        While,
        If,
        Break,
    };

    /// A scalar's value, or an array and its shape.
    struct Argument {
        std::optional<StageId> array;
        ExprList values;
        bool is_changed = false;
    };

    Kind kind = Kind::Define;
    StageId stage = 0;
    ExprList places;
    std::optional<Expr> value;
    Ranges loops;
    std::optional<Expr> filter;
    Block body;
    std::string callee;
    std::vector<Argument> arguments;
    std::vector<StageId> results;
};

/// The expressions that a statement evaluates, without those of its body.
ExprList expressions_in(const Statement& statement);

/// Removes the statements on which none of `wanted` depends.
void prune(const Pipeline& pipeline, Block& block, const std::vector<StageId>& wanted);

}  // namespace weft::gradient
