#pragma once

#include <stdint.h>

namespace weft::cpu {

/// `CpuLaunch::print`. Its context is the device's `weft_hooks`.
void print_line(void* hooks, const char* format, uint32_t count, const uint8_t* types, const uint64_t* values);

}  // namespace weft::cpu
