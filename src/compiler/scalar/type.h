#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace weft {

/// The language's types, numbered as `bundle::ElementType`, and `Index`: the compiler's own signed integer for
/// offsets and bounds. Arithmetic on it never overflows where the result is used, and a target gives it 32 or 64 bits.
enum class Type : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Index };

constexpr bool is_signed(Type type) { return (type >= Type::I8 && type <= Type::I64) || type == Type::Index; }
constexpr bool is_unsigned(Type type) { return type >= Type::U8 && type <= Type::U64; }
constexpr bool is_integer(Type type) { return is_signed(type) || is_unsigned(type); }
constexpr bool is_float(Type type) { return type >= Type::F16 && type <= Type::F64; }
constexpr bool is_half(Type type) { return type == Type::F16 || type == Type::BF16; }

/// The size in memory, where a `bool` takes one byte.
constexpr int bytes_of(Type type) {
    constexpr uint8_t kBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8};
    return kBytes[static_cast<int>(type)];
}
constexpr int bits_of(Type type) { return 8 * bytes_of(type); }

Type integer_type(int bits, bool with_sign);
std::string_view name_of(Type type);
std::optional<Type> type_named(std::string_view name);

}  // namespace weft
