// A neural network's file, as a checked program.
#pragma once

#include "compiler/graph/entry.h"
#include "nn/model.h"

namespace weft::tools {

/// The program's parameters have the model's names, and it holds the model's weights.
Result<graph::Program> check_translation(const std::string& path, const nn::Translation& translation,
                                         const nn::ModelOptions& options);

/// With its dimensions open.
Result<graph::Program> read_model(const std::string& path);

}  // namespace weft::tools
