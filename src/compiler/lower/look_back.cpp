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

ir::Value LookBack::atomic(Op op, Sym slot, ir::Value guard, const ir::Values& values) {
    row_.back() = slot;
    const ir::BufferId buffer = writer_.will_write(progress_);
    const ir::Value offset = writer_.offset(writer_.storage_of(progress_).offset(row_));
    ir::Values operands = {offset, guard};
    for (const ir::Value value : values) operands.push_back(value);
    return builder_.emit({.op = op, .immediate = buffer, .operands = operands}, {Type::U64})[0];
}

Sym LookBack::take_part() {
    ir::Value ticket =
        builder_.cast(Type::I32, atomic(Op::AtomicAdd, parts_, is_first_thread_, {builder_.integer(Type::U64, 1)}));
    if (writer_.kernel.group[0] > 1) ticket = join_team(writer_, Op::SubgroupMax, ticket);
    return bind_part(ticket);
}

Sym LookBack::bind_part(ir::Value number) {
    return writer_.bind("part", number, {0, writer_.pipeline.algebra.range(parts_.expr).high - 1});
}

ir::Value LookBack::word_of(State state, ir::Value total) {
    const ir::Term bits = ir::Term{&builder_, total}.bitcast(integer_type(bits_of(type_), false)).cast(Type::U64);
    return bits | uint64_t{state} << 32U;
}

ir::Value LookBack::least_word(State state) { return builder_.integer(Type::U64, int64_t{state} << 32); }

ir::Value LookBack::has_reached(ir::Value word, State state) {
    return (ir::Term{&builder_, word} >> 32).above(state - 1);
}

ir::Value LookBack::total_in(ir::Value word) {
    return ir::Term{&builder_, word}.cast(integer_type(bits_of(type_), false)).bitcast(type_);
}

void LookBack::publish(Sym part, State state, ir::Value total) {
    atomic(Op::AtomicMax, part, is_first_thread_, {word_of(state, total)});
}

ir::Value LookBack::read(Sym part) {
    const KernelWriter::Scope scope(writer_);
    const ir::Value exists = writer_.all_hold({part});
    const ir::Value word = atomic(Op::AtomicOr, part, exists, {least_word(kEmpty)});
    return builder_.select(exists, word, word_of(kRunningTotal, identity_));
}

ir::Value LookBack::await(Sym part, ir::Value least) {
    return builder_.while_loop(
        {least_word(kEmpty)}, [&](const ir::Values& word) { return builder_.op(Op::Lt, {word[0], least}); },
        [&](const ir::Values&) { return ir::Values{read(part)}; })[0];
}

ir::Value LookBack::await_briefly(Sym part) {
    constexpr int kMostReads = 2048;
    const auto goes_on = [&](const ir::Values& carried) {
        return ir::Term{&builder_, carried[1]}.below(kMostReads) &
               ~ir::Term{&builder_, has_reached(carried[0], kOwnTotal)};
    };
    return builder_.while_loop({least_word(kEmpty), builder_.i32(0)}, goes_on, [&](const ir::Values& carried) {
        return ir::Values{read(part), ir::Term{&builder_, carried[1]} + 1};
    })[0];
}

/// Each thread takes one earlier part, and they go back until one of them meets a running total.
/// Where that is depends on timing, so the operation must be exact.
ir::Value LookBack::sum_backwards(Sym part) {
    const auto threads = static_cast<int>(writer_.kernel.group[0]);
    const auto step = [&](const ir::Values& carried) {
        const KernelWriter::Scope scope(writer_);
        const Sym thread = thread_of(writer_);
        const Sym end = writer_.bind("end", carried[1], {0, INT32_MAX});
        const ir::Value word = await(end - 1 - thread, least_word(kOwnTotal));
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

/// Parts come in batches of one for each thread. The first thread takes the running total of the batch before, and the
/// others the own totals of this batch's earlier parts.
ir::Value LookBack::sum_within_batch(Sym part) {
    const int64_t threads = writer_.kernel.group[0];
    const Sym thread = thread_of(writer_);
    const ir::Value taken =
        builder_.select(writer_.all_hold({part % threads - thread}),
                        writer_.coordinate(part / threads * threads + thread - 1), builder_.i32(-1));
    const ir::Value word = await(writer_.bind("taken", taken, {-1, INT32_MAX}),
                                 builder_.select(is_first_thread_, least_word(kRunningTotal), least_word(kOwnTotal)));
    return join_team(writer_, subgroup_op_of(scan_.reduction), total_in(word));
}

ir::Value LookBack::await_total_before(Sym part, ir::Value own_total) {
    if (!is_float(type_)) {
        publish(part, kOwnTotal, own_total);
        const ir::Value before = sum_backwards(part);
        publish(part, kRunningTotal, builder_.op(scan_.op, {before, own_total}));
        return before;
    }
    const int64_t threads = writer_.kernel.group[0];
    publish(part, kOwnTotal, own_total);
    const ir::Value before = sum_within_batch(part);
    writer_.when(writer_.all_hold({part % threads - (threads - 1)}),
                 [&] { publish(part, kRunningTotal, builder_.op(scan_.op, {before, own_total})); });
    return before;
}

/// Goes back from `part` as far as a running total. Returns the first part on the way that has no total, or -1.
ir::Value LookBack::find_missing_total(Sym part) {
    const ir::Values found = builder_.while_loop(
        {writer_.coordinate(part), least_word(kOwnTotal)},
        [&](const ir::Values& carried) { return (ir::Term{&builder_, carried[1]} >> 32).equals(kOwnTotal); },
        [&](const ir::Values& carried) {
            const KernelWriter::Scope scope(writer_);
            const Sym earlier = bind_part(carried[0]) - 1;
            return ir::Values{writer_.coordinate(earlier), await_briefly(earlier)};
        });
    return builder_.select(has_reached(found[1], kRunningTotal), builder_.i32(-1), found[0]);
}

/// Returns the total in a part's word, with its remainder if it is a running total.
SplitSum LookBack::running_total(Sym part, ir::Value word) {
    if (!scan_.rounds(writer_.pipeline)) return {total_in(word), identity_};
    builder_.barrier();  // The remainder was published first.
    return {total_in(word),
            total_in(atomic(Op::AtomicOr, parts_ + 1 + part, writer_.all_hold({part}), {least_word(kEmpty)}))};
}

SplitSum LookBack::add(SplitSum sum, ir::Value total) {
    if (!scan_.rounds(writer_.pipeline)) return {builder_.op(scan_.op, {sum.high, total}), sum.low};
    return renormalise(builder_, {sum.high, builder_.op(Op::Add, {sum.low, total})});
}

/// Adds own totals to the nearest running total, one at a time from the left, which is how that one was made too.
SplitSum LookBack::sum_in_order(Sym part) {
    const ir::Values nearest = builder_.while_loop(
        {writer_.coordinate(part), least_word(kEmpty)},
        [&](const ir::Values& carried) { return builder_.op(Op::Not, {has_reached(carried[1], kRunningTotal)}); },
        [&](const ir::Values& carried) {
            const KernelWriter::Scope scope(writer_);
            const Sym earlier = bind_part(carried[0]) - 1;
            return ir::Values{writer_.coordinate(earlier), read(earlier)};
        });
    const Sym first = bind_part(ir::Term{&builder_, nearest[0]} + 1);
    const SplitSum start = running_total(first - 1, nearest[1]);
    const ir::Values sum =
        writer_.carry(first, part, 1, {start.high, start.low}, [&](Sym earlier, const ir::Values& so_far) {
            const ir::Value word = read(earlier);
            const ir::Value is_running = has_reached(word, kRunningTotal);
            const SplitSum given = running_total(earlier, word);
            const SplitSum added = add({so_far[0], so_far[1]}, total_in(word));
            return ir::Values{builder_.select(is_running, given.high, added.high),
                              builder_.select(is_running, given.low, added.low)};
        });
    return {sum[0], sum[1]};
}

ir::Value LookBack::work_out_total_before(Sym part, FunctionRef<ir::Value(Sym)> total_of) {
    // One loop serves this part and the late ones, so that the same instructions make a total whoever runs them.
    builder_.while_loop(
        {writer_.coordinate(part)},
        [&](const ir::Values& missing) { return ir::Term{&builder_, missing[0]}.above(-1); },
        [&](const ir::Values& carried) {
            const KernelWriter::Scope scope(writer_);
            const Sym missing = bind_part(carried[0]);
            const ir::Value word = word_of(kOwnTotal, total_of(missing));
            // A scan in place overwrites a part's terms, but only once its word has a total. So a total that was made
            // of overwritten terms comes second, and is dropped.
            builder_.barrier();
            atomic(Op::AtomicCompareExchange, missing, is_first_thread_, {least_word(kEmpty), word});
            builder_.barrier();
            return ir::Values{find_missing_total(missing)};
        });
    const SplitSum before = sum_in_order(part);
    const SplitSum after = add(before, total_in(read(part)));
    if (scan_.rounds(writer_.pipeline)) {
        publish(parts_ + 1 + part, kOwnTotal, after.low);
        builder_.barrier();
    }
    publish(part, kRunningTotal, after.high);
    return before.high;
}

}  // namespace weft::lower
