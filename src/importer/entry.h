#pragma once

#include "bundle/description.h"
#include "importer/model.h"

namespace weft::importer {

/// The name of the NPU that its streams are for.
std::string npu_of(const Model& model);

/// Checks a model whose parts all have their code, and makes it an entry. That has a variant for each of its CPUs, or
/// just one. `family` replaces the one that the model's inputs, states and outputs would give.
bundle::Entry entry_of(const Model& model, std::optional<bundle::Family> family = {});

/// Throws what `entry_of` would about that part.
void check_part(const Model& model, const Part& part);

}  // namespace weft::importer
