#pragma once

#include "importer/model.h"
#include "nn/own_operators.h"

namespace weft::nn {

/// The whole model, or else one part of it. Throws `Error`.
void translate_tflite(const SharedBytes& file, Network& network, const OwnOperators& own,
                      const importer::CpuPart* part = nullptr);

}  // namespace weft::nn
