#include "importer/tflite.h"

#include <algorithm>

#include "importer/tflite_schema.h"
#include "weft/weft.h"

namespace weft::importer {
namespace {

using bundle::ElementType;
using bundle::EthosuConversion;

constexpr std::string_view kNpuOperator = "ethos-u";
constexpr int32_t kUnplaced = -1;

/// The first inputs of Vela's operator.
enum Input : uint8_t { kPayload, kConstants, kScratch, kFastScratch, kFirstTensor };

class Reader {
  public:
    explicit Reader(std::string_view file)
        : file_(file),
          root_(FlatTable::root_of(file)),
          graph_(item_at(root_.tables(field::kModelGraphs), 0, "subgraph")),
          codes_(root_.tables(field::kModelCodes)),
          buffers_(root_.tables(field::kModelBuffers)),
          tensors_(graph_.tables(field::kGraphTensors)) {}

    Model read() {
        const std::vector<FlatTable> operators = graph_.tables(field::kGraphOperators);
        std::vector<std::string> foreign;
        for (const FlatTable& op : operators) {
            const std::string name = name_of_operator(op);
            if (name != kNpuOperator && name != "QUANTIZE" && name != "DEQUANTIZE") foreign.push_back(name);
        }
        refuse_cpu_operators(foreign);
        for (const FlatTable& op : operators) {
            const std::vector<int32_t> inputs = op.scalars<int32_t>(field::kOperatorInputs);
            const std::vector<int32_t> outputs = op.scalars<int32_t>(field::kOperatorOutputs);
            if (name_of_operator(op) == kNpuOperator) {
                add_part(inputs, outputs);
            } else {
                add_conversion(name_of_operator(op), item_at(inputs, 0, "input"), item_at(outputs, 0, "output"));
            }
        }
        for (const int32_t index : graph_.scalars<int32_t>(field::kGraphInputs)) model_.inputs.push_back(tensor(index));
        for (const int32_t index : graph_.scalars<int32_t>(field::kGraphOutputs))
            model_.outputs.push_back(tensor(index));
        return std::move(model_);
    }

  private:
    std::string name_of_operator(const FlatTable& op) const {
        return tflite_operator_name(item_at(codes_, op.scalar<uint32_t>(field::kOperatorCode), "operator code"));
    }

    std::string_view buffer(uint32_t index) const { return tflite_buffer(file_, item_at(buffers_, index, "buffer")); }

    std::string_view contents(int32_t index) const {
        return buffer(item_at(tensors_, index, "tensor").scalar<uint32_t>(field::kTensorBuffer));
    }

    /// Of an arena, which is a list of bytes.
    uint64_t length(int32_t index) const {
        const std::vector<int32_t> shape = item_at(tensors_, index, "tensor").scalars<int32_t>(field::kTensorShape);
        return shape.empty() ? 0 : std::max(shape.back(), 0);
    }

    /// Where Vela has put a tensor in the arena: after a version, a subgraph and a count, there is a word for each.
    int32_t offset_of(int32_t index) const {
        for (const FlatTable& metadata : root_.tables(field::kModelMetadata)) {
            if (metadata.bytes(field::kMetadataName) != "OfflineMemoryAllocation") continue;
            const std::string_view plan = buffer(metadata.scalar<uint32_t>(field::kMetadataBuffer));
            return read_at<int32_t>(plan, 4 * (3 + uint64_t(index)), "memory plan");
        }
        refuse("it lacks Vela's memory plan, the metadata OfflineMemoryAllocation");
    }

    TensorId tensor(int32_t index) {
        const FlatTable& table = item_at(tensors_, index, "tensor");
        if (table.scalar<uint8_t>(field::kTensorIsVariable) != 0)
            refuse("it keeps state between runs (tensor {}), which Weft cannot", index);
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
        model_.tensors.try_emplace(index, result);
        return index;
    }

    void add_conversion(const std::string& name, int32_t from, int32_t to) {
        const bool is_quantise = name == "QUANTIZE";
        const Tensor& quantised = model_.tensors[tensor(is_quantise ? to : from)];
        model_.conversions.push_back(
            {.name = name,
             .from = tensor(from),
             .to = tensor(to),
             .kind = is_quantise ? EthosuConversion::QuantiseAsTflite : EthosuConversion::Dequantise,
             .scale = quantised.scale,
             .zero_point = quantised.zero_point});
    }

    Port port(int32_t index, int64_t scratch_start) {
        const Tensor& found = model_.tensors[tensor(index)];
        return {.tensor = index,
                .offset = offset_of(index) - scratch_start,
                .shape = found.shape,
                .element_bytes = static_cast<int32_t>(weft_type_size(static_cast<weft_type>(found.type)))};
    }

    void add_part(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs) {
        if (inputs.size() < kFirstTensor) refuse("its Ethos-U operator has only {} inputs", inputs.size());
        Part part = {.payload = contents(inputs[kPayload]),
                     .constants = contents(inputs[kConstants]),
                     .scratch_bytes = length(inputs[kScratch]),
                     .fast_scratch_bytes = length(inputs[kFastScratch])};
        const int32_t start = std::max(offset_of(inputs[kScratch]), 0);
        for (size_t i = kFirstTensor; i < inputs.size(); ++i) {
            item_at(tensors_, inputs[i], "tensor");
            if (offset_of(inputs[i]) != kUnplaced)
                part.inputs.push_back(port(inputs[i], start));  // Else it is never read.
        }
        for (const int32_t index : outputs) part.outputs.push_back(port(index, start));
        model_.parts.push_back(std::move(part));
    }

    std::string_view file_;
    FlatTable root_, graph_;
    std::vector<FlatTable> codes_, buffers_, tensors_;
    Model model_;
};

}  // namespace

bool is_tflite(std::string_view bytes) { return identifier_of(bytes) == "TFL3"; }

bool is_compiled_tflite(std::string_view bytes) {
    const std::vector<FlatTable> codes = FlatTable::root_of(bytes).tables(field::kModelCodes);
    return std::any_of(codes.begin(), codes.end(),
                       [](const FlatTable& code) { return tflite_operator_name(code) == kNpuOperator; });
}

Model read_compiled_tflite(std::string_view bytes) { return Reader(bytes).read(); }

}  // namespace weft::importer
