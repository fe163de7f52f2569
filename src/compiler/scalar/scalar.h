// Typed values, and the meaning of each scalar operation: the constant folder and the interpreter both use this.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "compiler/scalar/op.h"
#include "compiler/scalar/type.h"

namespace weft {

struct Scalar {
    Type type = Type::I32;
    uint64_t bits = 0;  ///< An integer extended by its sign, a bool as 0 or 1, a float's encoding.

    /// Wraps to an integer type, rounds to a float type.
    static Scalar of_int(Type type, int64_t value);
    /// As a cast from `f64`.
    static Scalar of_float(Type type, double value);
    static Scalar of_bool(bool value) { return {Type::Bool, value ? 1U : 0U}; }
    /// Takes the type's width from the low end of `raw`.
    static Scalar of_bits(Type type, uint64_t raw);
    /// The far ends of a type: infinities for floats.
    static Scalar lowest(Type type);
    static Scalar highest(Type type);

    int64_t as_int() const { return static_cast<int64_t>(bits); }
    double as_float() const;
    std::string to_string() const;

    bool operator==(const Scalar&) const = default;
};

/// Applies an operation of class `Scalar`, strictly. `type` is the result's.
Scalar evaluate(Op op, Type type, std::span<const Scalar> operands);

}  // namespace weft
