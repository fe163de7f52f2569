// Integers that may depend on a model's open dimensions: sizes, and subscripts.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weft::nn {

/// A polynomial in symbols, so that equal sizes compare equal however a model worked them out. An operation throws
/// `Error` if its result would overflow, or grow very long.
class Dim {
  public:
    Dim(int64_t number = 0);  // NOLINT(google-explicit-constructor)

    /// `text` is a name, or an `i32` expression that binds as tightly as one.
    static Dim symbol(std::string text, bool may_be_negative = false);

    std::optional<int64_t> number() const;
    bool is_never_negative() const;
    /// As Weft source.
    std::string text() const;

    bool operator==(const Dim& other) const { return terms_ == other.terms_; }
    friend Dim operator+(const Dim& a, const Dim& b);
    friend Dim operator*(const Dim& a, const Dim& b);
    friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
    /// These two round down, as Weft's do.
    friend Dim operator/(const Dim& a, const Dim& b);
    friend Dim operator%(const Dim& a, const Dim& b);

  private:
    struct Symbol {
        std::string text;
        bool may_be_negative = false;

        auto operator<=>(const Symbol&) const = default;
    };
    using Monomial = std::vector<Symbol>;  ///< Sorted.

    void add(const Monomial& monomial, int64_t factor);
    /// Returns the quotient of the terms that `divisor` divides exactly, and the other terms.
    std::pair<Dim, Dim> split_by(const Dim& divisor) const;
    std::string operand() const;

    std::map<Monomial, int64_t> terms_;
};

Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
/// These two give 0 or 1.
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);
/// `condition` is 0 or 1.
Dim select(const Dim& condition, const Dim& then, const Dim& otherwise);

using Dims = std::vector<Dim>;

Dim product_of(const Dims& dims);
/// "a, b, c".
std::string text_of(const Dims& dims);
/// The place of an element in row-major order, and back.
Dim ravel(const Dims& index, const Dims& shape);
Dims unravel(const Dim& place, const Dims& shape);

}  // namespace weft::nn
