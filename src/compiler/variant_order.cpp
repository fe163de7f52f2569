#include "compiler/variant_order.h"

#include "compiler/analysis/product.h"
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

Scheduled prepare(const graph::Entry& entry, const CompileOptions& options, const Order& order,
                  std::string_view last_pass) {
    Scheduled made{normalise(entry, order.profile), machine_for(order.target, order.aligned_rows)};
    Pipeline& pipeline = *made.pipeline;
    assume_sizes(pipeline, order.typical);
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
