#pragma once

#include <optional>

#include "interpreter/interpreter.h"

namespace weft::interpreter {

/// The values that one call gives to an entry's signature expressions.
class Signature {
  public:
    Signature(const graph::Entry& entry, const EntryCall& call);

    /// A constant, a scalar parameter or a dimension.
    std::optional<Scalar> leaf(const graph::Node& node) const;
    int64_t integer(graph::Expr expr) { return value(expr).as_int(); }
    /// Empty for a stage that has no shape.
    std::vector<int64_t> shape_of(const graph::Stage& stage);

    void set_turn(uint32_t loop, int64_t turn);

  private:
    /// Integers are widened to `i64`, so that they do not wrap.
    Scalar value(graph::Expr expr);

    const graph::Entry& entry_;
    const EntryCall& call_;
    std::vector<std::optional<Scalar>> values_;
    std::vector<int64_t> turns_;
};

}  // namespace weft::interpreter
