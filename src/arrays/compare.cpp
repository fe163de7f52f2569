#include "arrays/compare.h"

#include <algorithm>
#include <cmath>

namespace weft::arrays {
namespace {

double largest_finite(const Array& array) {
    double largest = 0;
    for (size_t i = 0; i < array.size(); ++i) {
        const double magnitude = std::abs(array.get(i).as_float());
        if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
    }
    return largest;
}

bool agree(Scalar actual, Scalar expected, double margin) {
    if (actual == expected) return true;
    if (!is_float(actual.type)) return false;
    if (std::isnan(actual.as_float()) && std::isnan(expected.as_float())) return true;
    return std::abs(actual.as_float() - expected.as_float()) <= margin;
}

}  // namespace

std::optional<Difference> compare(const Array& actual, const Array& expected, double tolerance) {
    if (actual.bytes == expected.bytes) return std::nullopt;
    const double margin = is_float(expected.type) ? tolerance * largest_finite(expected) : 0;
    std::optional<Difference> difference;
    for (size_t i = 0; i < expected.size(); ++i) {
        if (agree(actual.get(i), expected.get(i), margin)) continue;
        if (!difference) difference = Difference{.first = i};
        ++difference->count;
    }
    return difference;
}

double usual_tolerance(Type type) {
    switch (type) {
        case Type::BF16: return 2e-2;
        case Type::F16: return 2e-3;
        case Type::F64: return 1e-10;
        default: return 1e-4;
    }
}

}  // namespace weft::arrays
