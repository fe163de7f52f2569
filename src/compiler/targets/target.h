#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bundle/description.h"
#include "compiler/ir/kernel.h"
#include "support/result.h"

namespace weft {

enum class TargetKind : uint8_t { Interp, Cpu, Cuda, Vulkan, WebGpu };

/// One machine to compile for. Code may use `features`, and its needs are those that it did use.
struct Target {
    TargetKind kind = TargetKind::Cpu;
    std::string_view name;   ///< As `--target` and a variant spell it.
    std::string_view level;  ///< Tells the targets of one name apart: "x86-64-v3", "sm_80".
    bundle::Format format = bundle::Format::Source;
    bundle::Features features = 0;
    int vector_bytes = 16;  ///< A CPU's registers, or a GPU thread's widest access.
};

/// The targets that `--target` means by `name` ("cpu", "cpu:aarch64", "cuda:sm_80"), best first.
Result<std::vector<Target>> targets_named(std::string_view name);

/// The best target for a device of kind `name` that has `features`.
Result<Target> target_for_device(std::string_view name, bundle::Features features);

// Each folder beside this file offers these two, in a namespace of its name (cpu/cpu.h, ptx/ptx.h, ...):
//
//   Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target);
//   Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target);  // The code as text.

/// How foreign code is to be called. The GPU targets' `wrap` holds the code against it, and makes one function of it.
struct ForeignCall {
    bundle::Function function;
    std::vector<uint8_t> element_bytes;  ///< Of each buffer.
};

/// A kernel's interface as a bundle records it, apart from where its code lies. Static shared arrays are laid out
/// in the order declared.
bundle::Function describe_function(const ir::Kernel& kernel);

}  // namespace weft
