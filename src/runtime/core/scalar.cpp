#include "runtime/core/scalar.h"

#include <bit>

#include "runtime/core/error.h"
#include "runtime/core/memory.h"

// Floats are converted in integer arithmetic: one rounding, whatever the mode, and no need of a floating-point unit.
namespace weft::runtime {
namespace {

bool is_float(weft_type type) { return type >= WEFT_F16; }
bool is_signed(weft_type type) { return type >= WEFT_I8 && type <= WEFT_I64; }

struct FloatFormat {
    int exponent_bits, fraction_bits;

    uint64_t infinity() const { return ((1ULL << exponent_bits) - 1) << fraction_bits; }
    uint64_t sign() const { return 1ULL << (exponent_bits + fraction_bits); }
    /// Of a subnormal's last bit.
    int least_exponent() const { return 2 - (1 << (exponent_bits - 1)) - fraction_bits; }
};

constexpr FloatFormat kFormats[] = {{5, 10}, {8, 7}, {8, 23}, {11, 52}};
constexpr FloatFormat kDouble = kFormats[WEFT_F64 - WEFT_F16];

/// The bits nearest to `digits` * 2^`exponent`, with ties to even.
uint64_t round_magnitude(uint64_t digits, int exponent, FloatFormat format) {
    if (digits == 0) return 0;
    const int top = exponent + 63 - std::countl_zero(digits);
    const int last = max(top - format.fraction_bits, format.least_exponent());
    const int dropped = last - exponent;
    if (dropped >= 64) return 0;
    if (dropped <= 0) {
        digits <<= -dropped;
    } else {
        const uint64_t half = 1ULL << (dropped - 1);
        const uint64_t rest = digits & (2 * half - 1);
        digits >>= dropped;
        if (rest > half || (rest == half && (digits & 1U) != 0)) ++digits;
    }
    // The leading digit carries into the exponent field.
    const uint64_t field = static_cast<uint64_t>(last - format.least_exponent()) << format.fraction_bits;
    return min(field + digits, format.infinity());
}

uint64_t narrow_double(uint64_t bits, FloatFormat format) {
    const uint64_t sign = (bits & kDouble.sign()) != 0 ? format.sign() : 0;
    const uint64_t magnitude = bits & ~kDouble.sign();
    if (magnitude == kDouble.infinity()) return sign | format.infinity();
    if (magnitude > kDouble.infinity()) return sign | format.infinity() | 1ULL << (format.fraction_bits - 1);
    const int scale = max(static_cast<int>(magnitude >> kDouble.fraction_bits) - 1, 0);
    const uint64_t digits = magnitude - (static_cast<uint64_t>(scale) << kDouble.fraction_bits);
    return sign | round_magnitude(digits, scale + kDouble.least_exponent(), format);
}

bool fits(bool negative, uint64_t magnitude, weft_type type) {
    const uint32_t bits = type == WEFT_BOOL ? 1 : 8 * weft_type_size(type);
    const uint64_t largest = UINT64_MAX >> (64 - bits + (is_signed(type) ? 1 : 0));
    return negative ? is_signed(type) && magnitude - 1 <= largest : magnitude <= largest;
}

}  // namespace

weft_status convert_scalar(weft_type given, weft_value value, weft_type wanted, const char* name, int64_t& result,
                           weft_error* error) {
    if (weft_type_size(given) == 0 || (is_float(given) && !is_float(wanted))) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' must be %s, but %s was given", name,
                              weft_type_name(wanted),
                              weft_type_size(given) == 0 ? "an unknown type" : weft_type_name(given));
    }
    const bool negative = is_signed(given) && value.i < 0;
    const uint64_t magnitude = negative ? 0 - value.u : value.u;
    if (is_float(wanted)) {
        const FloatFormat format = kFormats[wanted - WEFT_F16];
        result = static_cast<int64_t>(is_float(given)
                                          ? narrow_double(value.u, format)
                                          : (negative ? format.sign() : 0) | round_magnitude(magnitude, 0, format));
        return WEFT_OK;
    }
    if (!fits(negative, magnitude, wanted)) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' must be %s, which cannot hold %s%llu", name,
                              weft_type_name(wanted), negative ? "-" : "", ULong{magnitude});
    }
    result = value.i;
    return WEFT_OK;
}

}  // namespace weft::runtime
