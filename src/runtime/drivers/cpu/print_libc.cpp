// What `print` needs of the C library.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/error.h"
#include "runtime/drivers/cpu/print.h"

namespace weft::cpu {
namespace {

bool reads_as(const char* text, double value, bool is_double) {
#ifdef __MINGW32__  // Its `strtod` would be linked in, and is a tenth of the library.
    return (is_double ? atof(text) : static_cast<float>(atof(text))) == value;
#else
    return (is_double ? strtod(text, nullptr) : strtof(text, nullptr)) == value;
#endif
}

}  // namespace

/// The fewest digits that read back as the same value, with a point whatever the locale.
void append_float(weft_error& line, double value, bool is_double) {
    if (value != value) return runtime::append(&line, "nan");
    if (fabs(value) == HUGE_VAL) return runtime::append(&line, "%sinf", value < 0 ? "-" : "");
    char text[40];
    int digits = 1;
    for (; digits < 17; ++digits) {
        snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (reads_as(text, value, is_double)) break;
    }
    // Whole numbers are written out up to 1e16, rather than as 1e+02.
    double reach = 1;
    for (int whole = 1; whole <= 16 && fabs(value) < 1e16 && fabs(value) >= reach; ++whole) {
        if (whole > digits) digits = whole;
        reach *= 10;
    }
    if (snprintf(text, sizeof text, "%.*g", digits, value) < 0) return;
    if (char* comma = strchr(text, ',')) *comma = '.';
    runtime::append(&line, "%s", text);
}

void print_to_standard_output(const char* line) { puts(line); }

}  // namespace weft::cpu
