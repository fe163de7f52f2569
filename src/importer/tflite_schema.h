// What every reader of a TensorFlow Lite file needs of its schema. The functions throw `Error`.
#pragma once

#include "importer/flat.h"
#include "importer/model.h"

namespace weft::importer {

// The numbers of the fields that are read, by table.
namespace field {
constexpr int kModelCodes = 1, kModelGraphs = 2, kModelBuffers = 4, kModelMetadata = 6;
constexpr int kCodeOldBuiltin = 0, kCodeCustom = 1, kCodeBuiltin = 3;
constexpr int kGraphTensors = 0, kGraphInputs = 1, kGraphOutputs = 2, kGraphOperators = 3;
constexpr int kTensorShape = 0, kTensorType = 1, kTensorBuffer = 2, kTensorName = 3, kTensorQuantisation = 4,
              kTensorIsVariable = 5, kTensorSparsity = 6;
constexpr int kScales = 2, kZeroPoints = 3, kQuantisedAxis = 6;
constexpr int kOperatorCode = 0, kOperatorInputs = 1, kOperatorOutputs = 2, kOperatorOptions = 4;
constexpr int kBufferData = 0, kBufferOffset = 1, kBufferSize = 2;
constexpr int kMetadataName = 0, kMetadataBuffer = 1;
}  // namespace field

/// As the schema spells a built-in operator; or a custom one's own name.
std::string tflite_operator_name(const FlatTable& code);

bundle::ElementType tflite_type(uint8_t code);

/// A large file keeps its buffers after the FlatBuffer.
std::string_view tflite_buffer(std::string_view file, const FlatTable& buffer);

}  // namespace weft::importer
