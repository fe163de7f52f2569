#include "compiler/passes/widen_narrow_values.h"

#include <algorithm>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/half_bits.h"

namespace weft::passes {
namespace {

using ir::Facts;
using ir::Instruction;
using ir::Term;
using ir::Value;
using ir::Values;

bool is_narrow(Type type) { return type != Type::Bool && bytes_of(type) < 4; }
Type carrier_of(Type type) { return !is_narrow(type) ? type : is_signed(type) ? Type::I32 : Type::U32; }
Type storage_of(Type type) { return integer_type(bits_of(type), false); }
uint32_t mask_of(Type type) { return (1U << bits_of(type)) - 1; }

bool fits(Type type, int64_t low, int64_t high) {
    return low >= Scalar::lowest(type).as_int() && high <= Scalar::highest(type).as_int();
}

/// Whether a sum, difference or product of two narrow values stays inside their type.
bool cannot_wrap(Op op, Type type, const Facts& a, const Facts& b) {
    if (!fits(type, a.low, a.high) || !fits(type, b.low, b.high)) return false;
    if (op == Op::Add) return fits(type, a.low + b.low, a.high + b.high);
    if (op == Op::Sub) return fits(type, a.low - b.high, a.high - b.low);
    const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return fits(type, low, high);
}

/// A carrier is *clean* when it holds the narrow value extended by its sign; otherwise only its low bits count.
class Widener {
  public:
    Widener(const ir::Kernel& kernel, NativeF16 native)
        : native_(native), facts_(ir::analyse(kernel)), clean_(kernel.types.size()) {}

    std::optional<Values> rewrite(ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        rewriter_ = &rewriter;
        if (instruction.op == Op::Print) return Values{};
        if (!instruction.regions.empty()) return std::nullopt;
        if (instruction.op == Op::Load) return load(instruction, operands);
        if (instruction.op == Op::Store) return store(instruction, operands);
        if (instruction.op == Op::Parameter && type_of(instruction.result()) == Type::Bool) {
            return Values{(term(builder().leaf(Op::Parameter, instruction.immediate)) & 0xFF).differs(0)};
        }
        const auto narrow = [&](Value value) { return is_narrow(type_of(value)); };
        if (std::none_of(instruction.operands.begin(), instruction.operands.end(), narrow) &&
            std::none_of(instruction.results.begin(), instruction.results.end(), narrow)) {
            return std::nullopt;
        }
        const Carried result = compute(instruction);
        clean_[instruction.result()] = result.clean;
        return Values{result.value};
    }

  private:
    struct Carried {
        Value value;
        bool clean;
    };

    ir::Builder& builder() const { return rewriter_->builder; }
    Term term(Value value) const { return {&builder(), value}; }
    Type type_of(Value source) const { return rewriter_->source.type_of(source); }
    bool is_clean(Value source) const { return clean_[source] || !is_narrow(type_of(source)); }
    Term raw(Value source) const { return term(rewriter_->mapped(source)); }

    Term cleaned(Value source) const {
        const Type type = type_of(source);
        if (is_clean(source)) return raw(source);
        const int unused = 32 - bits_of(type);
        return is_signed(type) ? (raw(source) << unused) >> unused : raw(source) & mask_of(type);
    }

    /// Repeats an instruction on carriers.
    Value apply(const Instruction& instruction, bool clean_first, uint8_t flags) const {
        Values operands;
        for (const Value operand : instruction.operands)
            operands.push_back(clean_first ? cleaned(operand) : raw(operand));
        return builder().emit({instruction.op, flags, instruction.immediate, operands},
                              {carrier_of(type_of(instruction.result()))})[0];
    }

    Carried compute(const Instruction& instruction) const {
        const Values& operands = instruction.operands;
        const Type type = type_of(instruction.result());
        const bool plain = (instruction.flags & ir::flag::kPlain) != 0;
        const bool all_clean = std::all_of(operands.begin(), operands.end(), [&](Value v) { return is_clean(v); });
        switch (instruction.op) {
            case Op::Const:
                return {builder().integer(carrier_of(type), static_cast<int64_t>(instruction.immediate)), true};
            case Op::Cast: return cast(type, operands[0], plain);
            case Op::Bitcast:
                if (type == Type::Bool || type_of(operands[0]) == Type::Bool) return cast(type, operands[0], false);
                return {raw(operands[0]).cast(carrier_of(type)),
                        all_clean && is_signed(type) == is_signed(type_of(operands[0]))};
            case Op::Add:
            case Op::Sub:
            case Op::Mul: {
                const bool exact =
                    all_clean && (plain || cannot_wrap(instruction.op, type, facts_[operands[0]], facts_[operands[1]]));
                return {apply(instruction, false, exact ? ir::flag::kPlain : 0), exact};
            }
            case Op::And:
                return {apply(instruction, false, 0),
                        all_clean || (!is_signed(type) && (is_clean(operands[0]) || is_clean(operands[1])))};
            case Op::Or:
            case Op::Xor:
            case Op::Select:
            case Op::SubgroupShuffle: return {apply(instruction, false, 0), all_clean};
            case Op::Parameter:
            case Op::Neg:
            case Op::Not:
            case Op::SubgroupSum:
            case Op::SubgroupPrefixSum: return {apply(instruction, false, 0), false};
            case Op::Shl: return {raw(operands[0]).op(Op::Shl, cleaned(operands[1]), instruction.flags), false};
            case Op::Popcount: return {(raw(operands[0]) & mask_of(type)).op(Op::Popcount), true};
            case Op::Abs:
            case Op::Div:
            case Op::CeilDiv:  // Only the least signed value can leave the type.
                return {apply(instruction, true, instruction.flags),
                        !is_signed(type) || facts_[operands[0]].low > Scalar::lowest(type).as_int()};
            default: return {apply(instruction, true, instruction.flags), true};
        }
    }

    Carried cast(Type to, Value source, bool plain) const {
        const Type from = type_of(source);
        const uint8_t flags = plain ? ir::flag::kPlain : 0;
        if (is_integer(from) && is_integer(to) && bits_of(to) <= bits_of(from)) {
            const bool fitting = plain || fits(to, facts_[source].low, facts_[source].high);
            return {raw(source).cast(carrier_of(to)), fitting && is_clean(source)};
        }
        const Term value = is_half(from) ? decode(from, raw(source)) : cleaned(source);
        if (is_half(to))
            return {encode(to, is_narrow(from) ? value.cast(Type::F32) : to_f32_before_half(to, value)), true};
        if (!is_narrow(to)) return {value.cast(to, flags), true};
        if (!is_float(from)) return {value.cast(carrier_of(to)), !is_signed(from) || is_signed(to)};
        if (plain) return {value.cast(carrier_of(to), flags), true};
        if (!is_signed(to) && value.type() == Type::F32) {
            // Without a sign, the bits of a NaN and of every negative number lie above those of infinity.
            const Term gives_zero = value.bitcast(Type::U32).above(Scalar::highest(Type::F32).as_int());
            const Term capped = value.op(Op::Min, value.real(Scalar::highest(to).as_float()));
            return {gives_zero.select(value.like(0), capped).cast(carrier_of(to), ir::flag::kPlain), true};
        }
        const Term bounded = value.op(Op::Max, value.real(Scalar::lowest(to).as_float()))
                                 .op(Op::Min, value.real(Scalar::highest(to).as_float()));
        return {value.op(Op::IsNan).select(value.like(0), bounded).cast(carrier_of(to), ir::flag::kPlain), true};
    }

    Term decode(Type half, Term bits) const {
        if (half != Type::F16 || !native_.to_f32) return decode_half(half, bits);
        return bits.cast(Type::U16).bitcast(Type::F16).cast(Type::F32);
    }

    Term encode(Type half, Term value) const {
        if (half != Type::F16 || !native_.from_f32) return encode_half(half, value);
        return value.cast(Type::F16).bitcast(Type::U16).cast(Type::U32);
    }

    std::optional<Values> load(const Instruction& instruction, const Values& operands) {
        const Type type = type_of(instruction.result());
        if (bytes_of(type) >= 4) return std::nullopt;
        Values values = builder().emit({Op::Load, instruction.flags, instruction.immediate, operands},
                                       std::vector(instruction.results.size(), storage_of(type)));
        for (size_t i = 0; i < values.size(); ++i) {
            values[i] = term(values[i]).cast(Type::U32).cast(carrier_of(type));
            clean_[instruction.results[i]] = !is_signed(type);
        }
        return values;
    }

    std::optional<Values> store(const Instruction& instruction, Values operands) const {
        const Type type = type_of(instruction.operands[2]);
        if (bytes_of(type) >= 4) return std::nullopt;
        for (size_t i = 2; i < operands.size(); ++i)
            operands[i] = term(operands[i]).cast(Type::U32).cast(storage_of(type));
        return rewriter_->copy(instruction, operands);
    }

    NativeF16 native_;
    std::vector<Facts> facts_;
    std::vector<bool> clean_;
    ir::Rewriter* rewriter_ = nullptr;
};

}  // namespace

void widen_narrow_values(ir::Kernel& kernel, NativeF16 native) {
    Widener widener(kernel, native);
    for (ir::Parameter& parameter : kernel.parameters) {
        if (bytes_of(parameter.type) >= 4) continue;
        parameter = {parameter.name, is_signed(parameter.type) ? Type::I32 : Type::U32};
    }
    for (ir::Buffer& buffer : kernel.buffers) {
        if (bytes_of(buffer.type) >= 4) continue;
        for (uint64_t& bits : buffer.data) bits &= mask_of(buffer.type);
        buffer.type = storage_of(buffer.type);
    }
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        return widener.rewrite(rewriter, instruction, operands);
    });
}

}  // namespace weft::passes
