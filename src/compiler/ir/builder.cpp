#include "compiler/ir/builder.h"

#include <numeric>

#include "compiler/ir/available.h"
#include "compiler/scalar/identities.h"
#include "support/check.h"

namespace weft::ir {
namespace {

bool is_reusable(const Kernel& kernel, const Instruction& instruction) {
    const OpClass op_class = info_of(instruction.op).op_class;
    if (op_class == OpClass::Memory) return !kernel.buffers[instruction.buffer()].written;
    return op_class == OpClass::Leaf || op_class == OpClass::Scalar || op_class == OpClass::Pure;
}

Values joined(Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

}  // namespace

struct Builder::Scopes {
    struct Open {
        Region region;
        size_t available_outside = 0;
    };
    std::vector<Open> stack;  ///< The regions inside the kernel's body.
    Available available;
    std::vector<std::optional<Scalar>> constants;  ///< By value, up to the last constant.
};

Builder::Builder(Kernel& kernel) : kernel_(kernel), scopes_(std::make_unique<Scopes>()) { kernel.body = {}; }

Builder::~Builder() = default;

std::optional<Scalar> Builder::constant_of(Value value) const {
    return value < scopes_->constants.size() ? scopes_->constants[value] : std::nullopt;
}

std::vector<Type> Builder::types_of(const Values& values) const {
    std::vector<Type> types;
    types.reserve(values.size());
    for (const Value value : values) types.push_back(type_of(value));
    return types;
}

Value Builder::constant(Scalar value) { return emit({.op = Op::Const, .immediate = value.bits}, {value.type})[0]; }

Value Builder::leaf(Op op, uint64_t immediate) {
    const Type type = op == Op::Parameter        ? kernel_.parameters[immediate].type
                      : op == Op::Stride         ? Type::Index
                      : op == Op::HasMatrixUnits ? Type::Bool
                                                 : Type::I32;
    return emit({.op = op, .immediate = immediate}, {type})[0];
}

Value Builder::op(Op op, Values operands, uint8_t flags) {
    const Type type = yields_bool(op) ? Type::Bool : type_of(operands.back());
    return emit({.op = op, .flags = flags, .operands = std::move(operands)}, {type})[0];
}

Value Builder::cast(Type type, Value value, uint8_t flags) {
    return emit({.op = Op::Cast, .flags = flags, .operands = {value}}, {type})[0];
}

Value Builder::bitcast(Type type, Value value) { return emit({.op = Op::Bitcast, .operands = {value}}, {type})[0]; }

Value Builder::load(BufferId buffer, Value offset, Value guard) {
    return emit({.op = Op::Load, .immediate = buffer, .operands = {offset, guard}}, {kernel_.buffers[buffer].type})[0];
}

void Builder::store(BufferId buffer, Value offset, Value guard, Value value, uint8_t flags) {
    emit({.op = Op::Store, .flags = flags, .immediate = buffer, .operands = {offset, guard, value}}, {});
}

std::optional<Value> Builder::fold(const Instruction& instruction, Type type) {
    const Values& operands = instruction.operands;
    if (instruction.op == Op::Load && kernel_.buffers[instruction.buffer()].space == Space::Constant) {
        const auto& data = kernel_.buffers[instruction.buffer()].data;
        const auto offset = constant_of(operands[0]);
        const bool known = offset && offset->bits < data.size() && constant_of(operands[1]) == Scalar::of_bool(true);
        return known ? std::optional(constant({type, data[offset->bits]})) : std::nullopt;
    }
    if (!is_scalar(instruction.op)) return std::nullopt;
    if ((instruction.op == Op::Cast || instruction.op == Op::Bitcast) && type_of(operands[0]) == type)
        return operands[0];

    std::array<std::optional<Scalar>, 3> known;
    std::array<Scalar, 3> values;
    size_t count = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
        known.at(i) = constant_of(operands[i]);
        if (const auto& value = known[i]) values[count++] = *value;
    }
    if (count == operands.size() && is_same_everywhere(instruction.op, type, {values.data(), count}))
        return constant(evaluate(instruction.op, type, {values.data(), count}));
    const bool same = operands.size() > 1 && operands.back() == operands[operands.size() - 2];
    const auto survivor = surviving_operand(instruction.op, {known.data(), operands.size()}, same);
    return survivor ? std::optional(operands[*survivor]) : std::nullopt;
}

Values Builder::emit(Instruction instruction, const std::vector<Type>& result_types) {
    if (result_types.size() == 1) {
        if (const auto folded = fold(instruction, result_types[0])) return {*folded};
    }
    Values results(result_types.size());
    std::iota(results.begin(), results.end(), static_cast<Value>(kernel_.types.size()));
    if (is_reusable(kernel_, instruction)) {
        const Available::Key key(instruction, result_types);
        if (const auto found = scopes_->available.find(key)) {
            std::iota(results.begin(), results.end(), *found);
            return results;
        }
        scopes_->available.add(key, results[0]);
    }

    for (const Type type : result_types) kernel_.new_value(type);
    if (instruction.op == Op::Const) {
        scopes_->constants.resize(results[0]);
        scopes_->constants.emplace_back(Scalar{result_types[0], instruction.immediate});
    }
    instruction.results = results;
    if (!instruction.location) instruction.location = location;
    (scopes_->stack.empty() ? kernel_.body : scopes_->stack.back().region).body.push_back(std::move(instruction));
    return results;
}

Values Builder::open(const std::vector<Type>& argument_types) {
    scopes_->stack.push_back({.available_outside = scopes_->available.size()});
    Values& arguments = scopes_->stack.back().region.arguments;
    for (const Type type : argument_types) arguments.push_back(kernel_.new_value(type));
    return arguments;
}

Region Builder::close(Values yields) {
    WEFT_CHECK(!scopes_->stack.empty());
    scopes_->available.shrink(scopes_->stack.back().available_outside);
    Region region = std::move(scopes_->stack.back().region);
    scopes_->stack.pop_back();
    region.yields = std::move(yields);
    return region;
}

Values Builder::if_else(Value condition, FunctionRef<Values()> then, FunctionRef<Values()> otherwise) {
    if (const auto known = constant_of(condition)) return known->bits != 0 ? then() : otherwise();
    Instruction branch{.op = Op::If, .operands = {condition}, .location = location};
    for (const auto& arm : {then, otherwise}) {
        open({});
        branch.regions.push_back(close(arm()));
    }
    const std::vector<Type> types = types_of(branch.regions[0].yields);
    return emit(std::move(branch), types);
}

void Builder::when(Value condition, FunctionRef<void()> then) {
    const auto arm = [&] {
        then();
        return Values{};
    };
    if_else(condition, arm, [] { return Values{}; });
}

Values Builder::for_loop(Value begin, Value end, Value step, const Values& initial,
                         FunctionRef<Values(Value, const Values&)> body) {
    const auto first = constant_of(begin);
    const auto limit = constant_of(end);
    const auto stride = constant_of(step);
    if (first && limit) {
        const int64_t distance = limit->as_int() - first->as_int();
        if (distance <= 0) return initial;
        if (stride && distance <= stride->as_int()) return body(begin, initial);
    }
    Instruction loop{.op = Op::For, .operands = joined({begin, end, step}, initial), .location = location};
    const Values arguments = open(types_of(joined({begin}, initial)));
    loop.regions.push_back(close(body(arguments[0], Values(arguments.begin() + 1, arguments.end()))));
    return emit(std::move(loop), types_of(initial));
}

void Builder::repeat(Value begin, Value end, Value step, FunctionRef<void(Value)> body) {
    for_loop(begin, end, step, {}, [&](Value i, const Values&) {
        body(i);
        return Values{};
    });
}

Values Builder::while_loop(const Values& initial, FunctionRef<Value(const Values&)> test,
                           FunctionRef<Values(const Values&)> body) {
    Instruction loop{.op = Op::While, .operands = initial, .location = location};
    loop.regions.push_back(close({test(open(types_of(initial)))}));
    loop.regions.push_back(close(body(open(types_of(initial)))));
    return emit(std::move(loop), types_of(initial));
}

Values Builder::lanes(uint32_t width, Value count, FunctionRef<Values(Value)> body) {
    Instruction lanes{.op = Op::Lanes, .immediate = width, .operands = {count}, .location = location};
    lanes.regions.push_back(close(body(open({Type::I32})[0])));
    const std::vector<Type> types = types_of(lanes.regions[0].yields);
    return emit(std::move(lanes), types);
}

}  // namespace weft::ir
