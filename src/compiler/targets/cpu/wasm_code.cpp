#include "compiler/targets/cpu/wasm_code.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"
#include "compiler/targets/cpu/emit.h"
#include "compiler/targets/cpu/link_module.h"

namespace weft::cpu {
namespace {

constexpr uint8_t kGroupsRunAtOnce = 1;

bool uses(const ir::Kernel& kernel, Op op) {
    return ir::any_instruction(kernel, [&](const ir::Instruction& instruction) { return instruction.op == op; });
}

/// LLVM may pick further relaxed instructions by itself, which change results: a minimum for a select, though it may
/// meet a NaN, or a dot product that is right only for 7-bit operands.
/// Other bytes may look like one of them, which costs only speed.
bool may_relax_more_than_fusing(std::string_view object) {
    // Their opcodes are 0xFD, and then 0x100 to 0x113 in two bytes. The multiply-adds are 0x105 to 0x108.
    for (size_t at = 0; at + 2 < object.size(); ++at) {
        if (object[at] != '\xFD' || object[at + 2] != '\2') continue;
        const auto low = static_cast<uint8_t>(object[at + 1]);
        if (low >= 0x80 && low <= 0x93 && (low < 0x85 || low > 0x88)) return true;
    }
    return false;
}

}  // namespace

std::string build_relaxed(const ir::Kernel& kernel, Machine machine, Output output) {
    if (kernel.strict_float || !uses(kernel, Op::Fma)) return {};
    const std::string features = std::string(machine.llvm_features) + ",+relaxed-simd";
    machine.llvm_features = features.c_str();
    machine.has_fma = true;
    return run_llvm(emit_kernel(kernel, machine, false).module_text, machine, output);
}

void finish_wasm_code(bundle::Code& code, const std::vector<ir::Kernel>& kernels,
                      const std::vector<WasmObjects>& objects) {
    std::vector<std::string_view> plain;
    std::vector<std::string_view> relaxed;
    for (size_t i = 0; i < kernels.size(); ++i) {
        plain.push_back(objects[i].plain);
        relaxed.push_back(objects[i].relaxed.empty() ? objects[i].plain : objects[i].relaxed);
        // Only one thread can reach the page, and so lines keep their order.
        if (!uses(kernels[i], Op::Print)) code.functions[i].driver_data = {kGroupsRunAtOnce};
    }
    code.modules = {{bundle::Format::Wasm, link_module(plain)}};
    // All kernels fuse or none does, so that a stage which several compute has one value.
    const auto is_unsafe = [](const WasmObjects& kernel) { return may_relax_more_than_fusing(kernel.relaxed); };
    if (relaxed != plain && std::ranges::none_of(objects, is_unsafe))
        code.modules.push_back({bundle::Format::Wasm, link_module(relaxed)});
}

}  // namespace weft::cpu
