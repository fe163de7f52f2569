// What `print` needs where there is no C library to ask.
#include "runtime/drivers/cpu/print.h"

#include "runtime/core/error.h"

namespace weft::cpu {

/// As `printf` writes "%.7g", or "%.13g" for a double, but for the rounding of the last digit.
void append_float(weft_error& line, double value, bool is_double) {
    using runtime::append;
    if (value != value) return append(&line, "nan");
    if (__builtin_signbit(value)) append(&line, "-");
    value = __builtin_fabs(value);
    if (value == __builtin_inf()) return append(&line, "inf");

    int exponent = 0;
    for (; value >= 10; value /= 10) ++exponent;
    for (; value != 0 && value < 1; value *= 10) --exponent;
    const int digits = is_double ? 13 : 7;
    double unit = is_double ? 1e-12 : 1e-6;  // Of the last digit.
    value += unit / 2;
    if (value >= 10) {
        value /= 10;
        ++exponent;
    }
    const bool is_plain = exponent >= -4 && exponent < digits;
    const int first = is_plain ? exponent : 0;
    for (int place = first > 0 ? first : 0; place >= 0 || (value >= unit && unit < 2); --place) {
        const int digit = place > first ? 0 : static_cast<int>(value);
        append(&line, place == -1 ? ".%d" : "%d", digit);
        if (place > first) continue;
        value = (value - digit) * 10;
        unit *= 10;
    }
    if (!is_plain) append(&line, "e%d", exponent);
}

void print_to_standard_output(const char* /*line*/) {}

}  // namespace weft::cpu
