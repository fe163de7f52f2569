#include "compiler/targets/ptx/ptx.h"

#include <algorithm>
#include "compiler/ir/rewriter.h"
#include "compiler/passes/expand_integer_ops.h"
#include "compiler/passes/expand_maths.h"
#include "compiler/passes/float_atomics_to_loops.h"
#include "compiler/passes/hoist_invariants.h"
#include "compiler/passes/merge_accesses.h"
#include "compiler/passes/pin_floats.h"
#include "compiler/passes/remove_dead_code.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/unroll_loops.h"
#include "compiler/targets/ptx/arithmetic.h"
#include "compiler/targets/ptx/function.h"
#include "compiler/targets/ptx/matrix.h"
#include "compiler/targets/ptx/overlap_loads.h"
#include "compiler/targets/ptx/split_offsets.h"
#include "compiler/targets/ptx/subgroups.h"

namespace weft::ptx {
namespace {

constexpr uint64_t kLargestGroup = 1024;
constexpr uint32_t kDeepestGroup = 64;
constexpr uint32_t kUnrollBudget = 256;

Status check_support(const ir::Kernel& kernel) {
    const auto [x, y, z] = kernel.group;
    if (uint64_t{x} * y * z <= kLargestGroup && z <= kDeepestGroup) return Ok{};
    return Error{
        fmt::format("'{}' has groups of {} x {} x {} threads, but CUDA allows at most {} in all and {} along z",
                    kernel.label.empty() ? kernel.name : kernel.label, x, y, z, kLargestGroup, kDeepestGroup),
        {},
        "use a smaller group"};
}

/// Fixes the subgroup's size, and drops `print`.
void specialise(ir::Kernel& kernel) {
    const auto applies = [](const ir::Instruction& found) {
        return found.op == Op::SubgroupSize || found.op == Op::Print;
    };
    if (!ir::any_instruction(kernel, applies)) return;
    ir::rewrite(
        kernel,
        [](ir::Rewriter& rewriter, const ir::Instruction& instruction, const ir::Values&) -> std::optional<ir::Values> {
            if (instruction.op == Op::SubgroupSize) return ir::Values{rewriter.builder.i32(kWarpSize)};
            return instruction.op == Op::Print ? std::optional(ir::Values{}) : std::nullopt;
        });
}

/// `sm_90a` runs on no later device, so it is claimed only where it is used.
Target least_level(const std::vector<ir::Kernel>& kernels, Target target) {
    if (std::ranges::none_of(kernels, needs_hopper))
        target.features &= ~(bundle::feature::kSm90 | bundle::feature::kSm90a);
    return target;
}

uint32_t shared_alignment(const std::vector<ir::Kernel>& kernels) {
    return std::any_of(kernels.begin(), kernels.end(), multiplies_panels) ? ir::kPanelAlignment
                                                                          : bundle::kSharedAlignment;
}

void legalise(ir::Kernel& kernel) {
    specialise(kernel);
    passes::unroll_loops(kernel, kUnrollBudget);  // First: it gives the next two their constant offsets.
    passes::simplify(kernel);
    passes::hoist_invariants(kernel);  // So that only loads that change with the turn count below.
    overlap_loads(kernel);
    passes::merge_accesses(kernel, passes::Merge::AlignedPieces);
    // The machine's float atomics flush subnormals, and ours for `min` and `max` do not skip a NaN.
    if (kernel.strict_float) passes::float_atomics_to_loops(kernel);
    passes::expand_maths(kernel, [](Op op, Type type) { return is_native_maths(op, type); });
    passes::expand_integer_ops(kernel, {.saturating_casts = true, .clamped_shifts = true});
    passes::hide_approximated_constants(kernel);
    split_offsets(kernel);
    passes::remove_dead_code(kernel);
    passes::hoist_invariants(kernel);  // After split_offsets, whose bases start with their outermost terms.
    passes::remove_dead_code(kernel);
}

}  // namespace

Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target) {
    Module module;
    std::string functions;
    for (ir::Kernel& kernel : kernels) {
        WEFT_TRY(check_support(kernel));
        legalise(kernel);
        functions += "\n" + print_function(kernel, target, module);
    }
    // The oldest versions that have all we use, so that old drivers load them.
    const bundle::Features features = least_level(kernels, target).features;
    const char* level = (features & bundle::feature::kSm90a) != 0  ? "8.0\n.target sm_90a"
                        : (features & bundle::feature::kSm80) != 0 ? "7.0\n.target sm_80"
                                                                   : "6.3\n.target sm_70";
    return fmt::format(".version {}\n.address_size 64\n\n.extern .shared .align {} .b8 $shared[];\n{}{}", level,
                       shared_alignment(kernels), module.declarations, functions);
}

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target) {
    bundle::Code code{.needs = {least_level(kernels, target).features}};
    for (const ir::Kernel& kernel : kernels) {
        const auto* maps = reinterpret_cast<const uint8_t*>(kernel.tensor_maps.data());
        code.functions.emplace_back(describe_function(kernel))
            .driver_data.assign(maps, maps + std::span(kernel.tensor_maps).size_bytes());
    }
    const std::string text = WEFT_TRY(listing(std::move(kernels), target));
    // With its terminator, so that the driver can read it in place.
    code.modules.push_back({bundle::Format::Ptx, {text.c_str(), text.c_str() + text.size() + 1}});
    return code;
}

}  // namespace weft::ptx
