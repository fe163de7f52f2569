#include "compiler/scalar/type.h"

#include <array>
#include <bit>

namespace weft {
namespace {

constexpr std::array<std::string_view, 14> kNames = {"bool", "i8",  "i16", "i32",  "i64", "u8",  "u16",
                                                     "u32",  "u64", "f16", "bf16", "f32", "f64", "index"};

}  // namespace

Type integer_type(int bits, bool with_sign) {
    const int narrowest = static_cast<int>(with_sign ? Type::I8 : Type::U8);
    return static_cast<Type>(narrowest + std::countr_zero(static_cast<unsigned>(bits / 8)));
}

std::string_view name_of(Type type) { return kNames.at(static_cast<size_t>(type)); }

std::optional<Type> type_named(std::string_view name) {
    for (size_t i = 0; i < kNames.size(); ++i) {
        if (kNames[i] == name) return static_cast<Type>(i);
    }
    return std::nullopt;
}

}  // namespace weft
