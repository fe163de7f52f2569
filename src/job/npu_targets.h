// Ethos-U targets, as `--target` spells them: "ethos-u55-128", or with its processor "ethos-u55-128:cortex-m55".
#pragma once

#include "compiler/compile.h"

namespace weft::tools {

struct NpuTarget {
    std::string npu;
    std::vector<Target> cpus;  ///< For the steps that the NPU cannot take.
    bool names_its_cpus = false;
};

template <typename Value>
Value or_throw(Result<Value> result) {
    if (!result) throw Error(result.error());
    return std::move(*result);
}

bool is_npu_target(std::string_view name);

/// Returns one for each NPU in the list. Without a level, its CPUs are any like this machine's, and a Cortex-M55.
Result<std::vector<NpuTarget>> parse_npu_targets(const std::vector<std::string_view>& names);

/// The processors that the targets name themselves.
std::vector<Target> named_cpus(const std::vector<NpuTarget>& targets);

/// "x86-64-v3", or "cortex-m55".
std::string name_of_cpu(const Target& cpu);

/// Returns the variant for each CPU, of an entry whose arrays are packed and whose sizes `options` fix. Throws `Error`.
std::vector<bundle::Variant> compile_cpu_part(const graph::Program& program, const graph::Entry& entry,
                                              CompileOptions options, const std::vector<Target>& cpus);

}  // namespace weft::tools
