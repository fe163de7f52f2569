// From a model's operators, in order, to its parts.
#pragma once

#include "importer/model.h"

namespace weft::importer {

struct Operator {
    std::string name;
    std::vector<TensorId> inputs, outputs;  ///< Without the constants. A state counts as an input.
    std::optional<Part> stream;             ///< If it runs on the NPU.
    std::optional<Conversion> conversion;   ///< If it only quantises or dequantises.
};

/// Fills in the model's parts and conversions, given its inputs, states and outputs. Neighbouring operators on the CPU
/// become one part, so that they can fuse.
void partition(Model& model, std::vector<Operator> operators);

}  // namespace weft::importer
