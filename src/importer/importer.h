// From a neural network's file to a bundle for Arm's Ethos-U.
#pragma once

#include <functional>

#include "importer/cut.h"
#include "importer/model.h"

namespace weft::importer {

constexpr const char* kDefaultNpu = "ethos-u55-128";

struct Options {
    /// Vela's names. A plain model gets a variant for each, and a compiled one must be for the only one.
    std::vector<std::string> npus;
    std::vector<std::string> vela_flags;
    std::vector<std::string> data_files;  ///< The .ptd files of a .pte.
    std::string entry;                    ///< Which method of a .pte, or what to call any other model's entry.
    Cut cut;
    std::vector<std::string> own_operators;  ///< The user has pipelines for these, so Vela must not take them.
    /// Fills in the `cpus` of a model that has parts for the CPU, and their code. Throws `Error`.
    std::function<void(Model&)> compile_for_cpu;
};

Status check_npu_name(const std::string& name);

/// The constants of its parts for the CPU have yet to be linked.
Result<bundle::Bundle> import_model(const std::string& path, const Options& options);

}  // namespace weft::importer
