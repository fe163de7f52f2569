#include "compiler/lower/long_sums.h"

#include <algorithm>
#include <map>

namespace weft::lower {

SplitSum renormalise(ir::Builder& builder, SplitSum sum) {
    const ir::Value total = builder.op(Op::Add, {sum.high, sum.low});
    const ir::Value lost = builder.op(Op::Sub, {sum.low, builder.op(Op::Sub, {total, sum.high})});
    // After an infinity it is NaN, which must not reach the total.
    return {total, builder.select(builder.op(Op::IsInf, {total}), builder.real(builder.type_of(total), 0), lost)};
}

HighParts::HighParts(KernelWriter& writer, const ir::Values& totals, std::vector<bool> is_sum,
                     std::optional<Rescale> rescale)
    : writer_(writer), is_sum_(std::move(is_sum)), rescale_(rescale), slots_(totals.size()) {
    std::vector<ir::Buffer>& buffers = writer.kernel.buffers;
    std::map<Type, ir::BufferId> by_type;
    for (size_t i = 0; i < totals.size(); ++i) {
        if (!is_sum_[i] && !rescale) continue;
        const Type type = writer.builder.type_of(totals[i]);
        const auto [at, is_new] = by_type.try_emplace(type, static_cast<ir::BufferId>(buffers.size()));
        if (is_new) buffers.push_back({"high", type, ir::Space::Private, true, 16});
        slots_[i] = {at->second, buffers[at->second].size++};
    }
}

ir::Value HighParts::load(size_t i, ir::Value has_parts) const {
    const Slot slot = slots_[i].value_or(Slot{});
    ir::Builder& builder = writer_.builder;
    const auto offset = [&](int64_t value) { return builder.integer(Type::Index, value); };
    if (!writer_.lowering.machine.is_gpu) return builder.load(slot.buffer, offset(slot.offset), has_parts);
    // A driver gives registers to an array whose offsets are all constants, and then spills those of the hot loop.
    const ir::Value unknown = builder.select(has_parts, offset(0), offset(4));
    return builder.load(slot.buffer, builder.op(Op::Add, {unknown, offset(slot.offset)}), has_parts);
}

ir::Values HighParts::find_scales(const ir::Values& totals, ir::Value has_parts) const {
    ir::Builder& builder = writer_.builder;
    ir::Values scales;
    for (size_t i = 0; i < totals.size(); ++i) {
        const bool is_stored = rescale_ && !is_sum_[i];
        scales.push_back(is_stored ? builder.select(has_parts, load(i, has_parts), totals[i])
                                   : builder.integer(builder.type_of(totals[i]), 1));
    }
    return rescale_ ? (*rescale_)(scales, totals) : scales;
}

ir::Values HighParts::absorb(ir::Values totals, ir::Value has_parts) const {
    ir::Builder& builder = writer_.builder;
    const ir::Values scales = find_scales(totals, has_parts);
    // A GPU waits for each batch of loads. A CPU overlaps them by itself, and has no registers to spare.
    const size_t batch = writer_.lowering.machine.is_gpu ? 32 : 1;
    ir::Values highs(totals.size());
    for (size_t i = 0; i < totals.size(); ++i) {
        for (size_t next = i; i % batch == 0 && next < std::min(i + batch, totals.size()); ++next) {
            if (is_sum_[next]) highs[next] = load(next, has_parts);
        }
        const auto slot = slots_[i];
        if (!slot) continue;
        SplitSum sum{totals[i], totals[i]};
        if (is_sum_[i]) sum = renormalise(builder, {builder.op(Op::Mul, {highs[i], scales[i]}), totals[i]});
        builder.store(slot->buffer, builder.integer(Type::Index, slot->offset), builder.boolean(true), sum.high);
        totals[i] = sum.low;
    }
    return totals;
}

ir::Values HighParts::finish(const ir::Values& totals, ir::Value has_parts) const {
    ir::Builder& builder = writer_.builder;
    const auto with_parts = [&] {
        ir::Values values = totals;
        const ir::Values scales = find_scales(totals, builder.boolean(true));
        for (size_t i = 0; i < values.size(); ++i) {
            if (is_sum_[i])
                values[i] =
                    builder.op(Op::Add, {builder.op(Op::Mul, {load(i, builder.boolean(true)), scales[i]}), totals[i]});
        }
        return values;
    };
    return builder.if_else(has_parts, with_parts, [&] { return totals; });
}

ir::Values run_in_blocks(KernelWriter& writer, Sym steps, int64_t block_steps, const ir::Values& initial,
                         const std::vector<bool>& is_sum, RunSteps run, std::optional<HighParts::Rescale> rescale) {
    const Sym zero = writer.pipeline.number(0);
    if (writer.pipeline.strict_float || std::ranges::count(is_sum, true) == 0 ||
        proves_at_most(steps, zero + block_steps))
        return run(zero, steps, initial);
    const HighParts highs(writer, initial, is_sum, rescale);
    const Sym blocks = writer.let("blocks", max((steps - 1) / block_steps + 1, zero + 1));
    const ir::Values totals = writer.carry(zero, blocks, 1, initial, [&](Sym block, const ir::Values& carried) {
        const ir::Value has_parts = writer.all_hold({block - 2});
        const ir::Values start = writer.builder.if_else(
            writer.all_hold({block - 1}), [&] { return highs.absorb(carried, has_parts); }, [&] { return carried; });
        const Sym first = block * block_steps;
        const bool are_all_whole = steps.number().value_or(1) % block_steps == 0 && steps.number();
        return run(first,
                   are_all_whole ? zero + block_steps : writer.let("steps", min(steps - first, zero + block_steps)),
                   start);
    });
    return highs.finish(totals, writer.all_hold({blocks - 2}));
}

}  // namespace weft::lower
