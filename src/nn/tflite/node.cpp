#include "nn/tflite/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace weft::nn::tflite {

const Operand& Node::operator[](size_t input) const {
    if (!has(input)) throw Error{fmt::format("it lacks input {}", input)};
    return inputs[input].value();
}

bool Node::is_quantised() const {
    demand(!output().is_quantised() || bytes_of(output().type) <= 2,
           "Weft has it for quantised integers of 8 and 16 bits, and not for wider ones");
    return output().is_quantised();
}

Dims Node::shape_in(size_t input) const {
    return (*this)[input].known ? (*this)[input].dims("its shape") : output().shape;
}

Multiplier::Multiplier(double factor) {
    constexpr int64_t kOne = int64_t{1} << 31;
    demand(std::abs(factor) < kOne, "its scales are too far apart");
    int64_t rounded = std::llround(std::frexp(factor, &exponent) * kOne);
    if (rounded == kOne) rounded /= 2, ++exponent;
    if (exponent < -31) rounded = exponent = 0;
    fraction = static_cast<int32_t>(rounded);
}

std::string Multiplier::times(const std::string& operand) const {
    return fmt::format("rescaled({}, {}, {})", operand, fraction, exponent);
}

Values tables_of(const std::vector<Multiplier>& factors) {
    const auto table = [&](int32_t Multiplier::* field, const char* name) {
        std::string bytes;
        for (const Multiplier& each : factors)
            bytes.append(reinterpret_cast<const char*>(&(each.*field)), sizeof(int32_t));
        return Value::of_tensor({Type::I32, {std::ssize(factors)}, SharedBytes::of(bytes)}, name);
    };
    return {table(&Multiplier::fraction, "fractions"), table(&Multiplier::exponent, "exponents")};
}

std::string centred_text(const Node& node, size_t input) {
    return fmt::format("(i32({{{}}}) - {})", input, node[input].zero_point);
}

Value centred(Network& network, const Operand& operand) {
    if (operand.zero_point == 0) return map(network, Type::I32, "i32({0})", {operand});
    return map(network, Type::I32, "i32({0}) - {1}", {operand, Value::of_integer(operand.zero_point, Type::I32)});
}

Value dequantised(Network& network, const Operand& operand) {
    if (!operand.is_quantised()) return cast(network, operand, Type::F32);
    const std::string bytes(reinterpret_cast<const char*>(operand.scales.data()),
                            sizeof(float) * operand.scales.size());
    const Value scales = Value::of_tensor({Type::F32, {std::ssize(operand.scales)}, SharedBytes::of(bytes)}, "scales");
    const Value integers = centred(network, operand);
    return map(network, Type::F32, "f32({0}) * {1}",
               {integers, along_axis(network, scales, operand.axis, operand.rank())});
}

Value factor(const Node& node, size_t input) {
    return node.is_quantised() ? centred(node.network, node[input]) : dequantised(node.network, node[input]);
}

Value finished(const Node& node, uint8_t activation, const std::string& formula, const Values& operands) {
    constexpr std::pair<float, float> kRanges[] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};
    demand(activation < std::size(kRanges), "Weft lacks its fused activation");
    const Operand& output = node.output();
    const auto [low, high] = kRanges[activation];
    if (!output.is_quantised()) {
        const std::string above =
            std::isinf(low) ? formula : fmt::format("max({}, {})", formula, literal(output.type, low));
        return map(node.network, output.type,
                   std::isinf(high) ? above : fmt::format("min({}, {})", above, literal(output.type, high)), operands);
    }
    const auto end_at = [&](float real) {
        return Scalar::of_float(output.type, static_cast<double>(std::round(real / output.scale())) + output.zero_point)
            .as_int();
    };
    return map(node.network, output.type,
               fmt::format("{}(clamp({} + {}, {}, {}))", name_of(output.type), formula, output.zero_point, end_at(low),
                           end_at(high)),
               operands);
}

}  // namespace weft::nn::tflite
