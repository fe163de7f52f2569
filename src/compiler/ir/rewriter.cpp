#include "compiler/ir/rewriter.h"

#include "support/check.h"

namespace weft::ir {

Rewriter::Rewriter(const Kernel& source, Builder& builder, Rule rule)
    : source(source), builder(builder), rule_(rule), map_(source.types.size()) {}

Values Rewriter::mapped(const Values& source_values) const {
    Values values;
    values.reserve(source_values.size());
    for (const Value value : source_values) values.push_back(map_[value]);
    return values;
}

Values Rewriter::inline_region(const Region& region, const Values& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) map_[region.arguments[i]] = arguments[i];
    for (const Instruction& instruction : region.body) {
        builder.location = instruction.location;
        const Values operands = mapped(instruction.operands);
        std::optional<Values> results = rule_(*this, instruction, operands);
        if (!results) results = copy(instruction, operands);
        WEFT_CHECK(results->size() == instruction.results.size());
        for (size_t i = 0; i < results->size(); ++i) map_[instruction.results[i]] = (*results)[i];
    }
    return mapped(region.yields);
}

Values Rewriter::copy(const Instruction& instruction, const Values& operands) {
    const auto region = [&](size_t index, const Values& arguments) {
        return inline_region(instruction.regions[index], arguments);
    };
    switch (instruction.op) {
        case Op::If: return builder.if_else(operands[0], [&] { return region(0, {}); }, [&] { return region(1, {}); });
        case Op::For:
            return builder.for_loop(operands[0], operands[1], operands[2], Values(operands.begin() + 3, operands.end()),
                                    [&](Value i, Values arguments) {
                                        arguments.insert(arguments.begin(), i);
                                        return region(0, arguments);
                                    });
        case Op::While:
            return builder.while_loop(
                operands, [&](const Values& carried) { return region(0, carried)[0]; },
                [&](const Values& carried) { return region(1, carried); });
        case Op::Lanes:
            return builder.lanes(static_cast<uint32_t>(instruction.immediate), operands[0],
                                 [&](Value lane) { return region(0, {lane}); });
        case Op::Select: return {builder.op(Op::Select, operands)};
        default: break;
    }
    std::vector<Type> types;
    for (const Value result : instruction.results) types.push_back(source.type_of(result));
    return builder.emit(
        {.op = instruction.op, .flags = instruction.flags, .immediate = instruction.immediate, .operands = operands},
        types);
}

void rewrite(Kernel& kernel, Rewriter::Rule rule) {
    Region body = std::move(kernel.body);
    kernel.body = {};
    Kernel source = kernel;
    source.body = std::move(body);

    kernel.types.clear();
    Builder builder(kernel);
    for (const Value argument : source.body.arguments) {
        kernel.body.arguments.push_back(kernel.new_value(source.type_of(argument)));
    }
    kernel.body.yields = Rewriter(source, builder, rule).inline_region(source.body, Values(kernel.body.arguments));
}

bool any_instruction(const Kernel& kernel, FunctionRef<bool(const Instruction&)> test) {
    bool found = false;
    walk(kernel.body, [&](const Instruction& instruction) { found = found || test(instruction); });
    return found;
}

}  // namespace weft::ir
