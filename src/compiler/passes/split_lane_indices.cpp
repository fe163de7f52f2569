#include "compiler/passes/split_lane_indices.h"

#include <bit>
#include <unordered_map>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"

namespace weft::passes {
namespace {

class Splitter {
  public:
    explicit Splitter(const ir::Kernel& kernel) : facts_(ir::analyse(kernel)) {}

    std::optional<ir::Values> visit(ir::Rewriter& rewriter, const ir::Instruction& instruction) {
        if (instruction.op == Op::Lanes) {
            width_ = instruction.immediate;
            lane_ = instruction.regions[0].arguments[0];
        }
        if (instruction.op == Op::Add) note_base(instruction);
        if (!is_scalar(instruction.op) || instruction.operands.size() != 2 || !bases_.contains(instruction.operands[0]))
            return std::nullopt;
        const uint64_t divisor = divisor_of(instruction);
        if (!std::has_single_bit(divisor) || !std::has_single_bit(width_)) return std::nullopt;

        ir::Builder& builder = rewriter.builder;
        const auto applied = [&](ir::Value value) {
            return builder.op(instruction.op, {rewriter.mapped(value), rewriter.mapped(instruction.operands[1])},
                              instruction.flags);
        };
        const ir::Value base = bases_.at(instruction.operands[0]);
        const bool is_remainder = instruction.op == Op::Rem || instruction.op == Op::And;
        if (divisor < width_ && is_remainder) return ir::Values{applied(lane_)};
        if (divisor >= width_ && !is_remainder) return ir::Values{applied(base)};
        return ir::Values{builder.op(Op::Add, {applied(base), is_remainder ? rewriter.mapped(lane_) : applied(lane_)},
                                     ir::flag::kPlain)};
    }

  private:
    void note_base(const ir::Instruction& sum) {
        if (width_ == 0 || (sum.operands[0] != lane_ && sum.operands[1] != lane_)) return;
        const ir::Value base = sum.operands[sum.operands[0] == lane_ ? 1 : 0];
        const ir::Facts& facts = facts_[base];
        if (facts.spread == ir::Spread::Uniform && facts.modulus >= width_ && facts.remainder % width_ == 0)
            bases_[sum.result()] = base;
    }

    /// Returns 0 unless the instruction divides by a positive constant, or takes a remainder.
    uint64_t divisor_of(const ir::Instruction& instruction) const {
        const ir::Facts& right = facts_[instruction.operands[1]];
        if (right.low != right.high || right.low <= 0) return 0;
        const auto value = static_cast<uint64_t>(right.low);
        if (instruction.op == Op::Div || instruction.op == Op::Rem) return value;
        if (instruction.op == Op::Shr) return value < 31 ? uint64_t{1} << value : 0;
        return instruction.op == Op::And ? value + 1 : 0;
    }

    std::vector<ir::Facts> facts_;
    uint64_t width_ = 0;  ///< Of the latest `lanes` region.
    ir::Value lane_ = 0;
    std::unordered_map<ir::Value, ir::Value> bases_;  ///< By the sum of one and the lane.
};

}  // namespace

void split_lane_indices(ir::Kernel& kernel) {
    Splitter splitter(kernel);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& instruction, const ir::Values&) {
        return splitter.visit(rewriter, instruction);
    });
}

}  // namespace weft::passes
