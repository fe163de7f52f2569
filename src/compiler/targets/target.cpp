#include "compiler/targets/target.h"

#include <fmt/core.h>

namespace weft {
namespace {

using bundle::Features;
using bundle::Format;
using namespace bundle::feature;

constexpr Features kShaderExtras =
    kFloat16 | kFloat64 | kInt64 | kNarrowStorage | kFloatAtomicAdd | kSubgroups | kLargeGroups | kBufferAddresses;

constexpr Target kTargets[] = {
    {TargetKind::Interp, "interp", "reference", Format::Source},
    {TargetKind::Cpu, "cpu", "vnni", Format::X86_64, kX86V2 | kX86V3 | kX86V4 | kX86Vnni, 64},
    {TargetKind::Cpu, "cpu", "x86-64-v4", Format::X86_64, kX86V2 | kX86V3 | kX86V4, 64},
    {TargetKind::Cpu, "cpu", "x86-64-v3", Format::X86_64, kX86V2 | kX86V3, 32},
    {TargetKind::Cpu, "cpu", "x86-64-v2", Format::X86_64, kX86V2, 16},
    {TargetKind::Cpu, "cpu", "aarch64", Format::AArch64, kNeon, 16},
    {TargetKind::Cpu, "wasm", "simd128", Format::Wasm},
    {TargetKind::Cpu, "cortex-m55", "helium", Format::Thumb, kHelium},
    {TargetKind::Cuda, "cuda", "sm_90a", Format::Ptx, kSm70 | kSm80 | kSm90 | kSm90a},
    {TargetKind::Cuda, "cuda", "sm_80", Format::Ptx, kSm70 | kSm80},
    {TargetKind::Cuda, "cuda", "sm_70", Format::Ptx, kSm70},
    {TargetKind::Vulkan, "vulkan", "matrices", Format::SpirV, kShaderExtras | kStrictFloat | kCooperativeMatrices},
    {TargetKind::Vulkan, "vulkan", "full", Format::SpirV, kShaderExtras | kStrictFloat},
    {TargetKind::Vulkan, "vulkan", "core", Format::SpirV},
    {TargetKind::WebGpu, "webgpu", "full", Format::Wgsl, kSubgroups | kLargeGroups},
    {TargetKind::WebGpu, "webgpu", "core", Format::Wgsl},
};

#if defined(__aarch64__)
constexpr Format kHostFormat = Format::AArch64;
#else
constexpr Format kHostFormat = Format::X86_64;
#endif

/// A bare "cpu" means this machine's architecture; "cpu:x86-64" means all levels of that one.
bool matches(const Target& target, std::string_view name, std::string_view level) {
    if (target.name != name) return false;
    if (level.empty()) return name != "cpu" || target.format == kHostFormat;
    return target.level == level || (level == "x86-64" && target.format == Format::X86_64);
}

uint32_t aligned_shared(uint32_t bytes) {
    return (bytes + bundle::kSharedAlignment - 1) / bundle::kSharedAlignment * bundle::kSharedAlignment;
}

}  // namespace

Result<std::vector<Target>> targets_named(std::string_view name) {
    const size_t colon = name.find(':');
    const std::string_view level = colon == std::string_view::npos ? "" : name.substr(colon + 1);
    std::vector<Target> found;
    std::string known;
    for (const Target& target : kTargets) {
        if (matches(target, name.substr(0, colon), level)) found.push_back(target);
        known += fmt::format("{}{}:{}", known.empty() ? "" : ", ", target.name, target.level);
    }
    if (!found.empty()) return found;
    return Error{fmt::format("there is no target '{}'; choose from {}, with or without the level", name, known)};
}

Result<Target> target_for_device(std::string_view name, Features features) {
    for (Target target : WEFT_TRY(targets_named(name))) {
        // A shader target emulates whatever is missing, so it can take exactly what the device has.
        if (target.kind == TargetKind::Vulkan || target.kind == TargetKind::WebGpu)
            target.features &= features | kCooperativeMatrices;
        if ((target.features & ~features) == 0) return target;
    }
    return Error{fmt::format("this {} device is older than any that Weft compiles for", name)};
}

bundle::Function describe_function(const ir::Kernel& kernel) {
    bundle::Function function{.name = kernel.name, .label = kernel.label, .group = kernel.group};
    for (const ir::Parameter& parameter : kernel.parameters) {
        const Type index = kernel.small_indices ? Type::I32 : Type::I64;
        function.scalars.push_back(
            static_cast<bundle::ElementType>(parameter.type == Type::Index ? index : parameter.type));
    }
    for (const ir::Buffer& buffer : kernel.buffers) {
        const auto element_bytes = static_cast<uint32_t>(bytes_of(buffer.type));
        if (buffer.space == ir::Space::Global) {
            function.buffer_written.push_back(buffer.written ? 1 : 0);
        } else if (buffer.size_parameter) {
            function.dynamic_shared.push_back({*buffer.size_parameter, element_bytes});
        } else if (buffer.space == ir::Space::Shared) {
            function.static_shared_bytes += aligned_shared(buffer.size * element_bytes);
        }
    }
    return function;
}

}  // namespace weft
