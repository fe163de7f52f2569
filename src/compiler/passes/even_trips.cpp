#include "compiler/passes/even_trips.h"

#include "compiler/ir/analysis.h"
#include "compiler/ir/ranges.h"
#include "compiler/ir/rewriter.h"

namespace weft::passes {

void even_out_trips(ir::Kernel& kernel) {
    if (!ir::any_instruction(kernel, [](const ir::Instruction& found) { return found.op == Op::Barrier; })) return;
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    const auto even_out = [&](ir::Rewriter& rewriter, const ir::Instruction& loop,
                              const ir::Values& operands) -> std::optional<ir::Values> {
        if (loop.op != Op::For) return std::nullopt;
        ir::Builder& builder = rewriter.builder;
        const ir::Value begin = operands[0];
        const ir::Value end = operands[1];
        const auto step = builder.constant_of(operands[2]);
        const ir::Interval starts = ir::interval_of(facts[loop.operands[0]], Type::I32);
        if (!step || starts.low == starts.high || starts.low < 0 || starts.high >= step->as_int()) return std::nullopt;
        if (const auto last = builder.constant_of(end); last && last->as_int() % step->as_int() == 0)
            return std::nullopt;
        const auto take_trip = [&](ir::Value first, const ir::Values& carried) {
            const auto body = [&] {
                ir::Values arguments = carried;
                arguments.insert(arguments.begin(), builder.op(Op::Add, {first, begin}, ir::flag::kPlain));
                return rewriter.inline_region(loop.regions[0], arguments);
            };
            const ir::Value left = builder.op(Op::Sub, {end, first}, ir::flag::kPlain);
            return builder.if_else(builder.op(Op::Lt, {begin, left}), body, [&] { return carried; });
        };
        return builder.for_loop(builder.i32(0), end, operands[2], {operands.begin() + 3, operands.end()}, take_trip);
    };
    ir::rewrite(kernel, even_out);
}

}  // namespace weft::passes
