#include "compiler/back_ends.h"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include "compiler/ir/text.h"
#include "compiler/targets/cpu/cpu.h"
#include "compiler/targets/ptx/ptx.h"
#include "compiler/targets/spirv/spirv.h"
#include "compiler/targets/wgsl/wgsl.h"
#include "support/check.h"

namespace weft {
namespace {

struct BackEnd {
    Result<bundle::Code> (*compile)(std::vector<ir::Kernel>, const Target&);
    Result<std::string> (*listing)(std::vector<ir::Kernel>, const Target&);
};

BackEnd back_end_for(const Target& target) {
    switch (target.kind) {
        case TargetKind::Cpu: return {cpu::compile, cpu::listing};
        case TargetKind::Cuda: return {ptx::compile, ptx::listing};
        case TargetKind::Vulkan: return {spirv::compile, spirv::listing};
        case TargetKind::WebGpu: return {wgsl::compile, wgsl::listing};
        default: WEFT_UNREACHABLE("the interpreter has no back end");
    }
}

std::string nameless_text(ir::Kernel kernel) {
    kernel.name = "kernel";
    kernel.label.clear();
    for (ir::Buffer& buffer : kernel.buffers) buffer.name = "buffer";
    return ir::print(kernel);
}

}  // namespace

Result<bundle::Code> compile_kernels(std::vector<ir::Kernel> kernels, const Target& target) {
    // Layers of one shape have kernels that differ only in their names, and share their code.
    std::vector<ir::Kernel> distinct;
    std::unordered_map<std::string, size_t> numbers;
    std::vector<std::pair<size_t, std::string>> uses;
    for (ir::Kernel& kernel : kernels) {
        const auto [found, is_new] = numbers.try_emplace(nameless_text(kernel), distinct.size());
        uses.emplace_back(found->second, kernel.label);
        if (is_new) distinct.push_back(std::move(kernel));
    }
    bundle::Code code = WEFT_TRY(back_end_for(target).compile(std::move(distinct), target));
    const std::vector<bundle::Function> compiled = std::exchange(code.functions, {});
    for (auto& [number, label] : uses) code.functions.emplace_back(compiled[number]).label = std::move(label);
    return code;
}

bool lacks_features(const std::vector<ir::Kernel>& kernels, const Target& target) {
    const auto is_refused = [&](const ir::Kernel& kernel) { return !spirv::check_support(kernel, target.features); };
    return target.kind == TargetKind::Vulkan && std::ranges::any_of(kernels, is_refused);
}

Result<std::string> list_kernels(std::vector<ir::Kernel> kernels, const Target& target) {
    return back_end_for(target).listing(std::move(kernels), target);
}

}  // namespace weft
