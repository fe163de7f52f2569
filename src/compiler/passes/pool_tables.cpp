#include "compiler/passes/pool_tables.h"

#include "compiler/ir/rewriter.h"
#include "compiler/passes/remove_dead_code.h"

namespace weft::passes {
namespace {

using ir::Value;

constexpr size_t kMostEntriesInCode = 16;

int64_t words_of(Type type) { return bytes_of(type) == 8 ? 2 : 1; }

Value entry_from(ir::Builder& builder, Type type, const Value* words) {
    if (type == Type::Bool) return builder.op(Op::Ne, {words[0], builder.integer(Type::U32, 0)});
    Value bits = builder.cast(integer_type(bits_of(type), false), words[0]);
    if (words_of(type) == 2) {
        const Value high = builder.cast(Type::U64, words[1]);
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
            if (words_of(table.type) == 2) words.push_back(static_cast<uint32_t>(bits >> 32U));
        }
    });
    if (words.empty()) return words;

    const auto pool = static_cast<ir::BufferId>(kernel.buffers.size());
    kernel.buffers.push_back({.name = "tables", .type = Type::U32});
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& load, ir::Values operands) {
        const auto start = load.op == Op::Load ? starts[load.buffer()] : std::nullopt;
        if (!start) return std::optional<ir::Values>();
        const Type type = kernel.buffers[load.buffer()].type;
        ir::Builder& builder = rewriter.builder;
        const Value offset = builder.op(Op::Mul, {operands[0], builder.integer(Type::Index, words_of(type))});
        operands[0] = builder.op(Op::Add, {offset, builder.integer(Type::Index, *start)});
        const ir::Values loaded = builder.emit({Op::Load, load.flags, pool, operands},
                                               std::vector(load.results.size() * words_of(type), Type::U32));
        ir::Values entries;
        for (size_t i = 0; i < loaded.size(); i += words_of(type))
            entries.push_back(entry_from(builder, type, &loaded[i]));
        return std::optional(entries);
    });
    remove_dead_code(kernel);
    return words;
}

}  // namespace weft::passes
