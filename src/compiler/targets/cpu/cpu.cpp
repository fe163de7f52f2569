#include "compiler/targets/cpu/cpu.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "bundle/cpu_launch.h"
#include "compiler/passes/expand_integer_ops.h"
#include "compiler/passes/expand_maths.h"
#include "compiler/passes/hoist_invariants.h"
#include "compiler/passes/merge_accesses.h"
#include "compiler/passes/remove_dead_code.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/split_lane_indices.h"
#include "compiler/passes/tabulate_by_thread.h"
#include "compiler/passes/threads_to_lanes.h"
#include "compiler/passes/unroll_loops.h"
#include "compiler/targets/cpu/conversions.h"
#include "compiler/targets/cpu/early_uses.h"
#include "compiler/targets/cpu/emit.h"
#include "compiler/targets/cpu/float_casts.h"
#include "compiler/targets/cpu/link_image.h"
#include "compiler/targets/cpu/llvm_backend.h"
#include "compiler/targets/cpu/narrow_lanes.h"
#include "compiler/targets/cpu/plain_atomics.h"
#include "compiler/targets/cpu/wasm_code.h"

namespace weft::cpu {
namespace {

/// Unrolling turns a thread's small arrays into registers, and its channels into interleaved accesses.
constexpr uint32_t kUnrollBudget = 256;
constexpr uint64_t kMaxGroupBytes = INT32_MAX;

void legalise(ir::Kernel& kernel, const Machine& machine) {
    if (kernel.group != std::array<uint32_t, 3>{1, 1, 1}) {
        make_atomics_plain(kernel);  // A pipeline's own code has groups of one, and may wait.
        passes::simplify(kernel);
        passes::unroll_loops(kernel, kUnrollBudget);
        passes::simplify(kernel);
        passes::tabulate_by_thread(kernel);
        passes::hoist_invariants(kernel);  // Before the split, which would leave a copy in each loop over threads.
        passes::threads_to_lanes(kernel, machine.vector_bytes / 4);
        passes::simplify(kernel);
        passes::split_lane_indices(kernel);
    }
    passes::simplify(kernel);
    passes::merge_accesses(kernel, passes::Merge::InterleavedLanes);
    const auto is_native = [&](Op op, Type type) {
        return op == Op::Div || op == Op::Sqrt ||
               ((op == Op::Exp || op == Op::Pow) && type == Type::F32 && machine.has_mask_registers);
    };
    passes::expand_maths(kernel, is_native);
    expand_half_casts(kernel, machine);
    if (machine.is_x86()) clamp_before_converting(kernel);  // While a saturating cast is still one instruction.
    passes::expand_integer_ops(kernel, {.saturating_casts = !machine.is_x86()});
    narrow_lanes(kernel, machine);  // Last, so that it narrows the expansions too.
    passes::remove_dead_code(kernel);
    use_values_early(kernel, machine);
}

/// On x86, a product that underflows takes a hundred cycles unless it is flushed: a decaying filter would crawl.
/// Changing the mode takes a few dozen, which only a kernel that loops can afford.
bool should_flush_subnormals(const ir::Kernel& kernel, const Machine& machine) {
    bool loops = false;
    bool multiplies = false;
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        const Op op = instruction.op;
        loops = loops || op == Op::For || op == Op::While;
        multiplies = multiplies || ((op == Op::Mul || op == Op::Fma) && is_float(kernel.type_of(instruction.result())));
    });
    return machine.is_x86() && !kernel.strict_float && loops && multiplies;
}

struct Built {
    std::string output;
    uint64_t static_shared_bytes = 0;
    bool polls_interrupt = false;
    std::string relaxed_output;  ///< For WebAssembly with relaxed SIMD, if that differs.
};

/// Each kernel is a module of its own, so that all processors can work on them.
std::vector<Built> build_all(std::vector<ir::Kernel>& kernels, const Target& target, Output output) {
    std::vector<Built> built(kernels.size());
    std::atomic<size_t> next = 0;
    // All of them or none, so that a stage which several compute has one value.
    const bool flushes = std::ranges::any_of(kernels, [&](const ir::Kernel& kernel) {
        return should_flush_subnormals(kernel, machine_for(target, kernel.strict_float));
    });
    const auto work = [&] {
        for (size_t i = next++; i < kernels.size(); i = next++) {
            const Machine machine = machine_for(target, kernels[i].strict_float);
            legalise(kernels[i], machine);
            const EmittedKernel emitted = emit_kernel(kernels[i], machine, flushes);
            built[i] = {run_llvm(emitted.module_text, machine, output), emitted.static_shared_bytes,
                        emitted.polls_interrupt};
            if (machine.is_wasm()) built[i].relaxed_output = build_relaxed(kernels[i], machine, output);
        }
    };
    std::vector<std::future<void>> helpers;
    for (size_t i = 1; i < std::min<size_t>(kernels.size(), std::thread::hardware_concurrency()); ++i) {
        helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
    }
    work();
    for (std::future<void>& helper : helpers) helper.get();
    return built;
}

}  // namespace

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target) {
    const std::vector<Built> built = build_all(kernels, target, Output::Object);
    bundle::Code code{.needs = {.features = target.features}};
    if (!kernels.empty()) code.modules.push_back({.format = target.format});
    for (size_t i = 0; i < kernels.size(); ++i) {
        if (built[i].static_shared_bytes > kMaxGroupBytes) {
            return Error{fmt::format("a group of '{}' needs {} bytes of memory, and the CPU's limit is {}",
                                     kernels[i].name, built[i].static_shared_bytes, kMaxGroupBytes)};
        }
        if (built[i].polls_interrupt) code.needs.features |= bundle::kCpuInterrupt;
        bundle::Function& function = code.functions.emplace_back(describe_function(kernels[i]));
        function.static_shared_bytes = static_cast<uint32_t>(built[i].static_shared_bytes);
        if (target.format != bundle::Format::Wasm)
            function.code_offset = link_into(code.modules[0].bytes, built[i].output);
    }
    if (target.format == bundle::Format::Wasm && !kernels.empty()) {
        std::vector<WasmObjects> objects;
        for (const Built& kernel : built) objects.push_back({kernel.output, kernel.relaxed_output});
        finish_wasm_code(code, kernels, objects);
    }
    return code;
}

Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target) {
    std::string text;
    for (const Built& built : build_all(kernels, target, Output::Assembly))
        text += built.relaxed_output.empty() ? built.output : built.relaxed_output;
    return text;
}

}  // namespace weft::cpu
