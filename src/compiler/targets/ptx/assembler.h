#pragma once

#include <fmt/core.h>

#include <array>
#include <string>

#include "compiler/ir/analysis.h"
#include "compiler/targets/target.h"

namespace weft::ptx {

/// A register or an immediate. An 8- or 16-bit integer lives in 32 bits, extended as its type says.
struct Operand {
    std::string text;
    Type type = Type::I32;  ///< Never `index`.
    ir::Facts facts;
    std::optional<Scalar> constant;
    std::string unwrapped;  ///< If not empty, a register with the same low bits that took less work.
    std::string word;       ///< For a narrow element of a wide load, the register that it came in.

    const std::string& low_bits() const { return unwrapped.empty() ? text : unwrapped; }
};

/// The suffix for arithmetic on a type's registers: "s32" for `i8`, "pred", "f32".
std::string_view arithmetic_suffix(Type type);
/// The suffix for their bits: "b32", "pred".
std::string_view bits_suffix(Type type);
/// The suffix for loading and storing the type: "s8", "u8" for `bool`.
std::string_view memory_suffix(Type type);

/// The body of one function, and its registers.
class Assembler {
  public:
    Assembler(const ir::Kernel& kernel, const Target& target) : kernel(kernel), target_(target) {}

    const ir::Kernel& kernel;

    bool has(bundle::Features features) const { return (target_.features & features) == features; }
    /// Gives `index` its width.
    Type sized(Type type) const;

    Operand fresh(Type type);
    Operand constant(Scalar value);
    std::string new_label();
    void place(const std::string& label) { body_ += label + ":\n"; }

    template <typename... Arguments>
    void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
        append(format, fmt::make_format_args(arguments...));
    }

    /// Writes "OPCODE RESULT, OPERANDS" from "OPCODE OPERANDS", for a new register.
    template <typename... Arguments>
    Operand value(Type type, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
        return append_value(type, format, fmt::make_format_args(arguments...));
    }

    void move(const Operand& to, const Operand& from) {
        line("mov.{} {}, {}", arithmetic_suffix(to.type), to.text, from.text);
    }
    Operand copy(const Operand& from);
    /// Restores a narrow integer's extension, after work that may have disturbed the upper bits.
    Operand wrapped(Operand raw);

    /// The declarations of the registers, then the instructions.
    std::string text() const;

  private:
    void append(fmt::string_view format, fmt::format_args arguments);
    Operand append_value(Type type, fmt::string_view format, fmt::format_args arguments);

    const Target& target_;
    std::string body_;
    std::array<uint32_t, 4> register_counts_ = {};
    uint32_t label_count_ = 0;
};

}  // namespace weft::ptx

template <>
struct fmt::formatter<weft::ptx::Operand> {
    static constexpr auto parse(format_parse_context& context) { return context.begin(); }
    static auto format(const weft::ptx::Operand& operand, format_context& context) {
        auto out = context.out();
        for (const char c : operand.text) *out++ = c;
        return out;
    }
};
