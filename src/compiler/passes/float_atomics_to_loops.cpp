#include "compiler/passes/float_atomics_to_loops.h"

#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::passes {
namespace {

using ir::Builder;
using ir::Instruction;
using ir::Term;
using ir::Value;
using ir::Values;

/// Returns the old bits. A failed guard makes every atomic return 0, which ends the loop at its first turn.
Value update_in_loop(Builder& builder, const Instruction& atomic, const Values& operands) {
    const Op combine = atomic.op == Op::AtomicAdd ? Op::Add : atomic.op == Op::AtomicMin ? Op::Min : Op::Max;
    const auto access = [&](Op op, Values values) {
        values.insert(values.begin(), {operands[0], operands[1]});
        return Term{&builder,
                    builder.emit({.op = op, .immediate = atomic.immediate, .operands = values}, {Type::U32})[0]};
    };
    const auto updated = [&](Term bits) {
        return bits.bitcast(Type::F32).op(combine, bits.with(operands[2])).bitcast(Type::U32);
    };
    // A plain load might be served from a stale cache, and an update that changes nothing is not tried at all.
    const Term first = access(Op::AtomicOr, {builder.integer(Type::U32, 0)});
    return builder.while_loop(
        {first, updated(first)}, [&](const Values& carried) { return builder.op(Op::Ne, carried); },
        [&](const Values& carried) {
            const Term seen = access(Op::AtomicCompareExchange, carried);
            return Values{seen, seen.equals(seen.with(carried[0])).select(seen, updated(seen))};
        })[0];
}

Values access_as_bits(Builder& builder, const Instruction& access, Values operands) {
    Values results;
    if (access.op == Op::AtomicAdd || access.op == Op::AtomicMin || access.op == Op::AtomicMax) {
        results = {update_in_loop(builder, access, operands)};
    } else {
        for (size_t i = 2; i < operands.size(); ++i) operands[i] = builder.bitcast(Type::U32, operands[i]);
        results = builder.emit({access.op, access.flags, access.immediate, operands},
                               std::vector(access.results.size(), Type::U32));
    }
    for (Value& result : results) result = builder.bitcast(Type::F32, result);
    return results;
}

}  // namespace

void float_atomics_to_loops(ir::Kernel& kernel, bool native_add) {
    std::vector<bool> as_bits(kernel.buffers.size());
    ir::walk(kernel.body, [&](const Instruction& instruction) {
        const bool is_native = native_add && (instruction.op == Op::AtomicAdd || instruction.op == Op::AtomicExchange);
        if (!is_atomic(instruction.op) || is_native) return;
        ir::Buffer& buffer = kernel.buffers[instruction.buffer()];
        if (buffer.type != Type::F32) return;
        buffer.type = Type::U32;
        as_bits[instruction.buffer()] = true;
    });
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        if (!is_access(instruction.op) || !as_bits[instruction.buffer()]) return std::optional<Values>();
        return std::optional(access_as_bits(rewriter.builder, instruction, operands));
    });
}

}  // namespace weft::passes
