// A neural network's file, as a bundle for an Ethos-U and the processor beside it.
#pragma once

#include "bundler/bundler.h"
#include "job/npu_targets.h"
#include "job/options.h"

namespace weft::tools {

/// Says on the standard error which operators are left to the CPU. With no target, a plain model gets the default NPU.
Result<BuiltBundle> import_npu_model(const Options& options, const std::vector<NpuTarget>& targets);

}  // namespace weft::tools
