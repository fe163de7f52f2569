#include <map>

#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

constexpr double kLeastTerms = 1 << 26;  // Fewer would not repay a dispatch.
constexpr double kLeastUses = 256;
constexpr int64_t kLeastRow = 32;

}  // namespace

void align_operands(Pipeline& pipeline, const Machine& machine) {
    if (machine.matrix_units == MatrixUnits::None) return;
    std::map<StageId, StageId> copies;
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind == StageKind::Looped) copies.clear();
        const auto product = find_large_product(pipeline, id, pipeline.stage(id));
        if (!product || product->running || !matrix_type(pipeline, product->contraction)) continue;
        const Contraction& contraction = product->contraction;
        const ProductSize size = size_of(pipeline, id, contraction);
        if (size.batch * size.rows * size.columns * size.depth < kLeastTerms) continue;

        index::Substitution moved;
        for (const auto& [operand, uses] :
             {std::pair(contraction.left[0], size.columns), std::pair(contraction.right[0], size.rows)}) {
            const Expr read = narrow_form(pipeline, operand);
            if (uses < kLeastUses || pipeline[read].op != Op::Read) continue;
            const StageId source = pipeline[read].stage();
            if (has_aligned_rows(pipeline, machine, source) ||
                pipeline.estimate(pipeline.whole(source).back().extent()) < kLeastRow)
                continue;
            if (!copies.contains(source)) copies[source] = pipeline.add_copy(source, pipeline.region(source), id);
            pipeline.always_stored.insert(copies[source]);
            moved[read] = pipeline.read(copies[source], pipeline.syms(pipeline[read].operands));
        }
        pipeline.stage(id).value = replace_in(pipeline, pipeline.stage(id).value, moved);
    }
}

}  // namespace weft::transforms
