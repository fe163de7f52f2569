#include "compiler/variant_order.h"

#include <numeric>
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

/// Adds what conditions such as `W % 8 == 0` say of the dimensions that are still open.
void add_required_multiples(Pipeline& pipeline, Multiples& multiples) {
    graph::Exprs& exprs = pipeline.entry.exprs;
    const auto bare = [&](Expr expr) { return exprs[expr].op == Op::Cast ? exprs[expr].operands[0] : expr; };
    for (const graph::Requirement& requirement : pipeline.entry.requirements) {
        const graph::Node test = exprs[requirement.condition];
        for (size_t side = 0; test.op == Op::Eq && side < 2; ++side) {
            const graph::Node rest = exprs[bare(test.operands[side])];
            const auto zero = exprs.constant_of(test.operands[1 - side]);
            if (rest.op != Op::Rem || !zero || zero->bits != 0) continue;
            const Expr size = bare(rest.operands[0]);
            const auto divisor = exprs.constant_of(rest.operands[1]);
            const index::Interval range = pipeline.algebra.range(size);
            if (exprs[size].op != Op::Dimension || range.low == range.high || !divisor || divisor->as_int() < 2 ||
                divisor->as_int() > 128)
                continue;
            int64_t& known = multiples[pipeline.entry.dimensions[exprs[size].immediate].name];
            known = std::lcm(std::max<int64_t>(known, 1), divisor->as_int());
        }
    }
}

/// Starts again, if some dimensions are known to be multiples.
void assume_multiples(Scheduled& made, const graph::Entry& entry, const Order& order) {
    Multiples multiples = order.has_fallback ? multiples_of_aligned_rows(*made.pipeline, made.machine) : Multiples();
    add_required_multiples(*made.pipeline, multiples);
    if (multiples.empty()) return;
    ShapeProfile guessed = order.typical;
    for (const graph::Dimension& dimension : entry.dimensions) {
        Pipeline& plain = *made.pipeline;
        const int64_t size = plain.estimate(plain.sym(find_size(plain.entry, dimension.name).value_or(0)));
        guessed.push_back({dimension.name, size, size});
    }
    made.pipeline = normalise(entry, order.profile, multiples);
    made.multiples = std::move(multiples);
    assume_sizes(made, guessed);
}

}  // namespace

Scheduled prepare(const graph::Entry& entry, const CompileOptions& options, const Order& order,
                  std::string_view last_pass) {
    Scheduled made{normalise(entry, order.profile), machine_for(order.target, order.aligned_rows)};
    assume_sizes(made, order.typical);
    if (!order.is_region) assume_multiples(made, entry, order);
    Pipeline& pipeline = *made.pipeline;
    for (const SizeProduct& product : order.products) product.require(pipeline);
    pipeline.strict_float = options.strict_float;
    if (order.is_region) region::cut(pipeline, entry);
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

void assume_sizes(Scheduled& made, const ShapeProfile& call) {
    Pipeline& pipeline = *made.pipeline;
    graph::Exprs& exprs = pipeline.entry.exprs;
    std::erase_if(pipeline.guesses, [&](const auto& guess) { return !exprs[guess.first].operands.empty(); });
    for (const ShapeLimit& limit : call) {
        // Less than its multiple would round down to nothing, and make all work look free.
        const auto multiple = made.multiples.find(limit.name);
        const int64_t value = multiple == made.multiples.end() ? limit.low : std::max(limit.low, multiple->second);
        if (const auto size = find_size(pipeline.entry, limit.name))
            pipeline.guesses[*size] = exprs.integer(exprs.type_of(*size), value);
    }
}

}  // namespace weft
