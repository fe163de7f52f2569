#include "compiler/targets/ptx/bit_fields.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::ptx {
namespace {

constexpr int kMantissaBits = 23;

class Matcher {
  public:
    explicit Matcher(const ir::Kernel& kernel) : kernel_(kernel), definitions_(kernel.types.size()) {
        ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
            for (const ir::Value result : instruction.results) definitions_[result] = &instruction;
        });
    }

    std::optional<BitField> match(ir::Value value) const {
        BitField field;
        if (kernel_.type_of(value) == Type::I32)
            field.addend = peel(Op::Add, value).value_or(0) - peel(Op::Sub, value).value_or(0);
        if (const ir::Instruction* cast = definitions_[value];
            cast != nullptr && cast->op == Op::Cast && bytes_of(kernel_.type_of(value)) >= 4)
            value = cast->operands[0];
        const int64_t mask = peel(Op::And, value).value_or(0xFF);
        const int64_t shift = peel(Op::Shr, value).value_or(0);
        const ir::Instruction* load = definitions_[value];
        if (load == nullptr || load->op != Op::Load || kernel_.type_of(value) != Type::U8 || load->results.size() < 4 ||
            shift > 7 || !std::has_single_bit(static_cast<uint64_t>(mask) + 1) || std::abs(field.addend) > 0xFFFF)
            return std::nullopt;
        field.element = value;
        field.first =
            static_cast<int>((std::ranges::find(load->results, value) - load->results.begin()) % 4 * 8 + shift);
        field.width = std::popcount(static_cast<uint64_t>(mask & 0xFF >> shift));
        return field.width < 8 ? std::optional(field) : std::nullopt;
    }

  private:
    /// Steps back through `value op constant`, and returns the constant.
    std::optional<int64_t> peel(Op op, ir::Value& value) const {
        const ir::Instruction* made = definitions_[value];
        const ir::Instruction* operand = made != nullptr && made->op == op ? definitions_[made->operands[1]] : nullptr;
        if (operand == nullptr || operand->op != Op::Const) return std::nullopt;
        value = made->operands[0];
        return Scalar{kernel_.type_of(operand->result()), operand->immediate}.as_int();
    }

    const ir::Kernel& kernel_;
    std::vector<const ir::Instruction*> definitions_;
};

}  // namespace

std::unordered_map<ir::Value, BitField> find_bit_fields(const ir::Kernel& kernel) {
    const Matcher matcher(kernel);
    std::unordered_map<ir::Value, BitField> fields;
    ir::walk(kernel.body, [&](const ir::Instruction& cast) {
        if (cast.op != Op::Cast || kernel.type_of(cast.result()) != Type::F32) return;
        if (const auto field = matcher.match(cast.operands[0])) fields[cast.result()] = *field;
    });
    return fields;
}

Operand emit_bit_field(Assembler& out, const BitField& field, const std::string& word) {
    const int first = field.first % 16;
    const std::string half = first == field.first ? word : out.value(Type::U32, "shr.u32 {}, 16", word).text;
    const double base = std::ldexp(1, kMantissaBits - first);
    const Operand biased = out.value(Type::F32, "lop3.b32 {}, {}, {}, 0xEA", half, ((1 << field.width) - 1) << first,
                                     Scalar::of_float(Type::F32, base).bits);
    return out.value(Type::F32, "add.rn.f32 {}, {}", biased,
                     out.constant(Scalar::of_float(Type::F32, static_cast<double>(field.addend) - base)));
}

}  // namespace weft::ptx
