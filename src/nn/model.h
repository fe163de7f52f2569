// The door from a neural network's file to Weft source.
#pragma once

#include "importer/cut.h"
#include "importer/model.h"
#include "nn/own_operators.h"

namespace weft::nn {

struct ModelOptions {
    std::string entry = "main";
    std::string weights_file = "weights.safetensors";  ///< What the source calls it.
    ShapeProfile shapes;                               ///< The dimensions that it gives one value are fixed.
    importer::Cut cut;
    OwnOperators own;
    bool strict_float = false;
};

/// By the file's name.
bool is_model(const std::string& path);

/// `path` tells the format, and where external data lie.
Result<Translation> translate_model(const SharedBytes& file, const std::string& path, const ModelOptions& options);

/// What a model for an Ethos-U leaves to the CPU at one place. Throws `Error`.
Translation translate_part(const importer::Model& model, const importer::CpuPart& part, const ModelOptions& options);

}  // namespace weft::nn
