#include "job/npu_targets.h"

#include <fmt/core.h>

#include <algorithm>

#include "importer/importer.h"

namespace weft::tools {
namespace {

Result<std::vector<Target>> cpus_at(std::string_view level) {
    if (level.empty())
        return std::vector{WEFT_TRY(targets_named("cpu")).back(), WEFT_TRY(targets_named("cortex-m55"))[0]};
    if (level == "cpu" || level == "cortex-m55") return targets_named(level);
    Result<std::vector<Target>> found = targets_named(fmt::format("cpu:{}", level));
    if (found) return found;
    return Error{fmt::format("there is no processor '{}' for an NPU", level),
                 {},
                 "choose cortex-m55, cpu, or a level of cpu such as aarch64"};
}

}  // namespace

bool is_npu_target(std::string_view name) { return name.starts_with("ethos"); }

Result<std::vector<NpuTarget>> parse_npu_targets(const std::vector<std::string_view>& names) {
    std::vector<NpuTarget> targets;
    for (const std::string_view name : names) {
        const std::string npu(name.substr(0, name.find(':')));
        const std::string_view level = name.substr(std::min(npu.size() + 1, name.size()));
        WEFT_TRY(importer::check_npu_name(npu));
        auto target = std::ranges::find(targets, npu, &NpuTarget::npu);
        if (target == targets.end()) target = targets.insert(target, {npu});
        target->names_its_cpus = target->names_its_cpus || !level.empty();
        for (const Target& cpu : WEFT_TRY(cpus_at(level))) {
            if (std::ranges::count(target->cpus, cpu.level, &Target::level) == 0) target->cpus.push_back(cpu);
        }
    }
    return targets;
}

std::vector<Target> named_cpus(const std::vector<NpuTarget>& targets) {
    std::vector<Target> cpus;
    for (const NpuTarget& target : targets) {
        if (target.names_its_cpus) cpus.insert(cpus.end(), target.cpus.begin(), target.cpus.end());
    }
    return cpus;
}

std::string name_of_cpu(const Target& cpu) { return std::string(cpu.name == "cpu" ? cpu.level : cpu.name); }

std::vector<bundle::Variant> compile_cpu_part(const graph::Program& program, const graph::Entry& entry,
                                              CompileOptions options, const std::vector<Target>& cpus) {
    options.general = false;
    options.compact = true;
    std::vector<bundle::Variant> variants;
    for (const Target& cpu : cpus) {
        options.targets = {cpu};
        variants.push_back(or_throw(compile_entry(program, entry, options)).variants.back());
    }
    return variants;
}

}  // namespace weft::tools
