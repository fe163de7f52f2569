#include "compiler/passes/pin_floats.h"

#include <algorithm>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"
#include "compiler/passes/expand_maths.h"

namespace weft::passes {
namespace {

using ir::Instruction;

bool adds(Op op) { return op == Op::Add || op == Op::Sub || op == Op::Fma; }
bool multiplies(Op op) { return op == Op::Mul || op == Op::Div || op == Op::Fma; }

class Pinner {
  public:
    explicit Pinner(ir::Kernel& kernel)
        : kernel_(kernel), facts_(ir::analyse(kernel)), definitions_(kernel.types.size()) {}

    void visit(Instruction& user) {
        if (!is_scalar(user.op) || !is_float(kernel_.type_of(user.result()))) return;
        definitions_[user.result()] = &user;
        for (size_t i = 0; i < user.operands.size(); ++i) pin(user, i, user.operands[i]);
    }

  private:
    bool has_uniform_operand(const Instruction& instruction, size_t count) const {
        return std::any_of(instruction.operands.end() - static_cast<ptrdiff_t>(count), instruction.operands.end(),
                           [&](ir::Value value) { return facts_[value].spread == ir::Spread::Uniform; });
    }

    /// Whether the two have constants to be gathered, or terms that cancel.
    bool invites_regrouping(const Instruction& user, const Instruction& inner) const {
        const auto count = [](const Instruction& sum) { return sum.op == Op::Fma ? size_t{1} : size_t{2}; };
        return (has_uniform_operand(user, count(user)) && has_uniform_operand(inner, count(inner))) ||
               std::ranges::find_first_of(user.operands, inner.operands) != user.operands.end();
    }

    void pin(const Instruction& user, size_t position, ir::Value operand) {
        Instruction* inner = definitions_[operand];
        if (inner == nullptr) return;
        if (inner->op == Op::Neg) return pin(user, position, inner->operands[0]);
        const bool is_added = adds(user.op) && (user.op != Op::Fma || position == 2);
        const bool is_multiplied = (multiplies(user.op) && !is_added) || user.op == Op::Exp;
        const bool is_product = inner->op == Op::Mul || inner->op == Op::Div;
        if (is_product ? is_added || is_multiplied : is_added && adds(inner->op) && invites_regrouping(user, *inner))
            inner->flags |= kPinned;
    }

    ir::Kernel& kernel_;
    std::vector<ir::Facts> facts_;
    std::vector<Instruction*> definitions_;
};

}  // namespace

void hide_approximated_constants(ir::Kernel& kernel) {
    const auto is_approximated = [](const Instruction& found) {
        return is_approximate(found.op) || found.op == Op::Fma;
    };
    if (!ir::any_instruction(kernel, is_approximated)) return;
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, ir::Values operands) {
        ir::Builder& builder = rewriter.builder;
        const auto is_constant = [&](ir::Value value) { return builder.constant_of(value).has_value(); };
        if (!is_approximated(instruction) || !std::ranges::all_of(operands, is_constant))
            return std::optional<ir::Values>();
        // The size of the grid is positive, which the driver cannot know.
        const ir::Term constant{&builder, operands[0]};
        const ir::Term is_never = constant.with(builder.leaf(Op::GridSize, 0)).equals(0);
        operands[0] = is_never.select(constant.with(builder.leaf(Op::GridSize, 1)).cast(constant.type()), constant);
        return std::optional(rewriter.copy(instruction, operands));
    });
}

void pin_roundings(ir::Kernel& kernel) {
    Pinner pinner(kernel);
    ir::walk(kernel.body, [&](Instruction& instruction) { pinner.visit(instruction); });
}

}  // namespace weft::passes
