// The operators that work element by element.
#include <fmt/core.h>

#include <cmath>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

using Knowns = std::vector<Known>;
using Folded = std::optional<Known>;

struct Setting {
    const char* name = nullptr;
    double otherwise = 0;
};

/// In the formula, {0} is the operand, and {1} and {2} are the settings.
struct Function {
    const char* name;
    const char* formula;
    Setting first = {};
    Setting second = {};
};

constexpr Function kFunctions[] = {
    {"Acos", "acos({0})"},
    {"Acosh", "2.0 * log(sqrt(0.5 * ({0} + 1.0)) + sqrt(0.5 * ({0} - 1.0)))"},
    {"Asin", "asin({0})"},
    {"Asinh",
     "sign({0}) * select(abs({0}) > 1e9, 2.0 * log(sqrt(abs({0})) * 1.4142135623730951), "
     "log1p(abs({0}) + abs({0}) * (abs({0}) / (1.0 + hypot({0}, 1.0)))))"},
    {"Atan", "atan({0})"},
    {"Atanh", "0.5 * (log1p({0}) - log1p(-{0}))"},
    {"BitwiseNot", "~{0}"},
    {"Celu", "max({0}, 0.0) + min({1} * expm1({0} / {1}), 0.0)", {"alpha", 1}},
    {"Cos", "cos({0})"},
    {"Cosh", "0.5 * exp(0.5 * abs({0})) * exp(0.5 * abs({0})) + 0.5 * exp(-abs({0}))"},
    {"Elu", "elu({0}, {1})", {"alpha", 1}},
    {"Erf", "erf({0})"},
    {"Exp", "exp({0})"},
    {"HardSigmoid", "hard_sigmoid({0}, {1}, {2})", {"alpha", 0.2}, {"beta", 0.5}},
    {"HardSwish", "hard_swish({0})"},
    {"LeakyRelu", "leaky_relu({0}, {1})", {"alpha", 0.01}},
    {"Log", "log({0})"},
    {"Mish", "{0} * tanh(softplus({0}))"},
    {"Reciprocal", "1.0 / {0}"},
    {"Relu", "relu({0})"},
    {"Round", "round({0})"},
    {"Selu", "{2} * elu({0}, {1})", {"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}},
    {"Shrink", "select({0} < -{2}, {0} + {1}, select({0} > {2}, {0} - {1}, 0))", {"bias", 0}, {"lambd", 0.5}},
    {"Sigmoid", "sigmoid({0})"},
    {"Sign", "sign({0})"},
    {"Sin", "sin({0})"},
    {"Sinh", "0.5 * (expm1(0.5 * {0}) - expm1(-0.5 * {0})) * (exp(0.5 * {0}) + exp(-0.5 * {0}))"},
    {"Softplus", "softplus({0})"},
    {"Softsign", "{0} / (1.0 + abs({0}))"},
    {"Swish", "{0} * sigmoid({1} * {0})", {"alpha", 1}},
    {"Tan", "tan({0})"},
    {"Tanh", "tanh({0})"},
    {"ThresholdedRelu", "select({0} > {1}, {0}, 0.0)", {"alpha", 1}},
};

/// Computes in the operands' computing type, and rounds once.
Value apply(const Node& node, const std::string& formula, Values operands) {
    const Type type = operands[0].type;
    for (Value& operand : operands) operand = widened(node.network, operand);
    return cast(node.network, map(node.network, operands[0].type, formula, operands), type);
}

Value apply(const Node& node, const Function& function) {
    Values operands = {node[0]};
    for (const auto& [name, otherwise] : {function.first, function.second}) {
        if (name != nullptr)
            operands.push_back(Value::of_number(node.real(name, otherwise), computing_type(node[0].type)));
    }
    return apply(node, function.formula, operands);
}

Dim truncated_quotient(const Dim& a, const Dim& b) {
    return a / b + (1 - is_equal(a % b, 0)) * (1 - is_equal(is_less(a, 0), is_less(b, 0)));
}

/// An operator that models also apply to sizes, where it must be worked out while importing.
struct Foldable {
    const char* name;
    const char* formula;
    Dim (*on_integers)(const Dim&, const Dim&);
    double (*on_reals)(double, double) = nullptr;
    bool yields_bool = false;
};

const Foldable kFoldables[] = {
    {"Add", "{0} + {1}", [](auto& a, auto& b) { return a + b; }, [](double a, double b) { return a + b; }},
    {"Sub", "{0} - {1}", [](auto& a, auto& b) { return a - b; }, [](double a, double b) { return a - b; }},
    {"Mul", "{0} * {1}", [](auto& a, auto& b) { return a * b; }, [](double a, double b) { return a * b; }},
    {"Div", "{0} / {1}", truncated_quotient, [](double a, double b) { return a / b; }},
    {"Min", "min({0}, {1})", min},
    {"Max", "max({0}, {1})", max},
    {"Sum", "{0} + {1}", nullptr},
    {"And", "{0} & {1}", min},
    {"Or", "{0} | {1}", max},
    {"Xor", "{0} != {1}", [](auto& a, auto& b) { return 1 - is_equal(a, b); }},
    {"BitwiseAnd", "{0} & {1}", nullptr},
    {"BitwiseOr", "{0} | {1}", nullptr},
    {"BitwiseXor", "{0} ^ {1}", nullptr},
    {"Equal", "{0} == {1}", is_equal, nullptr, true},
    {"Less", "{0} < {1}", is_less, nullptr, true},
    {"Greater", "{0} > {1}", [](auto& a, auto& b) { return is_less(b, a); }, nullptr, true},
    {"LessOrEqual", "{0} <= {1}", [](auto& a, auto& b) { return 1 - is_less(b, a); }, nullptr, true},
    {"GreaterOrEqual", "{0} >= {1}", [](auto& a, auto& b) { return 1 - is_less(a, b); }, nullptr, true},
};
const Foldable kUnaryFoldables[] = {
    {"Neg", "-{0}", [](auto& a, auto&) { return a * -1; }, [](double a, double) { return -a; }},
    {"Abs", "abs({0})", [](auto& a, auto&) { return max(a, a * -1); }, [](double a, double) { return std::abs(a); }},
    {"Not", "!{0}", [](auto& a, auto&) { return 1 - a; }},
    {"Floor", "floor({0})", nullptr, [](double a, double) { return std::floor(a); }},
    {"Ceil", "ceil({0})", nullptr, [](double a, double) { return std::ceil(a); }},
    {"Sqrt", "sqrt({0})", nullptr, [](double a, double) { return std::sqrt(a); }},
};

Value apply(Network& network, const Foldable& foldable, const Values& operands) {
    const Type type = operands[0].type;
    demand(operands.back().type == type, "its operands differ in type");
    const bool truncates = foldable.on_integers == truncated_quotient && is_signed(type);
    return map(network, foldable.yields_bool ? Type::Bool : type,
               truncates ? "truncated_quotient({0}, {1})" : foldable.formula, operands,
               [&](const Knowns& items) -> Folded {
                   if (is_float(type) && foldable.on_reals != nullptr)
                       return Known{0, foldable.on_reals(items[0].real, items.back().real)};
                   if (is_float(type) || foldable.on_integers == nullptr) return std::nullopt;
                   return Known{foldable.on_integers(items[0].integer, items.back().integer)};
               });
}

Value combine(const Node& node, const Foldable& foldable) {
    Value total = node[0];
    for (size_t i = 1; i < node.inputs.size(); ++i) total = apply(node.network, foldable, {total, node[i]});
    return total;
}

Value remainder(const Node& node) {
    const bool truncates = node.integer("fmod", 0) != 0;
    return map(node.network, node[0].type, truncates ? "truncated_remainder({0}, {1})" : "{0} % {1}",
               {node[0], node[1]}, [&](const Knowns& items) -> Folded {
                   if (truncates || is_float(node[0].type)) return std::nullopt;
                   return Known{items[0].integer % items[1].integer};
               });
}

Value power(const Node& node) {
    Value base = expand(node.network, node[0], node[1].shape);
    const auto exponent = node[1].uniform();
    if (exponent == 1) return base;
    if (exponent == 2) return apply(node, "{0} * {0}", {base});
    if (exponent == 3) return apply(node, "{0} * {0} * {0}", {base});
    const auto single = base.rank() == 0 && is_float(base.type) ? base.uniform() : std::nullopt;
    if (single && exponent) return Value::of_number(std::pow(*single, *exponent), base.type);
    if (!is_float(base.type)) {
        const std::string formula =
            is_float(node[1].type) ? "{}(pow(f64({{0}}), f64({{1}})))" : "{}(round(pow(f64({{0}}), f64({{1}}))))";
        return map(node.network, base.type, fmt::format(fmt::runtime(formula), name_of(base.type)), {base, node[1]});
    }
    return apply(node, "pow({0}, {1})", {base, cast(node.network, node[1], computing_type(base.type))});
}

Value clip(const Node& node) {
    Value value = node[0];
    for (const auto& [input, name, formula] : {std::tuple(1, "min", "max({0}, {1})"), {2, "max", "min({0}, {1})"}}) {
        if (node.has(input) || node.find(name) != nullptr)
            value =
                map(node.network, value.type, formula, {value, node.input_or(input, node.real(name, 0), value.type)});
    }
    return value;
}

Value where(const Node& node) {
    return map(node.network, node[1].type, "select({0}, {1}, {2})", {node[0], node[1], node[2]},
               [&](const Knowns& items) -> Folded {
                   if (const auto holds = items[0].integer.number()) return items[*holds != 0 ? 1 : 2];
                   if (is_float(node[1].type)) return std::nullopt;
                   return Known{select(items[0].integer, items[1].integer, items[2].integer)};
               });
}

Value is_infinite(const Node& node) {
    const bool below = node.integer("detect_negative", 1) != 0;
    const bool above = node.integer("detect_positive", 1) != 0;
    return map(node.network, Type::Bool, fmt::format("is_inf({{0}}) && select({{0}} < 0.0, {}, {})", below, above),
               {node[0]});
}

Results dropout(const Node& node) {
    demand(!node.has(2) || node[2].uniform() == 0, "it is set for training");
    return Values{node[0],
                  node.wants(1) ? expand(node.network, Value::of_integer(1, Type::Bool), node[0].shape) : Value()};
}

}  // namespace

void add_arithmetic(Operators& operators) {
    for (const Function& function : kFunctions)
        operators[function.name] = [&](const Node& node) { return apply(node, function); };
    for (const Foldable& foldable : kFoldables)
        operators[foldable.name] = [&](const Node& node) { return combine(node, foldable); };
    for (const Foldable& foldable : kUnaryFoldables)
        operators[foldable.name] = [&](const Node& node) { return apply(node.network, foldable, {node[0]}); };
    operators["Mean"] = [](const Node& node) {
        return apply(node, fmt::format("{{0}} / {}", node.inputs.size()), {combine(node, kFoldables[0])});
    };
    operators["Gelu"] = [](const Node& node) {
        return apply(node, node.text("approximate", "none") == "tanh" ? "tanh_gelu({0})" : "gelu({0})", {node[0]});
    };
    operators["PRelu"] = [](const Node& node) { return apply(node, "leaky_relu({0}, {1})", {node[0], node[1]}); };
    operators["BitShift"] = [](const Node& node) {
        return apply(node, node.text("direction", "") == "LEFT" ? "{0} << {1}" : "{0} >> {1}", {node[0], node[1]});
    };
    operators["IsNaN"] = [](const Node& node) { return map(node.network, Type::Bool, "is_nan({0})", {node[0]}); };
    operators["Cast"] = [](const Node& node) { return cast(node.network, node[0], type_numbered(node.integer("to"))); };
    operators["CastLike"] = [](const Node& node) { return cast(node.network, node[0], node[1].type); };
    operators["Identity"] = [](const Node& node) { return node[0]; };
    operators["Clip"] = clip;
    operators["Dropout"] = dropout;
    operators["IsInf"] = is_infinite;
    operators["Mod"] = remainder;
    operators["Pow"] = power;
    operators["Where"] = where;
}

}  // namespace weft::nn::onnx
