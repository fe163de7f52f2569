#pragma once

#include <filesystem>

#include "nn/network.h"
#include "nn/onnx/schema.h"

namespace weft::nn::onnx {

/// Finds the bytes of a model's tensors, in the model or beside it.
class TensorReader {
  public:
    TensorReader(SharedBytes model, std::filesystem::path folder, Network& network)
        : model_(std::move(model)), folder_(std::move(folder)), network_(network) {}

    /// `tensor` is part of the model. Throws `Error`.
    Value read(const proto::Tensor& tensor, const std::string& name);

  private:
    SharedBytes external_bytes(const proto::Tensor& tensor, size_t wanted);

    SharedBytes model_;
    std::filesystem::path folder_;
    Network& network_;
    std::map<std::string, SharedBytes> files_;
};

}  // namespace weft::nn::onnx
