// What `weft inspect` says of an `ethosu` variant.
#pragma once

#include <string>
#include <vector>

#include "importer/estimate.h"
#include "support/result.h"
#include "weft/weft.h"

namespace weft::importer {

struct StreamReport {
    std::string npu;
    uint64_t scratch_bytes = 0, fast_scratch_bytes = 0, constant_bytes = 0, command_bytes = 0;
    std::vector<std::pair<std::string, std::string>> specs;
    std::optional<Estimate> estimate;
    std::vector<std::string> listing;  ///< A line for each operation, and with `every_command` for all the others.
};

/// One for each command stream. Fails where the driver would refuse the variant as malformed.
Result<std::vector<StreamReport>> report_streams(const weft_bundle* bundle, uint32_t entry, uint32_t variant,
                                                 bool every_command);

}  // namespace weft::importer
