#include "compiler/targets/ptx/memory.h"

#include "compiler/targets/ptx/casts.h"

namespace weft::ptx {
namespace {

using Operands = std::vector<Operand>;

std::string vector_suffix(std::span<const Operand> operands) {
    return fmt::format("{}.{}", operands.size() > 1 ? fmt::format(".v{}", operands.size()) : "",
                       memory_suffix(operands[0].type));
}

/// A register for a result that stays zero when the access does not happen.
Operand destination(Assembler& out, const Address& address, Type type) {
    return address.predicate.empty() ? out.fresh(type) : out.copy(out.constant({type, 0}));
}

Operands load_registers(Assembler& out, const Address& address, Type type, size_t count, bool read_only) {
    Operands values;
    for (size_t i = 0; i < count; ++i) values.push_back(destination(out, address, type));
    out.line("{}ld.{}{}{} {}, {}", address.predicate, address.space,
             read_only && address.space == "global" ? ".nc" : "", vector_suffix(values), listed(values),
             bracketed(address));
    return values;
}

/// One `prmt` moves an element down and extends it: selector 4 is a zero byte, and 8 + n copies the sign of byte n.
Operand extract(Assembler& out, const Operand& word, Type type, unsigned first_byte) {
    const unsigned last_byte = first_byte + bytes_of(type) - 1;
    const unsigned fill = is_signed(type) ? 8 + last_byte : 4;
    unsigned selector = 0;
    for (unsigned byte = 0; byte < 4; ++byte)
        selector |= (first_byte + byte <= last_byte ? first_byte + byte : fill) << (4 * byte);
    Operand element = out.value(type, "prmt.b32 {}, 0, {:#06x}", word, selector);
    element.word = word.text;
    return element;
}

void unpack(Assembler& out, const Operand& word, Type type, Operands& values) {
    if (is_half(type)) {
        values.insert(values.end(), {out.fresh(type), out.fresh(type)});
        out.line("mov.b32 {}, {}", listed(std::span(values).last(2)), word);
        return;
    }
    for (int byte = 0; byte < bytes_of(word.type); byte += bytes_of(type))
        values.push_back(extract(out, word, type, byte));
}

/// Joins neighbours into values of twice the width.
Operands paired(Assembler& out, const Operands& values) {
    const Type type = values[0].type;
    Operands pairs;
    for (size_t i = 0; i < values.size(); i += 2) {
        pairs.push_back(is_half(type) ? out.value(Type::U32, "mov.b32 {}", listed(std::span(values).subspan(i, 2)))
                                      : out.value(integer_type(2 * bits_of(type), false), "prmt.b32 {}, {}, {}",
                                                  values[i].low_bits(), values[i + 1].low_bits(),
                                                  bytes_of(type) == 1 ? "0x0040" : "0x5410"));
    }
    return pairs;
}

std::string atomic_name(Op op, Type type) {
    switch (op) {
        case Op::AtomicAdd: return fmt::format("add.{}", arithmetic_suffix(type == Type::I64 ? Type::U64 : type));
        case Op::AtomicMin: return fmt::format("min.{}", arithmetic_suffix(type));
        case Op::AtomicMax: return fmt::format("max.{}", arithmetic_suffix(type));
        case Op::AtomicAnd: return fmt::format("and.{}", bits_suffix(type));
        case Op::AtomicOr: return fmt::format("or.{}", bits_suffix(type));
        case Op::AtomicXor: return fmt::format("xor.{}", bits_suffix(type));
        case Op::AtomicExchange: return fmt::format("exch.{}", bits_suffix(type));
        default: return fmt::format("cas.{}", bits_suffix(type));
    }
}

void write_atomic(Assembler& out, Op op, const Address& address, std::span<const Operand> values, const Operand* old) {
    const std::string name = atomic_name(op, values[0].type);
    const std::string arguments = values.size() == 1 ? values[0].text : fmt::format("{}, {}", values[0], values[1]);
    out.line("{}{}.{}.{} {}{}, {}", address.predicate, old != nullptr ? "atom" : "red", address.space, name,
             old != nullptr ? old->text + ", " : "", bracketed(address), arguments);
}

/// Positive floats are ordered as signed integers are, and negative ones in the reverse of unsigned integers.
void write_float_extreme(Assembler& out, Op op, Address address, const Operand& value, const Operand* old) {
    const Operand bits = out.copy(value);
    const std::string guard =
        address.predicate.empty() ? "" : ", " + address.predicate.substr(1, address.predicate.size() - 2);
    const Op reverse = op == Op::AtomicMin ? Op::AtomicMax : Op::AtomicMin;
    for (const bool negative : {false, true}) {
        const Operand applies = out.value(Type::Bool, "setp.{}{}.s32 {}, 0{}", negative ? "lt" : "ge",
                                          guard.empty() ? "" : ".and", bits, guard);
        address.predicate = fmt::format("@{} ", applies);
        write_atomic(out, negative ? reverse : op, address,
                     std::array{Operand{bits.text, negative ? Type::U32 : Type::I32}}, old);
    }
}

}  // namespace

std::string bracketed(const Address& address) {
    return address.displacement == 0 ? fmt::format("[{}]", address.base)
                                     : fmt::format("[{}+{}]", address.base, address.displacement);
}

std::string listed(std::span<const Operand> operands) {
    if (operands.size() == 1) return operands[0].text;
    std::string text;
    for (const Operand& operand : operands) text += (text.empty() ? "{" : ", ") + operand.text;
    return text + "}";
}

Operands emit_load(Assembler& out, const Address& address, Type type, size_t count, bool read_only) {
    if (type == Type::Bool) {
        Operands values = emit_load(out, address, Type::U8, count, read_only);
        for (Operand& value : values) value = emit_cast(out, Type::Bool, false, value);
        return values;
    }
    if (count == 1 || bytes_of(type) >= 4) return load_registers(out, address, type, count, read_only);
    const size_t bytes = count * bytes_of(type);
    Operands values;
    for (const Operand& word :
         load_registers(out, address, bytes == 2 ? Type::U16 : Type::U32, (bytes + 3) / 4, read_only)) {
        unpack(out, word, type, values);
    }
    return values;
}

void emit_store(Assembler& out, const Address& address, std::span<const Operand> values, bool streaming) {
    Operands registers;
    for (const Operand& value : values) {
        registers.push_back(value.type == Type::Bool ? emit_cast(out, Type::U8, false, value)
                                                     : Operand{value.low_bits(), value.type});
    }
    while (registers.size() > 1 && bytes_of(registers[0].type) < 4) registers = paired(out, registers);
    out.line("{}st.{}{}{} {}, {}", address.predicate, address.space,
             streaming && address.space == "global" ? ".cs" : "", vector_suffix(registers), bracketed(address),
             listed(registers));
}

Operand emit_atomic(Assembler& out, Op op, const Address& address, std::span<const Operand> values, bool wanted) {
    const Type type = values[0].type;
    const bool returns = wanted || op == Op::AtomicExchange || op == Op::AtomicCompareExchange;
    Operand old = returns ? destination(out, address, type) : Operand{};
    if (op == Op::AtomicOr && returns && values[0].constant && values[0].constant->bits == 0) {
        // It changes nothing, and a load does not queue up behind the others.
        out.line("{}ld.relaxed.gpu.{}.{} {}, {}", address.predicate, address.space, bits_suffix(type), old,
                 bracketed(address));
    } else if (type == Type::F32 && (op == Op::AtomicMin || op == Op::AtomicMax)) {
        write_float_extreme(out, op, address, values[0], returns ? &old : nullptr);
    } else {
        write_atomic(out, op, address, values, returns ? &old : nullptr);
    }
    return old;
}

}  // namespace weft::ptx
