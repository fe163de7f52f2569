// ExecuTorch's `vela_bin_stream`, in each form that it has had.
#pragma once

#include "importer/model.h"

namespace weft::importer {

/// What a stream's external blocks refer to, by key.
using NamedData = std::map<std::string_view, std::string_view>;

bool is_vela_stream(std::string_view bytes);

/// The ports name no tensors yet.
Part read_vela_stream(std::string_view bytes, const NamedData& named_data);

/// A stream on its own knows only the sizes of its elements, so they are taken to be signed.
Model model_of_stream(Part part);

}  // namespace weft::importer
