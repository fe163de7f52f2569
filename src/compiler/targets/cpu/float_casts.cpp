#include "compiler/targets/cpu/float_casts.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::cpu {
namespace {

using ir::Instruction;
using ir::Term;
using ir::Value;

constexpr int64_t kLargestExact = 1 << 24;

class Clamper {
  public:
    explicit Clamper(const ir::Kernel& kernel) : definitions_(kernel.types.size()) {}

    std::optional<ir::Values> visit(ir::Rewriter& rewriter, const Instruction& instruction) {
        if (!is_scalar(instruction.op)) return std::nullopt;
        definitions_[instruction.result()] = &instruction;
        const Type type = rewriter.source.type_of(instruction.result());
        if (!is_integer(type) || bytes_of(type) > 4) return std::nullopt;

        // The clamps met so far map the next one's result x to clamp(x, low, high).
        int64_t low = INT64_MIN;
        int64_t high = INT64_MAX;
        const Instruction* inner = &instruction;
        while (inner != nullptr && (inner->op == Op::Min || inner->op == Op::Max)) {
            const size_t side = rewriter.builder.constant_of(rewriter.mapped(inner->operands[0])) ? 0 : 1;
            const std::optional<Scalar> limit = rewriter.builder.constant_of(rewriter.mapped(inner->operands[side]));
            if (!limit) return std::nullopt;
            (inner->op == Op::Min ? high : low) = std::clamp(limit->as_int(), low, high);
            inner = definitions_[inner->operands[1 - side]];
        }
        if (inner == nullptr || inner->op != Op::Cast || (inner->flags & ir::flag::kPlain) != 0) return std::nullopt;
        low = std::max(low, Scalar::lowest(type).as_int());
        high = std::min(high, Scalar::highest(type).as_int());
        const Type from = rewriter.source.type_of(inner->operands[0]);
        if (from != Type::F32 || low < 0 || high > kLargestExact) return std::nullopt;
        return ir::Values{convert(rewriter, inner->operands[0], low, high, type)};
    }

  private:
    Term convert(ir::Rewriter& rewriter, Value source, int64_t low, int64_t high, Type type) const {
        // Rounding goes last, where it joins the conversion; the conversion itself rounds down.
        const Instruction* definition = definitions_[source];
        const Op rounding = definition != nullptr ? definition->op : Op::Const;
        const bool sees_through = rounding == Op::Round || rounding == Op::Floor || rounding == Op::Trunc;
        const Term x = {&rewriter.builder, rewriter.mapped(sees_through ? definition->operands[0] : source)};
        const Term least = x.real(static_cast<double>(low));
        const Term clamped = x.above(least).select(x, least).op(Op::Min, x.real(static_cast<double>(high)));
        const Term whole = (rounding == Op::Round ? clamped.op(Op::Round) : clamped).cast(Type::I32, ir::flag::kPlain);
        if (bytes_of(type) < 4) return whole.cast(type, ir::flag::kPlain);
        // This changes nothing, but shows the range to what follows.
        const Term magnitude = whole.cast(Type::U32);
        return magnitude.op(Op::Min, magnitude.like(high)).cast(type, ir::flag::kPlain);
    }

    std::vector<const Instruction*> definitions_;
};

}  // namespace

void clamp_before_converting(ir::Kernel& kernel) {
    Clamper clamper(kernel);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const ir::Values&) {
        return clamper.visit(rewriter, instruction);
    });
}

}  // namespace weft::cpu
