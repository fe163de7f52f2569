#pragma once

#include <filesystem>

#include "nn/network.h"

namespace weft::nn {

/// Throws `Error`. External data must lie in `folder`.
void translate_onnx(const SharedBytes& file, const std::filesystem::path& folder, Network& network);

}  // namespace weft::nn
