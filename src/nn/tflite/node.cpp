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
    demand(!output().is_quantised() || bytes_of(output().type) == 1,
           "Weft has it for quantised bytes, and not for wider integers");
    return output().is_quantised();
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
