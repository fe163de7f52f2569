// ExecuTorch's programs (.pte), bundled programs (.bpte) and external data (.ptd).
#pragma once

#include "importer/vela_stream.h"

namespace weft::importer {

bool is_pte(std::string_view bytes);

/// A model for each method that computes anything, or only for `method` if that is not empty.
std::vector<Model> read_pte(std::string_view bytes, NamedData named_data, std::string_view method);

NamedData read_ptd(std::string_view bytes);

}  // namespace weft::importer
