#include "compiler/passes/tabulate_by_thread.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/rewriter.h"

namespace weft::passes {
namespace {

constexpr size_t kMostTableBytes = 256 << 10;

using Column = std::vector<Scalar>;  // A value in each thread along x.

class Tabulator {
  public:
    explicit Tabulator(const ir::Kernel& kernel) : threads_(kernel.group[0]) {}

    std::optional<ir::Values> visit(ir::Rewriter& rewriter, const ir::Instruction& instruction) {
        const bool is_known =
            instruction.op == Op::Const || (instruction.op == Op::LocalId && instruction.immediate == 0) ||
            (is_scalar(instruction.op) &&
             std::ranges::all_of(instruction.operands, [&](ir::Value operand) { return columns_.contains(operand); }));
        if (!is_known) return std::nullopt;
        const Type type = rewriter.source.type_of(instruction.result());
        Column& column = columns_[instruction.result()];
        for (uint32_t thread = 0; thread < threads_; ++thread) column.push_back(in_thread(instruction, type, thread));
        if (!is_approximate(instruction.op) || std::ranges::count(column, column[0]) == std::ssize(column))
            return std::nullopt;
        bytes_ += column.size() * bytes_of(type);
        if (bytes_ > kMostTableBytes) return std::nullopt;

        ir::Builder& builder = rewriter.builder;
        ir::Buffer table{
            .name = "by_thread", .type = type, .space = ir::Space::Constant, .alignment = 16, .size = threads_};
        for (const Scalar value : column) table.data.push_back(value.bits);
        builder.kernel().buffers.push_back(std::move(table));
        const ir::Value thread = builder.cast(Type::Index, builder.leaf(Op::LocalId, 0), ir::flag::kPlain);
        return ir::Values{builder.load(static_cast<ir::BufferId>(builder.kernel().buffers.size() - 1), thread,
                                       builder.boolean(true))};
    }

  private:
    Scalar in_thread(const ir::Instruction& instruction, Type type, uint32_t thread) const {
        if (instruction.op == Op::Const) return {type, instruction.immediate};
        if (instruction.op == Op::LocalId) return Scalar::of_int(type, thread);
        std::vector<Scalar> operands;
        for (const ir::Value operand : instruction.operands) operands.push_back(columns_.at(operand)[thread]);
        return evaluate(instruction.op, type, operands);
    }

    uint32_t threads_;
    std::unordered_map<ir::Value, Column> columns_;
    size_t bytes_ = 0;
};

}  // namespace

void tabulate_by_thread(ir::Kernel& kernel) {
    if (!ir::any_instruction(kernel, [](const ir::Instruction& found) { return is_approximate(found.op); })) return;
    Tabulator tabulator(kernel);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& instruction, const ir::Values&) {
        return tabulator.visit(rewriter, instruction);
    });
}

}  // namespace weft::passes
