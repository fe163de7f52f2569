// The state that an ExecuTorch delegate keeps in a region of its own.
#pragma once

#include "importer/model.h"

namespace weft::importer {

/// Makes that region a state of the model, and of its part. `start` may be empty. The commands are rewritten to find it
/// in the scratch, so that it is copied in and out like any other state.
void add_persistent_state(Model& model, Part& part, uint32_t bytes, std::string_view start);

}  // namespace weft::importer
