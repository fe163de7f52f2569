#include "compiler/variant_order.h"

#include "compiler/analysis/product.h"
#include "compiler/analysis/row_alignment.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/bounds/views.h"
#include "compiler/region/region_entry.h"
#include "compiler/schedule/product_shapes.h"
#include "compiler/schedule/scheduler.h"
#include "compiler/schedule/text.h"
#include "compiler/schedule_permissions.h"
#include "compiler/transform/transforms.h"

namespace weft {
namespace {

void assume_whole_vectors(Scheduled& made, const graph::Entry& entry, const Order& order) {
    const Multiples multiples = multiples_of_aligned_rows(*made.pipeline, made.machine);
    if (multiples.empty()) return;
    ShapeProfile guessed = order.typical;
    for (const graph::Dimension& dimension : entry.dimensions) {
        Pipeline& plain = *made.pipeline;
        const int64_t size = plain.estimate(plain.sym(find_size(plain.entry, dimension.name).value_or(0)));
        guessed.push_back({dimension.name, size, size});
    }
    made.pipeline = normalise(entry, order.profile, multiples);
    assume_sizes(*made.pipeline, guessed);
}

}  // namespace

Scheduled prepare(const graph::Entry& entry, const CompileOptions& options, const Order& order,
                  std::string_view last_pass) {
    Scheduled made{normalise(entry, order.profile), machine_for(order.target, order.aligned_rows)};
    assume_sizes(*made.pipeline, order.typical);
    if (order.has_fallback && !order.is_region) assume_whole_vectors(made, entry, order);
    Pipeline& pipeline = *made.pipeline;
    for (const SizeProduct& product : order.products) product.require(pipeline);
    pipeline.strict_float = options.strict_float;
    if (order.is_region) region::cut(pipeline);
    infer_regions(pipeline);  // The run-time checks that it returns are already among the entry's.
    for (const InputView& view : options.views) read_through_view(pipeline, view);
    if (last_pass == kNormalised) return made;
    const transforms::Permissions permissions = permissions_of(pipeline, entry, order.block);
    const auto fits_one_pass = [&](StageId id, const Product& product) {
        return can_run_in_one_pass(pipeline, made.machine, id, product);
    };
    transforms::run_passes(pipeline, {made.machine, permissions, fits_one_pass}, last_pass);
    return made;
}

Scheduled schedule(const graph::Entry& entry, const CompileOptions& options, const Order& order) {
    Scheduled made = prepare(entry, options, order);
    Pipeline& pipeline = *made.pipeline;
    made.schedule = order.block == nullptr ? choose_schedule(pipeline, made.machine)
                                           : follow_schedule(pipeline, made.machine, order.target,
                                                             StageNames(pipeline, entry), *order.block);
    return made;
}

void assume_sizes(Pipeline& pipeline, const ShapeProfile& call) {
    graph::Exprs& exprs = pipeline.entry.exprs;
    std::erase_if(pipeline.guesses, [&](const auto& guess) { return !exprs[guess.first].operands.empty(); });
    for (const ShapeLimit& limit : call) {
        if (const auto size = find_size(pipeline.entry, limit.name))
            pipeline.guesses[*size] = exprs.integer(exprs.type_of(*size), limit.low);
    }
}

}  // namespace weft
