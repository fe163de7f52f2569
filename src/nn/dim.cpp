#include "nn/dim.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/result.h"

namespace weft::nn {
namespace {

constexpr size_t kLongestSymbol = 4096;
constexpr size_t kMostTerms = 64;
constexpr size_t kHighestDegree = 16;

void require_small(bool is_small) {
    if (!is_small) throw Error{"a size is too large, or its formula too long"};
}

}  // namespace

Dim::Dim(int64_t number) { add({}, number); }

Dim Dim::symbol(std::string text, bool may_be_negative) {
    require_small(text.size() <= kLongestSymbol);
    Dim made;
    made.add({{std::move(text), may_be_negative}}, 1);
    return made;
}

void Dim::add(const Monomial& monomial, int64_t factor) {
    int64_t& total = terms_[monomial];
    require_small(!__builtin_add_overflow(total, factor, &total) && terms_.size() <= kMostTerms &&
                  monomial.size() <= kHighestDegree);
    if (total == 0) terms_.erase(monomial);
}

std::optional<int64_t> Dim::number() const {
    if (terms_.empty()) return 0;
    return terms_.size() == 1 && terms_.begin()->first.empty() ? std::optional(terms_.begin()->second) : std::nullopt;
}

bool Dim::is_never_negative() const {
    return std::ranges::all_of(terms_, [](const auto& term) {
        return term.second > 0 && std::ranges::none_of(term.first, &Symbol::may_be_negative);
    });
}

std::string Dim::text() const {
    std::string text;
    const auto append = [&](const Monomial& monomial, int64_t factor) {
        const uint64_t size = factor < 0 ? -static_cast<uint64_t>(factor) : factor;
        std::string term = size == 1 && !monomial.empty() ? "" : std::to_string(size);
        for (const Symbol& symbol : monomial) term += (term.empty() ? "" : " * ") + symbol.text;
        text += (text.empty() ? (factor < 0 ? "-" : "") : factor < 0 ? " - " : " + ") + term;
    };
    for (const auto& [monomial, factor] : terms_) {
        if (!monomial.empty()) append(monomial, factor);
    }
    if (const auto constant = terms_.find({}); constant != terms_.end()) append({}, constant->second);
    return text.empty() ? "0" : text;
}

std::string Dim::operand() const {
    const std::string own = text();
    const bool is_symbol = terms_.size() == 1 && terms_.begin()->first.size() == 1 && terms_.begin()->second == 1;
    return number() || is_symbol ? own : "(" + own + ")";
}

Dim operator+(const Dim& a, const Dim& b) {
    Dim sum = a;
    for (const auto& [monomial, factor] : b.terms_) sum.add(monomial, factor);
    return sum;
}

Dim operator*(const Dim& a, const Dim& b) {
    Dim product;
    for (const auto& [left, left_factor] : a.terms_) {
        for (const auto& [right, right_factor] : b.terms_) {
            Dim::Monomial both;
            std::ranges::merge(left, right, std::back_inserter(both));
            int64_t factor = 0;
            require_small(!__builtin_mul_overflow(left_factor, right_factor, &factor));
            product.add(both, factor);
        }
    }
    return product;
}

std::pair<Dim, Dim> Dim::split_by(const Dim& divisor) const {
    if (divisor.terms_.size() != 1)
        return *this == divisor && divisor != 0 ? std::pair<Dim, Dim>(1, 0) : std::pair<Dim, Dim>(0, *this);
    if (divisor == -1) return {*this * -1, 0};
    const auto& [symbols, size] = *divisor.terms_.begin();
    Dim quotient;
    Dim rest;
    for (const auto& [monomial, factor] : terms_) {
        Monomial others;
        std::ranges::set_difference(monomial, symbols, std::back_inserter(others));
        const bool divides = others.size() + symbols.size() == monomial.size() && factor % size == 0;
        divides ? quotient.add(others, factor / size) : rest.add(monomial, factor);
    }
    return {quotient, rest};
}

Dim operator/(const Dim& a, const Dim& b) {
    if (b == 0) return 0;
    const auto [quotient, rest] = a.split_by(b);
    if (rest == 0) return quotient;
    if (const auto top = rest.number(), bottom = b.number(); top && bottom)
        return quotient + (*top / *bottom - ((*top < 0) != (*bottom < 0) ? 1 : 0));
    return quotient + Dim::symbol(fmt::format("({} / {})", rest.operand(), b.operand()),
                                  !rest.is_never_negative() || !b.is_never_negative());
}

Dim operator%(const Dim& a, const Dim& b) {
    const Dim rest = a.split_by(b).second;
    if (b == 0 || rest == 0) return 0;
    if (rest.number() && b.number()) return rest - rest / b * b;
    return Dim::symbol(fmt::format("({} % {})", rest.operand(), b.operand()), !b.is_never_negative());
}

namespace {

/// Returns whether `a` is at most `b`, if that is so, or the opposite is, whatever the symbols stand for.
std::optional<bool> is_at_most(const Dim& a, const Dim& b) {
    if (a.number() && b.number()) return a.number() <= b.number();
    // Models write the ends of i64 for "no limit".
    if (a.number() >= INT32_MAX || b.number().value_or(0) <= INT32_MIN) return false;
    if (b.number() >= INT32_MAX || a.number().value_or(0) <= INT32_MIN) return true;
    if ((b - a).is_never_negative()) return true;
    return (a - b - 1).is_never_negative() ? std::optional(false) : std::nullopt;
}

}  // namespace

Dim min(const Dim& a, const Dim& b) {
    if (is_at_most(a, b) == true) return a;
    if (is_at_most(b, a) == true) return b;
    return Dim::symbol(fmt::format("min({}, {})", a.text(), b.text()),
                       !a.is_never_negative() || !b.is_never_negative());
}

Dim max(const Dim& a, const Dim& b) {
    if (is_at_most(a, b) == true) return b;
    if (is_at_most(b, a) == true) return a;
    return Dim::symbol(fmt::format("max({}, {})", a.text(), b.text()),
                       !a.is_never_negative() && !b.is_never_negative());
}

Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }

Dim is_less(const Dim& a, const Dim& b) {
    if (const auto opposite = is_at_most(b, a)) return *opposite ? 0 : 1;
    return Dim::symbol(fmt::format("i32({} < {})", a.text(), b.text()));
}

Dim is_equal(const Dim& a, const Dim& b) {
    if (a == b) return 1;
    if (is_at_most(a, b) == false || is_at_most(b, a) == false) return 0;
    return Dim::symbol(fmt::format("i32({} == {})", a.text(), b.text()));
}

Dim select(const Dim& condition, const Dim& then, const Dim& otherwise) {
    if (condition.number() || then == otherwise) return condition == 0 ? otherwise : then;
    return Dim::symbol(fmt::format("select({} != 0, {}, {})", condition.text(), then.text(), otherwise.text()),
                       !then.is_never_negative() || !otherwise.is_never_negative());
}

Dim product_of(const Dims& dims) {
    Dim product = 1;
    for (const Dim& dim : dims) product = product * dim;
    return product;
}

std::string text_of(const Dims& dims) {
    std::string text;
    for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + dim.text();
    return text;
}

Dim ravel(const Dims& index, const Dims& shape) {
    Dim place;
    for (size_t axis = 0; axis < shape.size(); ++axis)
        place = place * shape[axis] + (shape[axis] == 1 ? 0 : index.at(axis));
    return place;
}

Dims unravel(const Dim& place, const Dims& shape) {
    Dims index(shape.size());
    Dim stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis]) {
        const bool is_first = product_of({shape.begin(), shape.begin() + axis}) == 1;
        if (shape[axis] != 1) index[axis] = is_first ? place / stride : place / stride % shape[axis];
    }
    return index;
}

}  // namespace weft::nn
