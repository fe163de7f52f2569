#include "compiler/passes/pool_tables.h"

#include "compiler/ir/rewriter.h"
#include "compiler/passes/remove_dead_code.h"

namespace weft::passes {
namespace {

using ir::Value;

constexpr size_t kMostEntriesInCode = 16;

bool takes_two_words(Type type) { return bytes_of(type) == 8; }

/// Entry `offset` of the table of `type` that starts at word `start` of the pool.
Value load_entry(ir::Builder& builder, ir::BufferId pool, int64_t start, Type type, Value offset, Value guard) {
    if (takes_two_words(type)) offset = builder.op(Op::Mul, {offset, builder.integer(Type::Index, 2)});
    const auto word = [&](int64_t first) {
        return builder.load(pool, builder.op(Op::Add, {offset, builder.integer(Type::Index, first)}), guard);
    };
    if (type == Type::Bool) return builder.op(Op::Ne, {word(start), builder.integer(Type::U32, 0)});
    Value bits = builder.cast(integer_type(8 * bytes_of(type), false), word(start));
    if (takes_two_words(type)) {
        const Value high = builder.cast(Type::U64, word(start + 1));
        bits = builder.op(Op::Or, {bits, builder.op(Op::Shl, {high, builder.integer(Type::U64, 32)})});
    }
    return builder.bitcast(type, bits);
}

}  // namespace

std::vector<uint32_t> pool_tables(ir::Kernel& kernel) {
    std::vector<uint32_t> words;
    std::vector<std::optional<int64_t>> starts(kernel.buffers.size());
    ir::walk(kernel.body, [&](const ir::Instruction& load) {
        if (load.op != Op::Load || starts[load.buffer()]) return;
        const ir::Buffer& table = kernel.buffers[load.buffer()];
        if (table.data.size() <= kMostEntriesInCode) return;
        starts[load.buffer()] = std::ssize(words);
        for (const uint64_t bits : table.data) {
            words.push_back(static_cast<uint32_t>(bits));
            if (takes_two_words(table.type)) words.push_back(static_cast<uint32_t>(bits >> 32U));
        }
    });
    if (words.empty()) return words;

    const auto pool = static_cast<ir::BufferId>(kernel.buffers.size());
    kernel.buffers.push_back({.name = "tables", .type = Type::U32});
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& load, ir::Values operands) {
        const auto start = load.op == Op::Load ? starts[load.buffer()] : std::nullopt;
        if (!start) return std::optional<ir::Values>();
        const Type type = kernel.buffers[load.buffer()].type;
        return std::optional(ir::Values{load_entry(rewriter.builder, pool, *start, type, operands[0], operands[1])});
    });
    remove_dead_code(kernel);
    return words;
}

}  // namespace weft::passes
