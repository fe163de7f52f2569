#pragma once

#include "job/npu_pipeline.h"
#include "weft/weft.h"

namespace weft::tools {

/// Returns an HTML page that says which stages an Ethos-U computes, why not the others, and what one run does.
std::string write_npu_page(const std::string& entry, const std::string& device, const Sources& sources,
                           const std::vector<StagePlace>& places, const std::vector<weft_span>& steps);

}  // namespace weft::tools
