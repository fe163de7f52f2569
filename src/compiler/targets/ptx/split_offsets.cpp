#include "compiler/targets/ptx/split_offsets.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/linear_form.h"
#include "support/hash.h"

namespace weft::ptx {
namespace {

/// In elements, of up to 8 bytes: the machine's field holds 23 bits and a sign.
constexpr int64_t kLargestDisplacement = 1 << 20;

}  // namespace

void split_offsets(ir::Kernel& kernel) {
    const passes::LinearForms forms(kernel);
    // A base never lies above its accesses, so it fits 32 bits if they do.
    std::unordered_map<std::vector<uint64_t>, int64_t, WordsHash> base_constants;
    ir::walk(kernel.body, [&](const ir::Instruction& access) {
        if (!is_access(access.op) || kernel.buffers[access.buffer()].space != ir::Space::Global) return;
        const passes::LinearForm offset = forms[access.operands[0]];
        int64_t& lowest = base_constants[offset.terms_key()];
        if (kernel.small_indices && offset.constant > -kLargestDisplacement) lowest = std::min(lowest, offset.constant);
    });

    ir::rewrite(
        kernel,
        [&](ir::Rewriter& rewriter, const ir::Instruction& access, ir::Values operands) -> std::optional<ir::Values> {
            if (!is_access(access.op)) return std::nullopt;
            ir::Builder& builder = rewriter.builder;
            const auto index = [&](int64_t value) { return builder.integer(Type::Index, value); };
            const passes::LinearForm offset = forms[access.operands[0]];
            ir::Value base = index(0);
            for (const auto [atom, scale] : offset.terms()) {
                const ir::Value term = builder.op(
                    Op::Mul, {builder.cast(Type::Index, rewriter.mapped(atom), ir::flag::kPlain), index(scale)});
                base = builder.op(Op::Add, {base, term});
            }
            int64_t constant =
                kernel.buffers[access.buffer()].space == ir::Space::Global ? base_constants[offset.terms_key()] : 0;
            if (std::abs(offset.constant) >= kLargestDisplacement) constant = offset.constant & -kLargestDisplacement;
            base = builder.op(Op::Add, {base, index(constant)});
            operands[0] = builder.op(Op::Add, {base, index(offset.constant - constant)}, ir::flag::kPlain);
            return rewriter.copy(access, operands);
        });
}

}  // namespace weft::ptx
