#include "compiler/targets/ptx/assembler.h"

#include "compiler/ir/ranges.h"

namespace weft::ptx {
namespace {

struct RegisterFile {
    std::string_view suffix;
    std::string_view prefix;
};

constexpr std::array<RegisterFile, 4> kFiles = {{{"pred", "%p"}, {"b16", "%h"}, {"b32", "%r"}, {"b64", "%d"}}};

size_t file_of(Type type) {
    if (type == Type::Bool) return 0;
    if (is_half(type)) return 1;
    return bits_of(type) == 64 ? 3 : 2;
}

}  // namespace

std::string_view bits_suffix(Type type) { return kFiles[file_of(type)].suffix; }

std::string_view arithmetic_suffix(Type type) {
    if (type == Type::Bool || is_half(type)) return bits_suffix(type);
    return memory_suffix(is_integer(type) && bits_of(type) < 32 ? integer_type(32, is_signed(type)) : type);
}

std::string_view memory_suffix(Type type) {
    constexpr std::array<std::string_view, 13> kSuffixes = {"u8",  "s8",  "s16", "s32", "s64", "u8", "u16",
                                                            "u32", "u64", "b16", "b16", "f32", "f64"};
    return kSuffixes.at(static_cast<size_t>(type));
}

Type Assembler::sized(Type type) const {
    if (type != Type::Index) return type;
    return kernel.small_indices ? Type::I32 : Type::I64;
}

Operand Assembler::fresh(Type type) {
    const size_t file = file_of(type);
    return {fmt::format("{}{}", kFiles[file].prefix, register_counts_[file]++), type, ir::facts_of_type(type)};
}

Operand Assembler::constant(Scalar value) {
    value = Scalar::of_bits(sized(value.type), value.bits);
    std::string text = is_signed(value.type) ? std::to_string(value.as_int()) : std::to_string(value.bits);
    if (value.type == Type::F32) text = fmt::format("0f{:08X}", value.bits);
    if (value.type == Type::F64) text = fmt::format("0d{:016X}", value.bits);
    // Few instructions take these as immediates.
    if (value.type == Type::Bool || is_half(value.type)) text = copy({text, value.type}).text;
    return {text, value.type, ir::facts_of_type(value.type), value};
}

std::string Assembler::new_label() { return fmt::format("$L{}", label_count_++); }

Operand Assembler::copy(const Operand& from) {
    Operand to = fresh(from.type);
    move(to, from);
    return to;
}

Operand Assembler::wrapped(Operand raw) {
    if (!is_integer(raw.type) || bits_of(raw.type) >= 32) return raw;
    Operand result = is_signed(raw.type) ? value(raw.type, "cvt.s32.{} {}", memory_suffix(raw.type), raw)
                                         : value(raw.type, "and.b32 {}, {}", raw, Scalar::highest(raw.type).bits);
    result.unwrapped = std::move(raw.text);
    return result;
}

void Assembler::append(fmt::string_view format, fmt::format_args arguments) {
    body_ += "    ";
    body_ += fmt::vformat(format, arguments);
    body_ += ";\n";
}

Operand Assembler::append_value(Type type, fmt::string_view format, fmt::format_args arguments) {
    Operand result = fresh(type);
    std::string text = fmt::vformat(format, arguments);
    line("{}", text.insert(text.find(' '), " " + result.text + ","));
    return result;
}

std::string Assembler::text() const {
    std::string declarations;
    for (size_t file = 0; file < kFiles.size(); ++file) {
        if (register_counts_[file] == 0) continue;
        declarations +=
            fmt::format("    .reg .{} {}<{}>;\n", kFiles[file].suffix, kFiles[file].prefix, register_counts_[file]);
    }
    return declarations + body_;
}

}  // namespace weft::ptx
