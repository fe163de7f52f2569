// A neural network's file, as a checked program.
#pragma once

#include "compiler/graph/entry.h"
#include "job/options.h"
#include "nn/model.h"

namespace weft::tools {

/// The cut and the user's own operators.
Result<nn::ModelOptions> model_options(const Options& options);

/// The program's parameters have the model's names. It holds the model's weights, in `weights` if that is given.
Result<graph::Program> check_translation(const std::string& path, const nn::Translation& translation,
                                         const nn::ModelOptions& options, std::shared_ptr<WeightStore> weights = {});

/// With its dimensions open.
Result<graph::Program> read_model(const std::string& path, bool strict_float);

}  // namespace weft::tools
