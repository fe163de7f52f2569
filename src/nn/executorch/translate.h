#pragma once

#include "importer/model.h"
#include "nn/own_operators.h"

namespace weft::nn {

/// The kernels that one part of a .pte calls. Throws `Error`.
void translate_kernels(const importer::Model& model, const importer::CpuPart& part, Network& network,
                       const OwnOperators& own);

}  // namespace weft::nn
