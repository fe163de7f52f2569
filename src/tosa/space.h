// One stage's axes, and how its reads line up with them.
#pragma once

#include "tosa/arithmetic.h"
#include "tosa/constants.h"

namespace weft::tosa {

/// A box whose ends are numbers.
struct Area {
    Numbers first;
    Shape shape;

    bool operator==(const Area&) const = default;
};

/// The values of a stage over an area. Its tensor may have an extent of 1 along axes on which it does not depend.
struct Array {
    Area area;
    Value value;
};

/// A read of data. With a guard, it gives `outside` where that is false.
struct Access {
    Expr read = 0;
    ExprList guard;  ///< Conditions on indices, all of which must hold.
    std::optional<int64_t> outside;
};

/// The places that a subscript takes, in turn. None where the guard fails.
using Line = std::vector<std::optional<int64_t>>;
/// For each axis of a tensor, the axis of the stage that it runs along, if any.
using Axes = std::vector<std::optional<size_t>>;

/// Its methods throw `Refusal`.
struct Space {
    Pipeline& pipeline;
    Constants& constants;
    Arithmetic& arithmetic;
    FunctionRef<const Array&(StageId)> array_of;
    ExprList variables;
    Area area;

    /// Those of the stage's axes on which an expression depends.
    std::vector<size_t> axes_of(Expr expr) const;
    /// The one such axis, if there is any.
    std::optional<size_t> axis_of(Expr expr) const;

    /// Recognises a read, or a choice by indices between a read and a number.
    std::optional<Access> as_access(Expr expr) const;
    /// The stage's axis for each of its subscripts.
    Axes axes_of(const Access& access) const;
    /// Subscript number `place`, along the axis on which it depends.
    Line line_of(const Access& access, size_t place, Bindings bindings, bool is_guarded = true) const;

    /// Returns a plain value that has the elements of the stage which `access` reads, at those places on each axis.
    Value gather(const Access& access, const std::vector<Line>& lines) const;
    /// Reorders a tensor whose axes are `axes` into the stage's own.
    TensorId align(TensorId id, const Axes& axes) const;
};

}  // namespace weft::tosa
