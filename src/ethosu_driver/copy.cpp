#include "ethosu_driver/copy.h"

#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

using bundle::EthosuConversion;
using bundle::EthosuCopy;
using bundle::EthosuPhase;
using runtime::max;
using runtime::min;

constexpr uint32_t kNibble = 4;

bool keeps_type(const EthosuCopy& copy) {
    return copy.conversion == EthosuConversion::None || copy.conversion == EthosuConversion::FromStart;
}

uint32_t array_element_bytes(const EthosuCopy& copy) {
    return keeps_type(copy) ? weft_type_size(copy.type) : sizeof(float);
}

/// Of the last element in the region.
uint64_t last_index(const EthosuCopy& copy) {
    uint64_t index = 0;
    for (int axis = 0; axis < 3; ++axis) index += uint64_t{copy.extents[axis] - 1} * copy.strides[axis];
    return index;
}

/// With no maths library. A NaN becomes the zero point.
int32_t quantise(const EthosuCopy& copy, float value) {
    constexpr float kLargest = 2147483520.0F;  // That fits an `int32_t`.
    const bool as_torch = copy.conversion == EthosuConversion::QuantiseAsTorch;
    float scaled = as_torch ? value * (1.0F / copy.scale) : value / copy.scale;
    scaled = __builtin_isnan(scaled) ? 0.0F : max(min(scaled, 2 * kLargest), -2 * kLargest);
    const int64_t sign = scaled < 0 ? -1 : 1;
    const float magnitude = __builtin_fabsf(scaled);
    auto whole = static_cast<uint32_t>(magnitude);
    const float fraction = magnitude - static_cast<float>(whole);
    if (fraction > 0.5F || (fraction == 0.5F && (!as_torch || whole % 2 == 1))) ++whole;
    return static_cast<int32_t>(max<int64_t>(min<int64_t>(sign * whole + copy.zero_point, copy.max), copy.min));
}

/// For elements of up to 32 bits.
int32_t load(const EthosuCopy& copy, const uint8_t* elements, size_t index) {
    uint32_t word = 0;
    if (copy.bits == kNibble) {
        word = elements[index / 2] >> (index % 2 * kNibble);
    } else {
        __builtin_memcpy(&word, elements + index * (copy.bits / 8), copy.bits / 8);
    }
    if (copy.type == WEFT_BOOL) return word != 0 ? 1 : 0;
    const uint32_t spare = 32 - copy.bits;
    return copy.type <= WEFT_I64 ? static_cast<int32_t>(word << spare) >> spare : static_cast<int32_t>(word);
}

void convert(const EthosuCopy& copy, uint8_t* elements, size_t index, uint8_t* item) {
    float real = 0;
    if (copy.phase == EthosuPhase::CopyIn) {
        __builtin_memcpy(&real, item, sizeof real);
        const int32_t value = quantise(copy, real);
        __builtin_memcpy(elements + index * (copy.bits / 8), &value, copy.bits / 8);
    } else if (copy.conversion == EthosuConversion::None) {
        *item = static_cast<uint8_t>(load(copy, elements, index));
    } else {
        real = static_cast<float>(int64_t{load(copy, elements, index)} - copy.zero_point) * copy.scale;
        __builtin_memcpy(item, &real, sizeof real);
    }
}

}  // namespace

bool is_well_formed(const EthosuCopy& copy) {
    const bool is_in = copy.phase == EthosuPhase::CopyIn;
    uint64_t count = 1;
    for (const uint32_t extent : copy.extents) {
        count *= extent;
        if (count == 0 || count > INT32_MAX) return false;
    }
    if (copy.type > WEFT_U64 || last_index(copy) > UINT32_MAX) return false;
    if (copy.bits != 8 * weft_type_size(copy.type) && (copy.bits != kNibble || copy.type != WEFT_I8 || is_in))
        return false;
    if (copy.conversion == EthosuConversion::None) return true;
    if (copy.conversion == EthosuConversion::FromStart) return copy.bits != kNibble && last_index(copy) + 1 == count;
    return copy.conversion <= EthosuConversion::QuantiseAsTflite && copy.type != WEFT_BOOL && copy.type != WEFT_U32 &&
           copy.bits <= 32 && is_in != (copy.conversion == EthosuConversion::Dequantise);
}

uint64_t region_end(const EthosuCopy& copy) { return copy.offset + ((last_index(copy) + 1) * copy.bits + 7) / 8; }

uint64_t array_bytes(const EthosuCopy& copy) {
    return uint64_t{array_element_bytes(copy)} * copy.extents[0] * copy.extents[1] * copy.extents[2];
}

void perform(const EthosuCopy& copy, uint8_t* region, uint8_t* array) {
    const bool is_in = copy.phase == EthosuPhase::CopyIn;
    uint8_t* elements = region + copy.offset;
    if (copy.conversion == EthosuConversion::FromStart) {
        const auto* start = reinterpret_cast<const uint8_t*>(&copy + 1);
        for (size_t i = 0, bytes = static_cast<size_t>(array_bytes(copy)); i < bytes; ++i)
            (is_in ? elements : array)[i] = (is_in ? array : elements)[i] ^ start[i];
        return;
    }
    // The NPU's true may be any byte but 0.
    const bool is_verbatim =
        copy.conversion == EthosuConversion::None && copy.bits != kNibble && (is_in || copy.type != WEFT_BOOL);
    const size_t size = array_element_bytes(copy);
    const size_t run = is_verbatim && copy.strides[2] == 1 ? copy.extents[2] : 1;
    for (size_t plane = 0; plane < copy.extents[0]; ++plane) {
        for (size_t row = 0; row < copy.extents[1]; ++row) {
            for (size_t column = 0; column < copy.extents[2]; column += run, array += run * size) {
                const size_t index = plane * copy.strides[0] + row * copy.strides[1] + column * copy.strides[2];
                if (is_verbatim) {
                    uint8_t* there = elements + index * size;
                    __builtin_memcpy(is_in ? there : array, is_in ? array : there, run * size);
                } else {
                    convert(copy, elements, index, array);
                }
            }
        }
    }
}

}  // namespace weft::ethosu
