// Moves values between registers, which hold `Scalar::bits`, and arrays.
#pragma once

#include <cstring>

#include "compiler/scalar/scalar.h"

namespace weft::interpreter {

template <typename Element>
uint64_t load_as(const void* array, size_t offset) {
    Element element;
    std::memcpy(&element, static_cast<const char*>(array) + offset * sizeof element, sizeof element);
    return static_cast<uint64_t>(element);
}

inline uint64_t load_element(Type type, const void* array, size_t offset) {
    switch (bytes_of(type)) {
        case 1:
            if (type == Type::Bool) return load_as<uint8_t>(array, offset) != 0 ? 1 : 0;
            return type == Type::I8 ? load_as<int8_t>(array, offset) : load_as<uint8_t>(array, offset);
        case 2: return type == Type::I16 ? load_as<int16_t>(array, offset) : load_as<uint16_t>(array, offset);
        case 4: return type == Type::I32 ? load_as<int32_t>(array, offset) : load_as<uint32_t>(array, offset);
        default: return load_as<uint64_t>(array, offset);
    }
}

inline void store_element(Type type, void* array, size_t offset, uint64_t bits) {
    const auto bytes = static_cast<size_t>(bytes_of(type));
    std::memcpy(static_cast<char*>(array) + offset * bytes, &bits, bytes);
}

}  // namespace weft::interpreter
