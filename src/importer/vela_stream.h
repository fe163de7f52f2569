// ExecuTorch's `vela_bin_stream`, in each form that it has had.
#pragma once

#include "importer/model.h"

namespace weft::importer {

/// What a stream's external blocks refer to, by key.
using NamedData = std::map<std::string_view, std::string_view>;

/// Refuses a key that is missing.
std::string_view external_constant(std::string_view key, const NamedData& named_data);

bool is_vela_stream(std::string_view bytes);

/// Its inputs and outputs name no tensors yet. Its state, if it has one, is added to `model`.
Part read_vela_stream(std::string_view bytes, const NamedData& named_data, Model& model);

/// A stream on its own knows only the sizes of its elements, so they are taken to be signed.
Model model_of_stream(std::string_view bytes, const NamedData& named_data);

}  // namespace weft::importer
