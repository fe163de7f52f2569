#include "compiler/transform/layout_edits.h"

#include <algorithm>
#include <numeric>

#include "compiler/bounds/accesses.h"

namespace weft::transforms {

Order with_last(size_t rank, size_t axis) {
    Order order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
    return order;
}

std::set<StageId> pinned_stages(Pipeline& pipeline) {
    std::set<StageId> pinned;
    for (const graph::Parameter& parameter : pipeline.entry.parameters) {
        if (parameter.result) pinned.insert(*parameter.result);
    }
    for (const graph::Launch& launch : pipeline.entry.launches) {
        for (const graph::Binding& binding : launch.bindings) {
            if (binding.before) pinned.insert(*binding.before);
        }
    }
    for (const StageId id : pipeline.order) {
        const Stage& stage = pipeline.stage(id);
        if (is_in_place(stage)) pinned.insert(stage.source);
        if (stage.kind != StageKind::Pure && !stage.stored) pinned.insert(id);
    }
    return pinned;
}

void rewrite_reads(Pipeline& pipeline, Stage& stage, FunctionRef<Expr(Expr read)> rule) {
    index::Substitution memo;
    for (Expr* root : expressions_of(stage))
        *root = transform(pipeline, *root, memo,
                          [&](Expr expr) { return pipeline[expr].op == Op::Read ? rule(expr) : expr; });
}

int64_t block_for(int64_t columns) {
    constexpr int64_t kWidest = 64;
    constexpr int64_t kNarrowest = 16;
    constexpr int64_t kColumnsForEachSpare = 20;
    const auto padded = [&](int64_t block) { return (columns + block - 1) / block * block; };
    int64_t block = kWidest;
    while (padded(block) - padded(kNarrowest) > columns / kColumnsForEachSpare) block /= 2;
    return block;
}

}  // namespace weft::transforms
