// From a neural network's file to a bundle for Arm's Ethos-U.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/result.h"

namespace weft::importer {

struct Options {
    /// Vela's names. A plain model gets a variant for each, and a compiled one must be for the only one.
    std::vector<std::string> npus;
    std::vector<std::string> vela_flags;
    std::vector<std::string> data_files;  ///< The .ptd files of a .pte.
    std::string entry;                    ///< Which method of a .pte, or what to call any other model's entry.
};

/// The bytes of a bundle.
Result<std::vector<uint8_t>> import_model(const std::string& path, const Options& options);

}  // namespace weft::importer
