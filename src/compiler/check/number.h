// Untyped constants: literals, and what is computed from them alone.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/scalar/scalar.h"
#include "support/result.h"

namespace weft::check {

/// Far wider than any type. What passes even this range is refused, never wrapped.
struct Number {
    bool is_float = false;
    __int128 integer = 0;
    long double real = 0;

    static Number of_integer(__int128 value) { return {false, value, 0}; }
    static Number of_real(long double value) { return {true, 0, value}; }
    /// Of an integer or a bool.
    static Number of_scalar(Scalar value);
    static Number parse(const std::string& literal, Location location);

    long double as_real() const { return is_float ? real : static_cast<long double>(integer); }
    /// The type that it takes when nothing asks for another.
    Type fallback() const { return is_float ? Type::F32 : Type::I32; }
    /// Nothing when it does not fit. A float goes to an integer type toward zero.
    std::optional<Scalar> to(Type type) const;
    std::string to_string() const;
};

/// Applies a scalar operation of one or two operands. They are all floats or all integers, as `op` allows. A test
/// gives 0 or 1.
Number fold(Op op, std::span<const Number> operands, Location location);

}  // namespace weft::check
