#pragma once

#include "bundle/description.h"
#include "importer/model.h"

namespace weft::importer {

/// Checks a model and makes it an entry with one variant, whose profile is the name of its NPU.
bundle::Entry entry_of(const Model& model);

}  // namespace weft::importer
