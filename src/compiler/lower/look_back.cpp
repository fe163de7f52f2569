#include "compiler/lower/look_back.h"

#include "compiler/ir/term.h"
#include "compiler/lower/teams.h"

namespace weft::lower {

LookBack::LookBack(KernelWriter& writer, const Scan& scan, StageId progress, Point row, Sym parts)
    : writer_(writer),
      builder_(writer.builder),
      scan_(scan),
      progress_(progress),
      row_(std::move(row)),
      parts_(parts),
      type_(writer.pipeline[scan.term].type),
      identity_(builder_.constant(graph::identity_of(scan.reduction, type_))),
      is_first_thread_(writer.all_hold({-thread_of(writer)})) {}

ir::Value LookBack::atomic(Op op, Sym slot, ir::Value guard, ir::Value value) {
    row_.back() = slot;
    const ir::BufferId buffer = writer_.will_write(progress_);
    const ir::Value offset = writer_.offset(writer_.storage_of(progress_).offset(row_));
    return builder_.emit({.op = op, .immediate = buffer, .operands = {offset, guard, value}}, {Type::U64})[0];
}

Sym LookBack::take_part() {
    ir::Value ticket =
        builder_.cast(Type::I32, atomic(Op::AtomicAdd, parts_, is_first_thread_, builder_.integer(Type::U64, 1)));
    if (writer_.kernel.group[0] > 1) ticket = join_team(writer_, Op::SubgroupMax, ticket);
    return writer_.bind("part", ticket, {0, writer_.pipeline.algebra.range(parts_.expr).high - 1});
}

ir::Value LookBack::word_of(State state, ir::Value total) {
    const ir::Term bits = ir::Term{&builder_, total}.bitcast(integer_type(bits_of(type_), false)).cast(Type::U64);
    return bits | uint64_t{state} << 32U;
}

ir::Value LookBack::has_reached(ir::Value word, State state) {
    return (ir::Term{&builder_, word} >> 32).above(state - 1);
}

ir::Value LookBack::total_in(ir::Value word) {
    return ir::Term{&builder_, word}.cast(integer_type(bits_of(type_), false)).bitcast(type_);
}

void LookBack::publish(Sym part, State state, ir::Value total) {
    atomic(Op::AtomicMax, part, is_first_thread_, word_of(state, total));
}

ir::Value LookBack::await(Sym part, State state) {
    const ir::Value start =
        builder_.select(writer_.all_hold({part}), word_of(kEmpty, identity_), word_of(kRunningTotal, identity_));
    return builder_.while_loop(
        {start}, [&](const ir::Values& word) { return builder_.op(Op::Not, {has_reached(word[0], state)}); },
        [&](const ir::Values&) {
            const KernelWriter::Scope scope(writer_);
            return ir::Values{atomic(Op::AtomicOr, part, builder_.boolean(true), builder_.integer(Type::U64, 0))};
        })[0];
}

/// Each thread takes one earlier part, and they go back until one of them meets a running total.
ir::Value LookBack::sum_backwards(Sym part) {
    const auto threads = static_cast<int>(writer_.kernel.group[0]);
    const auto step = [&](const ir::Values& carried) {
        const KernelWriter::Scope scope(writer_);
        const Sym thread = thread_of(writer_);
        const Sym end = writer_.bind("end", carried[1], {0, INT32_MAX});
        const ir::Value word = await(end - 1 - thread, kOwnTotal);
        const ir::Term own{&builder_, writer_.coordinate(thread)};
        const ir::Term nearest = own.with(join_team(
            writer_, Op::SubgroupMin, builder_.select(has_reached(word, kRunningTotal), own, own.like(threads))));
        const ir::Value sum = join_team(writer_, subgroup_op_of(scan_.reduction),
                                        builder_.select(own.above(nearest), identity_, total_in(word)));
        return ir::Values{builder_.op(scan_.op, {sum, carried[0]}),
                          builder_.select(nearest.below(threads), own.like(0), writer_.coordinate(end - threads))};
    };
    return builder_.while_loop(
        {identity_, writer_.coordinate(part)},
        [&](const ir::Values& carried) { return ir::Term{&builder_, carried[1]}.above(0); }, step)[0];
}

ir::Value LookBack::total_before(Sym part, ir::Value own_total) {
    // A CPU's few threads can simply wait their turn.
    const bool is_gpu = writer_.lowering.machine.is_gpu;
    if (is_gpu) publish(part, kOwnTotal, own_total);
    const ir::Value before = is_gpu ? sum_backwards(part) : total_in(await(part - 1, kRunningTotal));
    publish(part, kRunningTotal, builder_.op(scan_.op, {before, own_total}));
    return before;
}

}  // namespace weft::lower
