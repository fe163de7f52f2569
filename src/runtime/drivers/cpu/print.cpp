#include "runtime/drivers/cpu/print.h"

#include "runtime/core/error.h"

namespace weft::cpu {
namespace {

using runtime::append;

float widen_half(uint16_t bits) {
    const uint32_t sign = (bits & 0x8000U) << 16U;
    const uint32_t moved = (bits & 0x7FFFU) << 13U;
    if ((bits & 0x7C00U) == 0x7C00U) return __builtin_bit_cast(float, sign | moved | 0x7F800000U);
    return __builtin_bit_cast(float, sign | moved) * 0x1p112F;  // The difference between the two biases.
}

void append_value(weft_error& line, weft_type type, uint64_t bits) {
    const uint32_t unused = 64 - 8 * weft_type_size(type);
    switch (type) {
        case WEFT_BOOL: append(&line, "%s", (bits & 1U) != 0 ? "true" : "false"); break;
        case WEFT_I8:
        case WEFT_I16:
        case WEFT_I32:
        case WEFT_I64: append(&line, "%lld", static_cast<runtime::Long>(bits << unused) >> unused); break;
        case WEFT_F16: append_float(line, widen_half(static_cast<uint16_t>(bits)), false); break;
        case WEFT_BF16: append_float(line, __builtin_bit_cast(float, static_cast<uint32_t>(bits << 16U)), false); break;
        case WEFT_F32: append_float(line, __builtin_bit_cast(float, static_cast<uint32_t>(bits)), false); break;
        case WEFT_F64: append_float(line, __builtin_bit_cast(double, bits), true); break;
        default: append(&line, "%llu", runtime::ULong{bits << (unused % 64) >> (unused % 64)}); break;
    }
}

}  // namespace

void print_line(void* hooks, const char* format, uint32_t count, const uint8_t* types, const uint64_t* values) {
    weft_error line;
    line.message[0] = 0;
    for (uint32_t i = 0; *format != 0; ++format) {
        if (i < count && format[0] == '{' && format[1] == '}') {
            append_value(line, types[i], values[i]);
            ++i;
            ++format;
        } else {
            append(&line, "%.*s", 1, format);
        }
    }
    const auto& given = *static_cast<const weft_hooks*>(hooks);
    if (given.print != nullptr) {
        given.print(given.context, line.message);
    } else {
        print_to_standard_output(line.message);
    }
}

}  // namespace weft::cpu
