#include "compiler/lower/teams.h"

namespace weft::lower {

Sym thread_of(KernelWriter& writer) {
    return writer.bind("thread", writer.builder.leaf(Op::LocalId, 0), {0, int64_t{writer.kernel.group[0]} - 1});
}

ir::Value join_team(KernelWriter& writer, Op subgroup_op, ir::Value part) {
    constexpr int kFanIn = 16;
    ir::Builder& builder = writer.builder;
    const Machine& machine = writer.lowering.machine;
    const Type type = builder.type_of(part);
    const auto threads = static_cast<int>(writer.kernel.group[0]);
    if (!machine.is_gpu || machine.subgroup_lanes > 1)
        part = builder.emit({.op = subgroup_op, .operands = {part}}, {type})[0];
    if (threads <= machine.subgroup_lanes) return part;

    const Op op = subgroup_op == Op::SubgroupSum ? Op::Add : subgroup_op == Op::SubgroupMin ? Op::Min : Op::Max;
    const Sym thread = thread_of(writer);
    int count = threads / machine.subgroup_lanes;
    const ir::BufferId parts = writer.add_shared("parts", type, writer.pipeline.number(count));
    const ir::Value always = builder.boolean(true);
    const auto gather = [&](Sym first, int step) {
        ir::Value total = builder.load(parts, writer.offset(first), always);
        for (int at = step; at < count; at += step)
            total = builder.op(op, {total, builder.load(parts, writer.offset(first + at), always)});
        return total;
    };
    builder.barrier();
    builder.store(parts, writer.offset(thread / machine.subgroup_lanes),
                  writer.all_hold({-(thread % machine.subgroup_lanes)}), part);
    builder.barrier();
    for (; count > kFanIn; count /= kFanIn) {
        const int left = count / kFanIn;
        writer.when(writer.all_hold({-thread + (left - 1)}),
                    [&] { builder.store(parts, writer.offset(thread), always, gather(thread, left)); });
        builder.barrier();
    }
    return gather(writer.pipeline.number(0), 1);
}

}  // namespace weft::lower
