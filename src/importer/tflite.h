// TensorFlow Lite files, before and after Vela.
#pragma once

#include "importer/model.h"

namespace weft::importer {

bool is_tflite(std::string_view bytes);

/// Whether it has an operator of Vela's.
bool is_compiled_tflite(std::string_view bytes);

Model read_compiled_tflite(std::string_view bytes);

}  // namespace weft::importer
