#include "compiler/gradient/functions.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/gradient/derivatives.h"
#include "compiler/gradient/speller.h"
#include "support/function_ref.h"

namespace weft::gradient {
namespace {

/// A value and its derivative, which only a float has, and only where one is wanted.
struct Dual {
    Expr value = 0;
    std::optional<Expr> slope;
};

using Duals = std::vector<Dual>;

class FunctionWriter {
  public:
    FunctionWriter(Pipeline& pipeline, const ir::Kernel& code, std::optional<size_t> by)
        : exprs_(pipeline.entry.exprs), speller_(pipeline), code_(code), by_(by), duals_(code.types.size()) {}

    std::string write(const std::string& name) {
        std::vector<std::string> parameters;
        for (const ir::Value argument : code_.body.arguments) {
            const Type type = code_.type_of(argument);
            Dual& dual = duals_[argument] = {fresh("a", type)};
            if (by_ == parameters.size()) dual.slope = exprs_.integer(gradient_type(type), 1);
            parameters.push_back(fmt::format("{}: {}", speller_.value(dual.value), name_of(type)));
        }
        for (const ir::Buffer& buffer : code_.buffers) {
            ExprList items;
            for (const uint64_t bits : buffer.data) items.push_back(exprs_.constant({buffer.type, bits}));
            line(fmt::format("const {}: {}[{}] = [{}];", tables_.emplace_back(speller_.claim(buffer.name)),
                             name_of(buffer.type), items.size(), speller_.integers(items)));
        }
        const Dual dual = write_region(code_.body, {})[0];
        const Expr result = by_ ? slope_of(dual) : dual.value;
        line(fmt::format("return {};", speller_.value(result)));
        return fmt::format("\nfn {}({}) -> {} {{\n{}}}\n", name, fmt::join(parameters, ", "),
                           name_of(exprs_.type_of(result)), text_);
    }

  private:
    /// Only the offsets into tables are indices.
    Type type_of(ir::Value value) const {
        return code_.type_of(value) == Type::Index ? Type::I32 : code_.type_of(value);
    }

    Expr slope_of(const Dual& dual) {
        return dual.slope.value_or(exprs_.integer(gradient_type(exprs_.type_of(dual.value)), 0));
    }

    void line(const std::string& text) { text_ += std::string(4 * depth_, ' ') + text + "\n"; }

    void nest(const std::string& head, FunctionRef<void()> body) {
        line(head + " {");
        ++depth_;
        body();
        --depth_;
        line("}");
    }

    Expr fresh(std::string_view stem, Type type) {
        const std::string name = fmt::format("{}{}", stem, count_++);
        const Expr variable = exprs_.variable(name, type);
        speller_.name_leaf(variable, name);
        return variable;
    }

    Expr bind(const char* keyword, std::string_view stem, Type type, const std::string& value) {
        const Expr variable = fresh(stem, type);
        line(fmt::format("{} {} = {};", keyword, speller_.value(variable), value));
        return variable;
    }

    Dual bind(const char* keyword, const Dual& dual) {
        Dual bound{bind(keyword, "v", exprs_.type_of(dual.value), speller_.value(dual.value))};
        if (dual.slope) bound.slope = bind(keyword, "d", exprs_.type_of(*dual.slope), speller_.value(*dual.slope));
        return bound;
    }

    /// Declares a `var` for each result, which starts as one of the last operands if `is_carried`.
    Duals declare_results(const ir::Instruction& instruction, bool is_carried) {
        Duals declared;
        for (const ir::Value result : instruction.results) {
            const size_t place = instruction.operands.size() - instruction.results.size() + declared.size();
            Dual first = is_carried ? duals_[instruction.operands[place]] : Dual{exprs_.integer(type_of(result), 0)};
            if (by_ && is_float(type_of(result))) first.slope = slope_of(first);
            declared.push_back(duals_[result] = bind("var", first));
        }
        return declared;
    }

    void assign(const Duals& variables, const Duals& values) {
        const auto set = [&](Expr variable, Expr value) {
            line(fmt::format("{} = {};", speller_.value(variable), speller_.value(value)));
        };
        for (size_t i = 0; i < variables.size(); ++i) {
            set(variables[i].value, values[i].value);
            if (const auto slope = variables[i].slope) set(*slope, slope_of(values[i]));
        }
    }

    /// The arguments are copied, since what the region yields is assigned to them one by one.
    Duals write_region(const ir::Region& region, const Duals& arguments) {
        for (size_t i = 0; i < arguments.size(); ++i) duals_[region.arguments[i]] = bind("let", arguments[i]);
        for (const ir::Instruction& instruction : region.body) write_instruction(instruction);
        Duals yields;
        for (const ir::Value value : region.yields) yields.push_back(duals_[value]);
        return yields;
    }

    void write_if(const ir::Instruction& choice) {
        const Duals results = declare_results(choice, false);
        nest("if " + speller_.value(duals_[choice.operands[0]].value),
             [&] { assign(results, write_region(choice.regions[0], {})); });
        nest("else", [&] { assign(results, write_region(choice.regions[1], {})); });
    }

    void write_for(const ir::Instruction& loop) {
        const Duals carried = declare_results(loop, true);
        Duals arguments = carried;
        arguments.insert(arguments.begin(), bind("var", duals_[loop.operands[0]]));
        const Expr counter = arguments[0].value;
        nest("while " + speller_.value(exprs_.op(Op::Lt, {counter, duals_[loop.operands[1]].value})), [&] {
            assign(carried, write_region(loop.regions[0], arguments));
            assign({{counter}}, {{exprs_.op(Op::Add, {counter, duals_[loop.operands[2]].value})}});
        });
    }

    void write_while(const ir::Instruction& loop) {
        const Duals carried = declare_results(loop, true);
        nest("while true", [&] {
            const Expr goes_on = write_region(loop.regions[0], carried)[0].value;
            nest("if " + speller_.value(exprs_.op(Op::Not, {goes_on})), [&] { line("break;"); });
            assign(carried, write_region(loop.regions[1], carried));
        });
    }

    /// An operand that does not change adds nothing, even where the operation has no finite derivative.
    std::optional<Expr> slope_through(const ir::Instruction& instruction, const ExprList& operands, Expr result) {
        std::optional<Expr> total;
        for (size_t i = 0; i < operands.size() && is_float(exprs_.type_of(result)); ++i) {
            const auto slope = duals_[instruction.operands[i]].slope;
            if (!slope || !is_differentiable(instruction.op, i)) continue;
            if (instruction.op == Op::Cast) return exprs_.cast(gradient_type(exprs_.type_of(result)), *slope);
            const Expr changes = instruction.op <= Op::Sub
                                     ? exprs_.constant(Scalar::of_bool(true))
                                     : exprs_.op(Op::Ne, {*slope, exprs_.integer(exprs_.type_of(*slope), 0)});
            const Adjoint passed = differentiate(exprs_, instruction.op, i, operands, result, {*slope, changes});
            const Expr part = masked(exprs_, passed.taken, passed.value);
            total = total ? exprs_.op(Op::Add, {*total, part}) : part;
        }
        return total;
    }

    void write_instruction(const ir::Instruction& instruction) {
        if (instruction.op == Op::If) return write_if(instruction);
        if (instruction.op == Op::For) return write_for(instruction);
        if (instruction.op == Op::While) return write_while(instruction);
        ExprList operands;
        for (const ir::Value operand : instruction.operands) operands.push_back(duals_[operand].value);
        const Type type = type_of(instruction.result());
        Dual& dual = duals_[instruction.result()];
        if (instruction.op == Op::Const) {
            dual = {exprs_.constant(Scalar::of_bits(type, instruction.immediate))};
        } else if (instruction.op == Op::InBounds) {
            const Expr zero = exprs_.integer(exprs_.type_of(operands[0]), 0);
            dual = bind("let",
                        {exprs_.op(Op::And, {exprs_.op(Op::Le, {zero, operands[0]}), exprs_.op(Op::Lt, operands)})});
        } else if (instruction.op == Op::Load) {
            dual = {bind("let", "v", type,
                         fmt::format("select({}, {}[clamp({}, 0, {})], {})", speller_.value(operands[1]),
                                     tables_[instruction.buffer()], speller_.value(operands[0]),
                                     code_.buffers[instruction.buffer()].data.size() - 1,
                                     speller_.value(exprs_.integer(type, 0))))};
        } else {
            dual = bind("let", {exprs_.make({instruction.op, type, 0, operands})});
            if (const auto slope = slope_through(instruction, operands, dual.value))
                dual.slope = bind("let", "d", gradient_type(type), speller_.value(*slope));
        }
    }

    graph::Exprs& exprs_;
    Speller speller_;
    const ir::Kernel& code_;
    std::optional<size_t> by_;
    Duals duals_;  ///< Of each value.
    std::vector<std::string> tables_;
    std::string text_;
    size_t depth_ = 1;
    int count_ = 0;
};

}  // namespace

void check_function(const Pipeline& pipeline, const graph::Node& call) {
    const ir::Kernel& code = pipeline.entry.functions[call.immediate].code;
    if (std::ranges::any_of(code.buffers, [](const ir::Buffer& array) { return array.space != ir::Space::Constant; })) {
        throw Error{fmt::format("'{}' has a loop and an array, through which no gradient passes", code.label),
                    call.location, "write the loop as a reduction, an update or a loop of the pipeline"};
    }
}

std::string write_function(Pipeline& pipeline, const ir::Kernel& code, const std::string& name,
                           std::optional<size_t> by) {
    bool takes_bits = false;
    std::optional<Location> makes_float;
    ir::walk(code.body, [&](const ir::Instruction& instruction) {
        if (instruction.op != Op::Bitcast) return;
        takes_bits = takes_bits || is_float(code.type_of(instruction.operands[0]));
        if (is_float(code.type_of(instruction.result()))) makes_float = instruction.location;
    });
    if (by && takes_bits && makes_float) throw no_gradient_of_bits(*makes_float);
    return FunctionWriter(pipeline, code, by).write(name);
}

}  // namespace weft::gradient
