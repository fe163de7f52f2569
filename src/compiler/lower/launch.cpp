#include "compiler/lower/groups.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/passes/tabulate_by_thread.h"

namespace weft::lower {

void lower_launch(Lowering& lowering, const graph::Launch& launch) {
    Pipeline& pipeline = lowering.pipeline;
    const ir::Kernel& code = launch.kernel;
    if (launch.grid[0] == pipeline.number(0).expr) return;
    KernelWriter writer(lowering, code.label);
    writer.kernel.group = code.group;

    std::vector<std::optional<ir::BufferId>> buffers(code.buffers.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
        const auto& [before, after, elements] = launch.bindings[i];
        if (before) buffers[i] = after ? writer.will_write(*before) : writer.buffer_of(*before);
        if (elements)
            buffers[i] = writer.add_shared(code.buffers[i].name, code.buffers[i].type, pipeline.sym(*elements));
    }
    ir::Values arguments;
    for (const Expr argument : launch.arguments) arguments.push_back(writer.value(argument));
    writer.inline_code(code, {}, buffers, [&](const ir::Instruction& instruction) {
        if (instruction.op == Op::Parameter) return arguments[instruction.immediate];
        // The kernel's regions do not pass through the writer's scopes.
        const KernelWriter::Scope scope(writer);
        const ir::Place place = ir::Place::of(instruction.immediate);
        return writer.offset(writer.storage_of(launch.bindings[place.buffer].before.value_or(0)).strides[place.axis]);
    });
    // The CPU's back end does this later, once it has unrolled loops.
    if (lowering.machine.is_gpu) passes::tabulate_by_thread(writer.kernel);
    writer.finish({pipeline.sym(launch.grid[0]), pipeline.sym(launch.grid[1]), pipeline.sym(launch.grid[2])});
}

}  // namespace weft::lower
