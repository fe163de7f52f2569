#include "importer/tflite.h"

#include <algorithm>
#include <set>
#include <utility>

#include "importer/partition.h"
#include "importer/ports.h"
#include "importer/tflite_schema.h"
#include "weft/weft.h"

namespace weft::importer {
namespace {

using bundle::ElementType;
using bundle::EthosuConversion;

constexpr std::string_view kNpuOperator = "ethos-u";
constexpr int32_t kUnplaced = -1, kAbsent = -1;

/// The first inputs of Vela's operator.
enum Input : uint8_t { kPayload, kConstants, kScratch, kFastScratch, kFirstTensor };

class Reader {
  public:
    explicit Reader(std::string_view bytes) : file_(bytes) {}

    Model read() {
        std::vector<Operator> operators;
        for (const FlatTable& op : file_.operators) operators.push_back(read_operator(op));
        name_unfinished_tensors(operators);
        for (Operator& op : operators) {
            if (!op.stream) continue;
            for (const Port& input : op.stream->inputs) op.inputs.push_back(input.tensor);
            for (const Port& output : op.stream->outputs) op.outputs.push_back(output.tensor);
        }
        for (const int32_t index : file_.inputs) model_.inputs.push_back(tensor(index));
        for (const int32_t index : file_.outputs) model_.outputs.push_back(tensor(index));
        model_.has_one_memory_plan = scratch_starts_.size() == 1;
        partition(model_, std::move(operators));
        return std::move(model_);
    }

  private:
    /// Several streams may each write a piece of one concatenation. Until the last of them, it is another tensor, which
    /// the next one takes in.
    void name_unfinished_tensors(std::vector<Operator>& operators) {
        std::map<TensorId, size_t> writers;
        TensorId unfinished = INT32_MAX;
        for (size_t i = 0; i < operators.size(); ++i) {
            std::optional<Part>& part = operators[i].stream;
            if (!part) continue;
            for (const Port& output : part->outputs) {
                const TensorId id = output.tensor;
                const size_t earlier = std::exchange(writers.try_emplace(id, i).first->second, i);
                if (earlier == i) continue;
                while (model_.tensors.contains(unfinished)) --unfinished;
                model_.tensors[unfinished] = model_.tensors[id];
                if (std::ranges::count(part->inputs, id, &Port::tensor) == 0) part->inputs.push_back(output);
                for (size_t j = earlier; j <= i; ++j) {
                    std::optional<Part>& other = operators[j].stream;
                    if (!other) continue;
                    for (Port& port : j == earlier ? other->outputs : other->inputs) {
                        if (port.tensor == id) port.tensor = unfinished;
                    }
                }
            }
        }
    }

    Operator read_operator(const FlatTable& table) {
        Operator op = {file_.name_of(table)};
        const std::vector<int32_t> inputs = table.scalars<int32_t>(field::kOperatorInputs);
        const std::vector<int32_t> outputs = table.scalars<int32_t>(field::kOperatorOutputs);
        if (op.name == kNpuOperator) {
            op.stream = read_part(inputs, outputs);
            return op;
        }
        for (const int32_t index : outputs) op.outputs.push_back(tensor(index));
        for (const int32_t index : inputs) {
            if (index != kAbsent && !is_constant(index)) op.inputs.push_back(tensor(index));
        }
        if ((op.name == "QUANTIZE" || op.name == "DEQUANTIZE") && op.inputs.size() == 1 && op.outputs.size() == 1)
            op.conversion = conversion(op.name, op.inputs[0], op.outputs[0]);
        return op;
    }

    bool is_constant(int32_t index) const {
        const bool is_empty = std::ranges::count(file_.tensor(index).scalars<int32_t>(field::kTensorShape), 0) != 0;
        return !file_.is_variable(index) && (is_empty || !file_.contents(index).empty()) &&
               std::ranges::count(file_.inputs, index) == 0;
    }

    /// Of an arena, which is a list of bytes.
    uint64_t length(int32_t index) const {
        const std::vector<int32_t> shape = file_.tensor(index).scalars<int32_t>(field::kTensorShape);
        return shape.empty() ? 0 : std::max(shape.back(), 0);
    }

    /// Where Vela has put a tensor in the arena: after a version, a subgraph and a count, there is a word for each.
    int32_t offset_of(int32_t index) const {
        for (const FlatTable& metadata : file_.root.tables(field::kModelMetadata)) {
            if (metadata.bytes(field::kMetadataName) != "OfflineMemoryAllocation") continue;
            const std::string_view plan = file_.buffer(metadata.scalar<uint32_t>(field::kMetadataBuffer));
            return read_at<int32_t>(plan, 4 * (3 + uint64_t(index)), "memory plan");
        }
        refuse("it lacks Vela's memory plan, the metadata OfflineMemoryAllocation");
    }

    TensorId tensor(int32_t index) {
        if (model_.tensors.contains(index)) return index;
        if (later_names_.contains(index)) refuse("its tensor {} is a state that passes from the NPU to the CPU", index);
        const FlatTable& table = file_.tensor(index);
        Tensor result = {tflite_type(table.scalar<uint8_t>(field::kTensorType)),
                         table.scalars<int32_t>(field::kTensorShape)};
        const FlatTable quantisation = table.table(field::kTensorQuantisation);
        const std::vector<float> scales = quantisation.scalars<float>(field::kScales);
        const std::vector<int64_t> zero_points = quantisation.scalars<int64_t>(field::kZeroPoints);
        if (scales.size() > 1) refuse("its tensor {} has a scale for each channel", index);
        if (scales.size() == 1 && result.type < ElementType::F16) {
            result.scale = scales[0];
            result.zero_point = zero_points.empty() ? 0 : static_cast<int32_t>(zero_points[0]);
        }
        if (file_.is_variable(index)) {
            if (byte_count(result) > kLargestState) refuse("its state, tensor {}, is larger than 64 MiB", index);
            if (const int32_t start = file_.start_of(index))
                result.start.assign(byte_count(result), static_cast<char>(start));
            model_.states.push_back(index);
        }
        model_.tensors[index] = std::move(result);
        return index;
    }

    Conversion conversion(const std::string& name, TensorId from, TensorId to) {
        const bool is_quantise = name == "QUANTIZE";
        const Tensor& quantised = model_.tensors[is_quantise ? to : from];
        return {.name = name,
                .from = from,
                .to = to,
                .kind = is_quantise ? EthosuConversion::QuantiseAsTflite : EthosuConversion::Dequantise,
                .scale = quantised.scale,
                .zero_point = quantised.zero_point};
    }

    Port port(int32_t index, int64_t scratch_start) {
        const Tensor& found = model_.tensors[tensor(index)];
        return {.tensor = index,
                .offset = offset_of(index) - scratch_start,
                .shape = found.shape,
                .element_bytes = static_cast<int32_t>(weft_type_size(static_cast<weft_type>(found.type)))};
    }

    Part read_part(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs) {
        if (inputs.size() < kFirstTensor) refuse("its Ethos-U operator has only {} inputs", inputs.size());
        Part part = {.payload = file_.contents(inputs[kPayload]),
                     .constants = file_.contents(inputs[kConstants]),
                     .scratch_bytes = length(inputs[kScratch]),
                     .fast_scratch_bytes = length(inputs[kFastScratch])};
        const int32_t start = std::max(offset_of(inputs[kScratch]), 0);
        scratch_starts_.insert(start);
        for (size_t i = kFirstTensor; i < inputs.size(); ++i) {
            std::vector<Port>& ports = file_.is_variable(inputs[i]) ? part.states : part.inputs;
            if (offset_of(inputs[i]) != kUnplaced)
                ports.push_back(port(first_name_of(inputs[i]), start));  // Else it is never read.
        }
        for (const int32_t index : outputs) {
            if (!file_.is_variable(index)) {
                part.outputs.push_back(port(index, start));
                continue;
            }
            const auto state = std::ranges::find(part.states, int64_t{offset_of(index)} - start, &Port::offset);
            if (state == part.states.end()) {
                part.states.push_back(port(index, start));
            } else {
                later_names_[index] = state->tensor;
            }
        }
        return part;
    }

    int32_t first_name_of(int32_t index) const { return later_names_.contains(index) ? later_names_.at(index) : index; }

    TfliteFile file_;
    std::set<int32_t> scratch_starts_;
    std::map<int32_t, int32_t> later_names_;  ///< Vela makes a new tensor of each value that a state takes.
    Model model_;
};

}  // namespace

bool is_tflite(std::string_view bytes) { return identifier_of(bytes) == "TFL3"; }

bool is_compiled_tflite(std::string_view bytes) {
    const TfliteFile file(bytes);
    return std::ranges::any_of(file.operators, [&](const FlatTable& op) { return file.name_of(op) == kNpuOperator; });
}

std::set<std::string> operators_for_the_cpu(std::string_view bytes) {
    const TfliteFile file(bytes);
    std::set<std::string> names;
    for (const FlatTable& op : file.operators) {
        const std::string name = file.name_of(op);
        const std::vector<int32_t> outputs = op.scalars<int32_t>(field::kOperatorOutputs);
        const auto is_wide = [&](int32_t index) {
            return tflite_type(file.tensor(index).scalar<uint8_t>(field::kTensorType)) == ElementType::I16;
        };
        if (name == "UNIDIRECTIONAL_SEQUENCE_LSTM" ||
            ((name == "TANH" || name == "LOGISTIC") && std::ranges::any_of(outputs, is_wide))) {
            names.insert(name);
        }
    }
    return names;
}

Model read_compiled_tflite(const SharedBytes& bytes) {
    Model model = Reader(bytes.text()).read();
    model.tflite = bytes;
    return model;
}

}  // namespace weft::importer
