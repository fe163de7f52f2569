#include "tosa/cpu_entry.h"

#include <algorithm>

namespace weft::tosa {
namespace {

using graph::Role;

/// A stage may read only earlier ones, so new inputs have to go first, and all the others move up.
void make_room(graph::Entry& entry, StageId count) {
    ExprList moved(entry.exprs.size());
    for (Expr expr = 0; expr < moved.size(); ++expr) {
        graph::Node node = entry.exprs[expr];
        for (Expr& operand : node.operands) operand = moved[operand];
        if (node.op == Op::Read) node.immediate += count;
        moved[expr] = entry.exprs.reads(expr) ? entry.exprs.make(std::move(node)) : expr;
    }
    for (Stage& stage : entry.stages) {
        stage.source += count;
        stage.value = moved[stage.value];
        for (Expr& place : stage.site) place = moved[place];
        for (graph::Range& loop : stage.loops)
            loop = {loop.variable, moved[loop.begin], moved[loop.end], loop.reversed};
        if (stage.filter) stage.filter = moved[*stage.filter];
    }
    for (graph::Parameter& parameter : entry.parameters) {
        if (parameter.result) *parameter.result += count;
    }
    entry.stages.insert(entry.stages.begin(), count, {});
}

class Builder {
  public:
    Builder(graph::Entry entry, const Step& step) : entry_(std::move(entry)), step_(step), shift_(step.inputs.size()) {}

    graph::Entry build() {
        if (shift_ != 0) make_room(entry_, shift_);
        const std::vector<graph::Parameter> original = entry_.parameters;
        std::erase_if(entry_.parameters,
                      [](const graph::Parameter& parameter) { return parameter.role == Role::Output; });
        for (uint32_t number = 0; number < entry_.parameters.size(); ++number) {
            graph::Parameter& parameter = entry_.parameters[number];
            if (parameter.role != Role::InOut || std::ranges::count(step_.outputs, number, &Piece::parameter) != 0)
                continue;
            parameter.role = Role::Input;
            parameter.result.reset();
        }
        for (StageId i = 0; i < shift_; ++i) add_input(i, step_.inputs[i]);
        for (const Piece& piece : step_.outputs) {
            if (!piece.parameter) {
                add_output(piece);
            } else if (original[*piece.parameter].role == Role::Output) {
                entry_.parameters.push_back(original[*piece.parameter]);
            }
        }
        return std::move(entry_);
    }

  private:
    Expr number(int64_t value) { return entry_.exprs.integer(Type::I32, value); }

    /// Returns a stage with the shape of a new parameter that holds the piece.
    Stage add_parameter(const Piece& piece, Role role) {
        const Stage& own = entry_.stages[piece.stage + shift_];
        Stage stage = {
            .name = own.name, .type = own.type, .rank = own.rank, .location = own.location, .shape = ExprList()};
        stage.parameter = entry_.parameters.size();
        entry_.parameters.push_back({.name = own.name, .role = role, .type = own.type, .location = own.location});
        for (const int32_t extent : piece.area.shape) {
            entry_.parameters.back().shape.push_back({number(extent), std::to_string(extent)});
            stage.shape.value().push_back(number(extent));
        }
        return stage;
    }

    void add_input(StageId id, const Piece& piece) {
        Stage& input = entry_.stages[id] = add_parameter(piece, Role::Input);
        input.kind = StageKind::Input;
        input.bounded = true;
        Stage& replaced = entry_.stages[piece.stage + shift_];
        ExprList subscripts;
        for (size_t axis = 0; axis < replaced.rank; ++axis) {
            // Nothing checks this entry's bounds at run time. The compiler drops a clamp that it can prove idle.
            const Expr place = entry_.exprs.op(Op::Sub, {replaced.variables[axis], number(piece.area.first[axis])});
            subscripts.push_back(entry_.exprs.op(
                Op::Min, {entry_.exprs.op(Op::Max, {place, number(0)}), number(piece.area.shape[axis] - 1)}));
        }
        replaced.value = entry_.exprs.make({Op::Read, replaced.type, id, subscripts, replaced.location});
    }

    void add_output(const Piece& piece) {
        Stage output = add_parameter(piece, Role::Output);
        ExprList subscripts;
        for (size_t axis = 0; axis < output.rank; ++axis) {
            output.variables.push_back(entry_.exprs.variable("i" + std::to_string(axis)));
            subscripts.push_back(entry_.exprs.op(Op::Add, {output.variables.back(), number(piece.area.first[axis])}));
        }
        output.value = entry_.exprs.make({Op::Read, output.type, piece.stage + shift_, subscripts, output.location});
        entry_.parameters.back().result = entry_.stages.size();
        entry_.stages.push_back(std::move(output));
    }

    graph::Entry entry_;
    const Step& step_;
    StageId shift_;  ///< How far the original stages have moved.
};

}  // namespace

graph::Entry cpu_entry(const graph::Entry& entry, const Step& step) { return Builder(entry, step).build(); }

}  // namespace weft::tosa
