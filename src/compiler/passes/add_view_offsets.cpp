#include "compiler/passes/add_view_offsets.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"

namespace weft::passes {

void add_view_offsets(ir::Kernel& kernel) {
    constexpr uint32_t kLeastBindingAlignment = 16;
    std::vector<std::optional<size_t>> parameter_of(kernel.buffers.size());
    for (size_t id = 0; id < kernel.buffers.size(); ++id) {
        ir::Buffer& buffer = kernel.buffers[id];
        if (buffer.space != ir::Space::Global) continue;
        const auto element_bytes = static_cast<uint32_t>(bytes_of(buffer.type));
        if (buffer.alignment < kBindingAlignment) parameter_of[id] = kernel.parameters.size();
        kernel.parameters.push_back({.name = buffer.name + " offset",
                                     .type = Type::Index,
                                     .low = 0,
                                     .high = INT32_MAX / element_bytes,
                                     .multiple_of = std::max(buffer.alignment / element_bytes, 1U)});
        buffer.alignment = std::max(buffer.alignment, kLeastBindingAlignment);
    }

    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& instruction, ir::Values operands) {
        const auto parameter = is_access(instruction.op) ? parameter_of[instruction.buffer()] : std::nullopt;
        if (!parameter) return std::optional<ir::Values>();
        ir::Builder& builder = rewriter.builder;
        operands[0] = builder.op(Op::Add, {operands[0], builder.leaf(Op::Parameter, *parameter)});
        return std::optional(rewriter.copy(instruction, operands));
    });
}

}  // namespace weft::passes
