// TensorFlow Lite files, before and after Vela.
#pragma once

#include "importer/model.h"

namespace weft::importer {

bool is_tflite(std::string_view bytes);

/// Whether it has an operator of Vela's.
bool is_compiled_tflite(std::string_view bytes);

Model read_compiled_tflite(std::string_view bytes);

/// As the schema spells a built-in operator.
std::string tflite_operator_name(int32_t code);

}  // namespace weft::importer
