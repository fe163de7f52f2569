// What `print` needs of the C library.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/error.h"
#include "runtime/drivers/cpu/print.h"

namespace weft::cpu {

using runtime::append;

/// The fewest digits that read back as the same value, with a point whatever the locale.
void append_float(weft_error& line, double value, bool is_double) {
    if (value != value) {
        append(&line, "nan");
        return;
    }
    char text[40];
    int digits = 1;
    for (; digits < 17; ++digits) {
        snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (is_double ? strtod(text, nullptr) == value : strtof(text, nullptr) == static_cast<float>(value)) break;
    }
    // Whole numbers are written out up to 1e16, rather than as 1e+02.
    double reach = 1;
    for (int whole = 1; whole <= 16 && fabs(value) < 1e16 && fabs(value) >= reach; ++whole) {
        if (whole > digits) digits = whole;
        reach *= 10;
    }
    if (snprintf(text, sizeof text, "%.*g", digits, value) < 0) return;
    if (char* comma = strchr(text, ',')) *comma = '.';
    append(&line, "%s", text);
}

void print_to_standard_output(const char* line) { printf("%s\n", line); }

}  // namespace weft::cpu
