#include "compiler/check/kernel/loop_steps.h"

#include <algorithm>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"

namespace weft::check {
namespace {

using ir::Value;
using ir::Values;
using ir::flag::kPlain;

Values with_counter(Value counter, const Values& carried) {
    Values values = {counter};
    values.insert(values.end(), carried.begin(), carried.end());
    return values;
}

/// Counts one step behind, so the last sum is the last value of the source's variable. `begin - step` must fit.
Values count_behind(ir::Rewriter& rewriter, const ir::Region& body, const Values& operands, bool end_is_high) {
    ir::Builder& builder = rewriter.builder;
    const Value step = operands[2];
    const Value end = end_is_high ? operands[1] : builder.op(Op::Max, {operands[1], operands[0]});
    const auto turn = [&](Value behind, const Values& carried) {
        return rewriter.inline_region(body, with_counter(builder.op(Op::Add, {behind, step}, kPlain), carried));
    };
    return builder.for_loop(builder.op(Op::Sub, {operands[0], step}, kPlain), builder.op(Op::Sub, {end, step}, kPlain),
                            step, {operands.begin() + 3, operands.end()}, turn);
}

Values count_carefully(ir::Rewriter& rewriter, const ir::Region& body, const Values& operands) {
    ir::Builder& builder = rewriter.builder;
    const auto test = [&](const Values& carried) { return builder.op(Op::Lt, {carried[0], operands[1]}); };
    const auto turn = [&](const Values& carried) {
        const Values next = rewriter.inline_region(body, carried);
        return with_counter(next_counter(builder, carried[0], operands[1], operands[2]), next);
    };
    const Values results =
        builder.while_loop(with_counter(operands[0], {operands.begin() + 3, operands.end()}), test, turn);
    return {results.begin() + 1, results.end()};
}

}  // namespace

Value next_counter(ir::Builder& builder, Value i, Value end, Value step) {
    if (builder.constant_of(step) == Scalar::of_int(Type::I32, 1)) return builder.op(Op::Add, {i, step}, kPlain);
    const Value room = builder.cast(Type::U32, builder.op(Op::Sub, {end, i}));
    return builder.select(builder.op(Op::Lt, {builder.cast(Type::U32, step), room}), builder.op(Op::Add, {i, step}),
                          end);
}

void keep_steps_in_range(ir::Kernel& kernel) {
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    const auto low = [&](Value value) { return std::max<int64_t>(facts[value].low, INT32_MIN); };
    const auto high = [&](Value value) { return std::min<int64_t>(facts[value].high, INT32_MAX); };
    const auto may_overflow = [&](const ir::Instruction& loop) {
        return loop.op == Op::For && high(loop.operands[1]) - 1 + high(loop.operands[2]) > INT32_MAX;
    };
    bool needed = false;
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) { needed = needed || may_overflow(instruction); });
    if (!needed) return;
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& loop, const Values& operands) {
        if (!may_overflow(loop)) return std::optional<Values>();
        const auto has_room_below = [&](Value bound) { return low(bound) - high(loop.operands[2]) >= INT32_MIN; };
        rewriter.builder.location = loop.location;
        return std::optional(has_room_below(loop.operands[0])
                                 ? count_behind(rewriter, loop.regions[0], operands, has_room_below(loop.operands[1]))
                                 : count_carefully(rewriter, loop.regions[0], operands));
    });
}

}  // namespace weft::check
