#include "compiler/targets/wgsl/pools.h"

#include <algorithm>

#include "bundle/wgsl_launch.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/remove_dead_code.h"

namespace weft::wgsl {
namespace {

using ir::Value;
using ir::Values;

/// An atomic that orders its operands needs their sign, which the pool's words lack.
Values signed_extreme(ir::Builder& builder, const ir::Instruction& atomic, const Values& operands, ir::BufferId pool) {
    const auto access = [&](Op op, Values values) {
        values.insert(values.begin(), {operands[0], operands[1]});
        return builder.emit({.op = op, .immediate = pool, .operands = values}, {Type::U32})[0];
    };
    const auto updated = [&](Value bits) {
        const Op op = atomic.op == Op::AtomicMin ? Op::Min : Op::Max;
        return builder.bitcast(Type::U32, builder.op(op, {builder.bitcast(Type::I32, bits), operands[2]}));
    };
    const Value first = access(Op::AtomicOr, {builder.integer(Type::U32, 0)});
    const Values last = builder.while_loop(
        {first, updated(first)}, [&](const Values& carried) { return builder.op(Op::Ne, carried); },
        [&](const Values& carried) {
            const Value seen = access(Op::AtomicCompareExchange, carried);
            return Values{seen, builder.select(builder.op(Op::Eq, {seen, carried[0]}), seen, updated(seen))};
        });
    return {last[0]};
}

/// Sends each access of a buffer for which `start` gives an offset to a new buffer of words.
void redirect(ir::Kernel& kernel, FunctionRef<std::optional<Value>(ir::Builder&, ir::BufferId)> start) {
    const auto pool = static_cast<ir::BufferId>(kernel.buffers.size());
    kernel.buffers.push_back({.name = "pool", .type = Type::U32, .written = true});
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& access, Values operands) {
        ir::Builder& builder = rewriter.builder;
        const auto offset = is_access(access.op) ? start(builder, access.buffer()) : std::nullopt;
        if (!offset) return std::optional<Values>();
        const Type type = kernel.buffers[access.buffer()].type;
        operands[0] = builder.op(Op::Add, {operands[0], *offset});
        Values results;
        if (type == Type::I32 && (access.op == Op::AtomicMin || access.op == Op::AtomicMax)) {
            results = signed_extreme(builder, access, operands, pool);
        } else {
            for (size_t i = 2; i < operands.size(); ++i) operands[i] = builder.bitcast(Type::U32, operands[i]);
            results =
                builder.emit({access.op, access.flags, pool, operands}, std::vector(access.results.size(), Type::U32));
        }
        for (Value& result : results) result = builder.bitcast(type, result);
        return std::optional(results);
    });
    passes::remove_dead_code(kernel);
}

}  // namespace

Bindings number_bindings(const ir::Kernel& kernel) {
    Bindings bindings;
    for (const ir::Buffer& buffer : kernel.buffers) {
        bindings.of_buffer.push_back(buffer.space == ir::Space::Global ? std::optional(bindings.launch++)
                                                                       : std::nullopt);
    }
    return bindings;
}

void pool_buffers(ir::Kernel& kernel, Bindings& bindings, uint32_t first) {
    std::vector<std::optional<size_t>> starts(kernel.buffers.size());
    for (size_t id = 0; id < starts.size(); ++id) {
        std::optional<uint32_t>& binding = bindings.of_buffer[id];
        if (!binding || *binding < first || *binding >= bindings.launch) continue;
        binding.reset();
        starts[id] = kernel.parameters.size();
        kernel.parameters.push_back({.name = kernel.buffers[id].name + " start",
                                     .type = Type::Index,
                                     .low = 0,
                                     .multiple_of = bundle::kWgslPieceBytes / sizeof(uint32_t)});
    }
    redirect(kernel, [&](ir::Builder& builder, ir::BufferId id) {
        return starts[id] ? std::optional(builder.leaf(Op::Parameter, *starts[id])) : std::nullopt;
    });
    bindings.of_buffer.emplace_back(bindings.launch + 2);
}

}  // namespace weft::wgsl
