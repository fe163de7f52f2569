// What every reader of a TensorFlow Lite file needs of its schema. The functions throw `Error`.
#pragma once

#include "importer/flat.h"
#include "importer/model.h"

namespace weft::importer {

// The numbers of the fields that are read, by table.
namespace field {
constexpr int kModelCodes = 1, kModelGraphs = 2, kModelBuffers = 4, kModelMetadata = 6, kModelSignatures = 7;
constexpr int kCodeOldBuiltin = 0, kCodeCustom = 1, kCodeBuiltin = 3;
constexpr int kGraphTensors = 0, kGraphInputs = 1, kGraphOutputs = 2, kGraphOperators = 3;
constexpr int kTensorShape = 0, kTensorType = 1, kTensorBuffer = 2, kTensorName = 3, kTensorQuantisation = 4,
              kTensorIsVariable = 5, kTensorSparsity = 6;
constexpr int kScales = 2, kZeroPoints = 3, kQuantisedAxis = 6;
constexpr int kOperatorCode = 0, kOperatorInputs = 1, kOperatorOutputs = 2, kOperatorOptions = 4,
              kOperatorCustomOptions = 5, kOperatorIntermediates = 8;
constexpr int kBufferData = 0, kBufferOffset = 1, kBufferSize = 2;
constexpr int kMetadataName = 0, kMetadataBuffer = 1;
}  // namespace field

bool is_built_in_operator(const std::string& name);

bundle::ElementType tflite_type(uint8_t code);

/// A model's tables, and those of one of its subgraphs.
struct TfliteFile {
    /// `file` outlives it.
    explicit TfliteFile(std::string_view file, int32_t subgraph = 0);

    /// As the schema spells a built-in operator; or a custom one's own name.
    std::string name_of(const FlatTable& op) const;
    bool is_custom(const FlatTable& op) const;
    const FlatTable& tensor(int32_t index) const { return item_at(tensors, index, "tensor"); }
    bool is_variable(int32_t index) const { return tensor(index).scalar<uint8_t>(field::kTensorIsVariable) != 0; }
    /// A large file keeps its buffers after the FlatBuffer.
    std::string_view buffer(uint32_t index) const;
    /// Of a tensor. Empty unless it is a constant.
    std::string_view contents(int32_t index) const {
        return buffer(tensor(index).scalar<uint32_t>(field::kTensorBuffer));
    }
    /// What a variable tensor's elements are before the first run.
    int32_t start_of(int32_t index) const;

    std::string_view bytes;
    FlatTable root, graph;
    std::vector<FlatTable> codes, buffers, tensors, operators;
    std::vector<int32_t> inputs, outputs;
};

}  // namespace weft::importer
