#include "nn/tflite/translate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "importer/tflite.h"
#include "importer/tflite_schema.h"
#include "nn/tflite/node.h"

namespace weft::nn {
namespace tflite {
namespace {

using importer::FlatTable;
namespace field = importer::field;

const Operators& all_operators() {
    static const Operators kAll = [] {
        Operators operators;
        for (const auto add : {add_arithmetic, add_curves, add_layers, add_movement, add_recurrent}) add(operators);
        return operators;
    }();
    return kAll;
}

class Translator {
  public:
    Translator(const SharedBytes& bytes, Network& network, const OwnOperators& own)
        : bytes_(bytes), file_(bytes.text()), network_(network), own_(own) {}

    importer::CpuPart whole() const {
        importer::CpuPart part = {.inputs = file_.inputs, .outputs = file_.outputs};
        for (const FlatTable& op : file_.operators) {
            demand(file_.name_of(op) != kNpuOperator, "Vela has compiled it, so it runs only on an Ethos-U");
            part.operators.push_back(part.operators.size());
            for (const int32_t index : op.scalars<int32_t>(field::kOperatorInputs)) {
                if (index != kAbsent && file_.is_variable(index) && std::ranges::count(part.states, index) == 0)
                    part.states.push_back(index);
            }
        }
        return part;
    }

    void translate(const importer::CpuPart& part) {
        std::set<std::string> unsupported;
        for (const FlatTable& op : file_.operators) {
            const std::string name = file_.name_of(op);
            if (name != kNpuOperator && !own_.has(name) && (file_.is_custom(op) || !all_operators().contains(name)))
                unsupported.insert(importer::printable(name));
        }
        if (!unsupported.empty()) throw lacking(unsupported);
        network_.import_file("std/nn/fixed_point.weft");
        for (const int32_t index : part.inputs) {
            const Operand input = declared(index);
            values_[index] = network_.input(port_of(input), input.type, input.shape);
        }
        Values states;
        for (const int32_t index : part.states) {
            const Operand state = declared(index);
            states.push_back(network_.state(state.type, state.shape));
            values_[index] = from_start(index, states.back());
        }
        for (const size_t number : part.operators) translate_operator(number);
        for (const int32_t index : part.outputs) {
            const Operand output = declared(index);
            const Operand value = operand(index);
            // Its neighbours on the NPU have room for just what the file declares.
            demand(
                part.operators.size() == file_.operators.size() || product_of(value.shape) == product_of(output.shape),
                fmt::format("its tensor {} is declared as {}, but is {}", index, output.describe(), value.describe()));
            network_.output(port_of(output), value);
        }
        for (size_t i = 0; i < states.size(); ++i)
            network_.store(states[i], from_start(part.states[i], values_[part.states[i]]));
    }

  private:
    static constexpr std::string_view kNpuOperator = "ethos-u";
    static constexpr int32_t kAbsent = -1;

    static Port port_of(const Operand& operand) {
        return operand.is_quantised() ? Port{operand.name, operand.scale(), operand.zero_point} : Port{operand.name};
    }

    /// From a state's values to what its array holds, or back. That is all zeros at the start.
    Value from_start(int32_t index, const Value& value) {
        network_.start_operator("state");
        const int32_t start = file_.start_of(index);
        return map(network_, value.type, start == 0 ? "{0}" : fmt::format("{{0}} ^ i8({})", start), {value});
    }

    Operand declared(int32_t index) const {
        const FlatTable& table = file_.tensor(index);
        demand(!table.table(field::kTensorSparsity), "it has a sparse tensor");
        const std::vector<int32_t> shape = table.scalars<int32_t>(field::kTensorShape);
        demand(shape.size() <= kMostAxes && std::ranges::all_of(shape, [](int32_t extent) { return extent >= 0; }),
               "a tensor has a shape that Weft cannot hold");
        const FlatTable quantisation = table.table(field::kTensorQuantisation);
        const std::vector<int64_t> zero_points = quantisation.scalars<int64_t>(field::kZeroPoints);
        Operand made{
            {static_cast<Type>(importer::tflite_type(table.scalar<uint8_t>(field::kTensorType))),
             {shape.begin(), shape.end()},
             std::string(table.bytes(field::kTensorName))},
            quantisation.scalars<float>(field::kScales),
            zero_points.empty() ? 0 : static_cast<int32_t>(std::clamp<int64_t>(zero_points[0], INT16_MIN, UINT16_MAX)),
            quantisation.scalar<uint32_t>(field::kQuantisedAxis)};
        if (made.scales.size() == 1 && made.scales[0] == 0) made.scales.clear();
        demand(std::ranges::all_of(made.scales, [](float scale) { return scale >= 0 && std::isfinite(scale); }) &&
                   std::ranges::count(zero_points, made.zero_point) == std::ssize(zero_points),
               "a tensor has a quantisation that TensorFlow Lite does not allow");
        return made;
    }

    Operand operand(int32_t index) {
        Operand made = declared(index);
        if (!values_.contains(index)) {
            const std::string_view bytes = file_.contents(index);
            Tensor tensor{
                made.type, {}, {bytes_.owner, {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}}};
            for (const Dim& extent : made.shape) tensor.shape.push_back(extent.number().value_or(0));
            values_[index] = Value::of_tensor(tensor, made.name);
        }
        static_cast<Value&>(made) = values_[index];
        return made;
    }

    void translate_operator(size_t number) {
        const FlatTable& op = file_.operators.at(number);
        const auto about_node = [&](std::string_view message) {
            return Error{fmt::format("operator {}, {}: {}", number, importer::printable(file_.name_of(op)), message)};
        };
        try {
            translate_node(op);
        } catch (const Error& error) {
            throw about_node(error.message);
        } catch (const std::out_of_range&) {
            throw about_node("its options or its quantisation do not fit its operands");
        }
    }

    void translate_node(const FlatTable& op) {
        Node node{.network = network_, .options = op.table(field::kOperatorOptions)};
        std::vector<int32_t> written = op.scalars<int32_t>(field::kOperatorOutputs);
        for (const int32_t index : written) node.outputs.push_back(declared(index));
        for (const int32_t index : op.scalars<int32_t>(field::kOperatorInputs)) {
            node.inputs.push_back(index == kAbsent ? std::nullopt : std::optional(operand(index)));
            if (index != kAbsent && file_.is_variable(index)) written.push_back(index);
        }
        for (const int32_t index : op.scalars<int32_t>(field::kOperatorIntermediates))
            node.intermediates.push_back(declared(index));
        const std::string kind = file_.name_of(op);
        std::string name = kind;
        for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
        network_.start_operator(name);
        const Values results = own_.has(kind) ? call_own(node, kind, op) : all_operators().at(kind)(node);
        demand(results.size() >= node.outputs.size(), "it has more outputs than such an operator gives");
        for (size_t i = 0; i < std::min(written.size(), results.size()); ++i) {
            const Operand wanted = declared(written[i]);
            demand(results[i].type == wanted.type, "its output has another type than its inputs give");
            values_[written[i]] = i < node.outputs.size() ? results[i] : reshape(network_, results[i], wanted.shape);
        }
    }

    Values call_own(const Node& node, const std::string& kind, const FlatTable& op) {
        std::vector<Operand> operands;
        for (const std::optional<Operand>& input : node.inputs) {
            if (input) operands.push_back(*input);
        }
        const auto scalar = [&](const std::string& name) -> std::optional<std::string> {
            for (const std::string_view suffix : {"_scale", "_zero_point"}) {
                if (!name.ends_with(suffix)) continue;
                const std::string array = name.substr(0, name.size() - suffix.size());
                const std::optional<size_t> place = own_.array_named(kind, array);
                if (!place && array != "output") continue;
                const Operand& about = place ? operands.at(*place) : node.output();
                return suffix == "_scale" ? literal(Type::F32, about.scale()) : std::to_string(about.zero_point);
            }
            return importer::option_text(op.bytes(field::kOperatorCustomOptions), name);
        };
        Values results;
        for (const Operand& output : node.outputs) results.push_back({output.type, output.shape});
        return own_.call(network_, kind, {operands.begin(), operands.end()}, scalar, results);
    }

    const SharedBytes& bytes_;
    importer::TfliteFile file_;
    Network& network_;
    const OwnOperators& own_;
    std::map<int32_t, Value> values_;
};

}  // namespace
}  // namespace tflite

void translate_tflite(const SharedBytes& file, Network& network, const OwnOperators& own,
                      const importer::CpuPart* part) {
    demand(importer::is_tflite(file.text()), "it is damaged, or is not a TensorFlow Lite model");
    tflite::Translator translator(file, network, own);
    translator.translate(part != nullptr ? *part : translator.whole());
}

}  // namespace weft::nn
