#pragma once

#include "weft/weft.h"

namespace weft::cpu {

/// `CpuLaunch::print`. Its context is the device's `weft_hooks`.
void print_line(void* hooks, const char* format, uint32_t count, const uint8_t* types, const uint64_t* values);

// Each platform supplies these two.
void append_float(weft_error& line, double value, bool is_double);
void print_to_standard_output(const char* line);

}  // namespace weft::cpu
