// Cuts a TensorFlow Lite model at named tensors.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::importer {

/// An empty list leaves the model's own.
struct Cut {
    std::vector<std::string> inputs, outputs;

    bool empty() const { return inputs.empty() && outputs.empty(); }
};

/// Returns the file with those inputs and outputs, and only the operators between them. Throws `Error`.
std::string cut_tflite(std::string_view bytes, const Cut& cut);

}  // namespace weft::importer
