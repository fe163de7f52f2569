// TensorFlow Lite files, before and after Vela.
#pragma once

#include <set>

#include "importer/model.h"

namespace weft::importer {

bool is_tflite(std::string_view bytes);

/// Whether it has an operator of Vela's.
bool is_compiled_tflite(std::string_view bytes);

/// Of a plain model: those that Vela would give to the NPU's own 16-bit tanh and sigmoid, which are undocumented.
std::set<std::string> operators_for_the_cpu(std::string_view bytes);

/// It may be one of which Vela has left everything to the CPU.
Model read_compiled_tflite(const SharedBytes& bytes);

}  // namespace weft::importer
