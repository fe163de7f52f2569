// Weft's own pipelines, as bundles for an Ethos-U and the processor beside it.
#pragma once

#include "bundler/bundler.h"
#include "job/npu_targets.h"

namespace weft::tools {

/// Where a variant computes one stage.
struct StagePlace {
    std::string name;
    Location location;
    std::string why_not_on_npu;  ///< Empty if it is there.
};

struct NpuBundle : BuiltBundle {
    std::vector<StagePlace> places;  ///< Of the first variant that is for an NPU.
};

/// Each entry gets a variant for each NPU and shape, after those for the targets of `options`.
Result<NpuBundle> build_npu_bundle(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                                   const CompileOptions& options, const std::vector<NpuTarget>& targets,
                                   const std::vector<std::string>& vela_flags = {});

}  // namespace weft::tools
