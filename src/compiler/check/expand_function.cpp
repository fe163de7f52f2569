#include "compiler/check/expand_function.h"

#include <algorithm>

#include "compiler/check/graph_evaluator.h"

namespace weft::check {
namespace {

/// What the loops of one call may come to. A call on constants leaves only its result, so it gets more.
constexpr int kLoopInstructions = 1024;
constexpr int kConstantLoopInstructions = 200'000;

class Expansion {
  public:
    Expansion(Context& context, EntryBuilder& entry, const LoweredFunction& function, ArrayReader read_array,
              Location call, int budget)
        : context_(context),
          entry_(entry),
          exprs_(entry.exprs),
          function_(function),
          read_array_(read_array),
          values_(function.code.types.size()),
          call_(call),
          budget_(budget),
          always_(exprs_.constant(Scalar::of_bool(true))),
          path_(always_) {}

    /// What the region yields.
    std::optional<ExprList> run(const ir::Region& region, const ExprList& arguments) {
        assign(region.arguments, arguments);
        for (const ir::Instruction& instruction : region.body) {
            const Context::Step step(context_, call_);
            if (loops_ > 0 && --budget_ < 0) return std::nullopt;
            const auto results = execute(instruction, mapped(instruction.operands));
            if (!results) return std::nullopt;
            assign(instruction.results, *results);
        }
        return mapped(region.yields);
    }

  private:
    void assign(const ir::Values& values, const ExprList& exprs) {
        for (size_t i = 0; i < values.size(); ++i) values_[values[i]] = exprs[i];
    }

    ExprList mapped(const ir::Values& values) const {
        ExprList exprs;
        for (const ir::Value value : values) exprs.push_back(values_[value]);
        return exprs;
    }

    std::optional<ExprList> execute(const ir::Instruction& instruction, const ExprList& operands) {
        switch (instruction.op) {
            case Op::If: return branch(instruction, operands[0]);
            case Op::For:
            case Op::While: {
                ++loops_;
                auto results = instruction.op == Op::For ? count(instruction, operands) : repeat(instruction, operands);
                --loops_;
                return results;
            }
            case Op::InBounds: {
                const Expr zero = exprs_.integer(exprs_.type_of(operands[0]), 0);
                return {{exprs_.op(Op::And, {exprs_.op(Op::Le, {zero, operands[0]}), exprs_.op(Op::Lt, operands)})}};
            }
            case Op::Load:
            case Op::Store: return access(instruction, operands);
            default:
                return {{exprs_.make({instruction.op, function_.code.type_of(instruction.result()),
                                      instruction.immediate, operands, instruction.location})}};
        }
    }

    std::optional<ExprList> branch(const ir::Instruction& instruction, Expr condition) {
        if (const auto known = exprs_.constant_of(condition)) {
            return run(instruction.regions[known->bits != 0 ? 0 : 1], {});
        }
        const Expr outer = path_;
        path_ = exprs_.op(Op::And, {outer, condition});
        auto then = run(instruction.regions[0], {});
        path_ = exprs_.op(Op::And, {outer, exprs_.op(Op::Not, {condition})});
        const auto otherwise = run(instruction.regions[1], {});
        path_ = outer;
        if (!then || !otherwise) return std::nullopt;
        for (size_t i = 0; i < then->size(); ++i) {
            (*then)[i] = exprs_.op(Op::Select, {condition, (*then)[i], (*otherwise)[i]}, instruction.location);
        }
        return then;
    }

    std::optional<ExprList> count(const ir::Instruction& loop, const ExprList& operands) {
        const auto begin = exprs_.constant_of(operands[0]);
        const auto end = exprs_.constant_of(operands[1]);
        const auto step = exprs_.constant_of(operands[2]);
        if (!begin || !end || !step) return std::nullopt;
        std::optional<ExprList> carried = ExprList(operands.begin() + 3, operands.end());
        for (int64_t i = begin->as_int(); i < end->as_int() && carried; i += step->as_int()) {
            if (--budget_ < 0) return std::nullopt;
            carried->insert(carried->begin(), exprs_.integer(Type::I32, i));
            carried = run(loop.regions[0], *carried);
        }
        return carried;
    }

    std::optional<ExprList> repeat(const ir::Instruction& loop, const ExprList& initial) {
        std::optional<ExprList> carried = initial;
        while (carried && --budget_ >= 0) {
            const auto test = run(loop.regions[0], *carried);
            const auto goes_on = test ? exprs_.constant_of(test->front()) : std::nullopt;
            if (!goes_on) break;
            if (goes_on->bits == 0) return carried;
            carried = run(loop.regions[1], *carried);
        }
        return std::nullopt;
    }

    std::optional<ExprList> access(const ir::Instruction& instruction, const ExprList& operands) {
        const Expr zero = exprs_.integer(function_.code.buffers[instruction.buffer()].type, 0);
        if (function_.code.buffers[instruction.buffer()].space == ir::Space::Constant) {
            return {{table_element(instruction, operands[1], zero)}};
        }
        if (function_.code.buffers[instruction.buffer()].space == ir::Space::Global) {
            const LoweredFunction::TableRead& read = function_.table_reads.at(instruction.result());
            return {{read_array_(read.array, mapped(read.subscripts), path_, instruction.location)}};
        }
        const auto offset = exprs_.constant_of(operands[0]);
        if (!offset || operands[1] != always_) return std::nullopt;
        Expr& element = memory_.try_emplace({instruction.buffer(), offset->bits}, zero).first->second;
        if (instruction.op == Op::Load) return {{element}};
        element = exprs_.op(Op::Select, {path_, operands[2], element});
        return ExprList();
    }

    Expr table_element(const ir::Instruction& load, Expr guard, Expr zero) {
        const LoweredFunction::TableRead& read = function_.table_reads.at(load.result());
        const Table& table = *read.table;
        ExprList subscripts = mapped(read.subscripts);
        if (path_ == always_) return read_table(entry_, table, subscripts, load.location);
        if (table.data.empty()) return zero;
        for (size_t axis = 0; axis < subscripts.size(); ++axis) {
            const Expr wide = subscripts[axis];
            const Type type = exprs_.type_of(wide);
            const Expr above_zero = exprs_.op(Op::Max, {wide, exprs_.integer(type, 0)});
            subscripts[axis] = exprs_.op(Op::Min, {above_zero, exprs_.integer(type, table.shape[axis] - 1)});
        }
        return exprs_.op(Op::Select, {guard, read_table(entry_, table, subscripts, load.location), zero});
    }

    Context& context_;
    EntryBuilder& entry_;
    graph::Exprs& exprs_;
    const LoweredFunction& function_;
    ArrayReader read_array_;
    ExprList values_;
    std::map<std::pair<ir::BufferId, uint64_t>, Expr> memory_;
    Location call_;
    int budget_;
    int loops_ = 0;
    Expr always_;
    Expr path_;  ///< True where the instruction at hand would run.
};

}  // namespace

std::optional<ExprList> expand_function(Context& context, EntryBuilder& entry, const LoweredFunction& function,
                                        const ExprList& arguments, ArrayReader read_array, Location call) {
    const bool constant =
        std::ranges::all_of(arguments, [&](Expr e) { return entry.exprs.constant_of(e).has_value(); });
    Expansion expansion(context, entry, function, read_array, call,
                        constant ? kConstantLoopInstructions : kLoopInstructions);
    return expansion.run(function.code.body, arguments);
}

}  // namespace weft::check
