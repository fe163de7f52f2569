#include "nn/tflite/translate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "importer/tflite.h"
#include "importer/tflite_schema.h"
#include "nn/tflite/node.h"

namespace weft::nn {
namespace tflite {
namespace {

using importer::FlatTable;
using importer::item_at;
namespace field = importer::field;

const Operators& all_operators() {
    static const Operators kAll = [] {
        Operators operators;
        for (const auto add : {add_arithmetic, add_layers, add_movement}) add(operators);
        return operators;
    }();
    return kAll;
}

class Translator {
  public:
    Translator(const SharedBytes& file, Network& network)
        : file_(file),
          network_(network),
          root_(FlatTable::root_of(file.text())),
          graph_(item_at(root_.tables(field::kModelGraphs), 0, "subgraph")),
          codes_(root_.tables(field::kModelCodes)),
          buffers_(root_.tables(field::kModelBuffers)),
          tensors_(graph_.tables(field::kGraphTensors)) {}

    void translate() {
        const std::vector<FlatTable> operators = graph_.tables(field::kGraphOperators);
        std::set<std::string> unsupported;
        for (const FlatTable& op : operators) {
            if (!all_operators().contains(kind_of(op))) unsupported.insert(kind_of(op));
        }
        if (unsupported.contains("ethos-u")) throw Error{"Vela has compiled it, so it runs only on an Ethos-U"};
        if (!unsupported.empty())
            throw Error{fmt::format("Weft lacks these of its operators: {}", fmt::join(unsupported, ", "))};
        network_.import_file("std/nn/fixed_point.weft");
        for (const int32_t index : graph_.scalars<int32_t>(field::kGraphInputs)) {
            const Operand input = declared(index);
            values_[index] = network_.input(port_of(input), input.type, input.shape);
        }
        for (size_t number = 0; number < operators.size(); ++number) {
            const auto about_node = [&](std::string_view message) {
                return Error{fmt::format("operator {}, {}: {}", number, kind_of(operators[number]), message)};
            };
            try {
                translate_node(operators[number]);
            } catch (const Error& error) {
                throw about_node(error.message);
            } catch (const std::out_of_range&) {
                throw about_node("its options or its quantisation do not fit its operands");
            }
        }
        for (const int32_t index : graph_.scalars<int32_t>(field::kGraphOutputs))
            network_.output(port_of(declared(index)), operand(index));
    }

  private:
    static Port port_of(const Operand& operand) {
        return operand.is_quantised() ? Port{operand.name, operand.scale(), operand.zero_point} : Port{operand.name};
    }

    std::string kind_of(const FlatTable& op) const {
        return importer::tflite_operator_name(
            item_at(codes_, op.scalar<uint32_t>(field::kOperatorCode), "operator code"));
    }

    Operand declared(int32_t index) const {
        const FlatTable& table = item_at(tensors_, index, "tensor");
        demand(table.scalar<uint8_t>(field::kTensorIsVariable) == 0, "it keeps state between runs, which Weft cannot");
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
            const FlatTable& buffer =
                item_at(buffers_, tensors_[index].scalar<uint32_t>(field::kTensorBuffer), "buffer");
            const std::string_view bytes = importer::tflite_buffer(file_.text(), buffer);
            Tensor tensor{made.type, {}, {file_.owner, {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}}};
            for (const Dim& extent : made.shape) tensor.shape.push_back(extent.number().value_or(0));
            values_[index] = Value::of_tensor(tensor, made.name);
        }
        static_cast<Value&>(made) = values_[index];
        return made;
    }

    void translate_node(const FlatTable& op) {
        Node node{.network = network_, .options = op.table(field::kOperatorOptions)};
        for (const int32_t index : op.scalars<int32_t>(field::kOperatorInputs))
            node.inputs.push_back(index == -1 ? std::nullopt : std::optional(operand(index)));
        const std::vector<int32_t> outputs = op.scalars<int32_t>(field::kOperatorOutputs);
        for (const int32_t index : outputs) node.outputs.push_back(declared(index));
        std::string name = kind_of(op);
        for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
        network_.start_operator(name);
        const Values results = all_operators().at(kind_of(op))(node);
        for (size_t i = 0; i < outputs.size(); ++i) {
            demand(results.at(i).type == node.outputs[i].type, "its output has another type than its inputs give");
            values_[outputs[i]] = results[i];
        }
    }

    const SharedBytes& file_;
    Network& network_;
    FlatTable root_, graph_;
    std::vector<FlatTable> codes_, buffers_, tensors_;
    std::map<int32_t, Value> values_;
};

}  // namespace
}  // namespace tflite

void translate_tflite(const SharedBytes& file, Network& network) {
    demand(importer::is_tflite(file.text()), "it is damaged, or is not a TensorFlow Lite model");
    tflite::Translator(file, network).translate();
}

}  // namespace weft::nn
