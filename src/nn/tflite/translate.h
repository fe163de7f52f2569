#pragma once

#include "nn/network.h"

namespace weft::nn {

/// Throws `Error`.
void translate_tflite(const SharedBytes& file, Network& network);

}  // namespace weft::nn
