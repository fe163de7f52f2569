#include "compiler/back_ends.h"

#include <algorithm>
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

}  // namespace

Result<bundle::Code> compile_kernels(std::vector<ir::Kernel> kernels, const Target& target) {
    return back_end_for(target).compile(std::move(kernels), target);
}

bool lacks_features(const std::vector<ir::Kernel>& kernels, const Target& target) {
    const auto is_refused = [&](const ir::Kernel& kernel) { return !spirv::check_support(kernel, target.features); };
    return target.kind == TargetKind::Vulkan && std::ranges::any_of(kernels, is_refused);
}

Result<std::string> list_kernels(std::vector<ir::Kernel> kernels, const Target& target) {
    return back_end_for(target).listing(std::move(kernels), target);
}

}  // namespace weft
