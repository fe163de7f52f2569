// A long reduction with too few results to fill the machine is cut into parts, and a second one joins those.
#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/analysis/thirds.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/reordering.h"

namespace weft::transforms {
namespace {

using graph::Range;
using graph::Reduction;

/// The largest tiles spend least on staging their operands, and on a GPU thin ones need twice the groups to keep memory
/// busy. The parts stay long beside a tile's side, or their totals would cost more than their operands.
double parts_for_large_tiles(const Machine& machine, const ProductSize& size) {
    const double side = machine.is_gpu ? 128 : 256;
    const double rows = std::min(size.rows, side);
    const double columns = std::min(size.columns, side);
    const double tiles = size.batch * std::ceil(size.rows / rows) * std::ceil(size.columns / columns);
    const double wanted = machine.busy_tiles * std::min(side * side / (rows * columns), machine.is_gpu ? 2.0 : 1.0);
    return std::min(wanted / tiles, size.depth / (8 * std::min(rows, columns)));
}

/// As `part_length`, for a product with too few tiles to fill the machine.
int64_t product_part_length(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product) {
    constexpr double kSmallTile = 64;
    constexpr double kLeastTerms = 256;
    const ProductSize size = size_of(pipeline, id, product.contraction);
    const double tiles = size.batch * std::ceil(size.rows / kSmallTile) * std::ceil(size.columns / kSmallTile);
    const bool has_units = machine.matrix_units != MatrixUnits::None && matrix_type(pipeline, product.contraction);
    // Matrix units with a single block of rows wait for memory, which takes twice the groups to keep busy. An operand
    // that may be computed on the way, as packed weights are, takes more still.
    const auto is_computed = [&](const Access& access) {
        return pipeline.stage(pipeline[access.read].stage()).kind == StageKind::Pure;
    };
    const bool unpacks = std::ranges::any_of(accesses_in(pipeline, product.contraction.right), is_computed);
    const double groups = machine.busy_tiles * (!has_units || size.rows > 16 ? 1 : unpacks ? 6 : 2);
    const bool is_staged = !has_units && (machine.is_gpu || !reads_weights_in_place(pipeline, product.contraction));
    const double wanted = std::max(groups / tiles, is_staged ? parts_for_large_tiles(machine, size) : 0);
    const double parts = std::min(wanted, size.depth / kLeastTerms);
    if (product.running || parts < (machine.is_gpu ? 3 : 5)) return 0;
    const double steps = estimate_trips(pipeline, id, {pipeline[product.contraction.reduce].ranges()[0]});
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(steps / parts, 1.0))));
}

/// Returns a bound that the plan can work out on the end of a range that is the same for every element. Data may give
/// the end itself, as of the filled part of a cache.
std::optional<Sym> farthest_end(Pipeline& pipeline, const Range& range) {
    if (!pipeline.algebra.is_fixed(range.begin) || !pipeline.algebra.variables_of(range.end).empty())
        return std::nullopt;
    if (pipeline.algebra.is_fixed(range.end)) return pipeline.sym(range.end);
    const auto bound = index::Spans(pipeline.algebra).of(range.end).high;
    return bound && pipeline.estimate(*bound) < (1 << 24) ? bound : std::nullopt;
}

/// Each part has one value of each range before `range`, and `length` values of that.
struct Cut {
    size_t range = 0;
    int64_t length = 0;
};

/// Returns the quickest cut of a product in thirds, whose length is 0 if the whole is quicker.
Cut cut_for_thirds(Pipeline& pipeline, const Machine& machine, StageId id, const Contraction& contraction) {
    constexpr double kDispatchMicroseconds = 2;
    constexpr double kTotalsPerMicrosecond = 4e5;  // Stored, and read again.
    const ProductSize size = size_of(pipeline, id, contraction);
    const std::vector<Range>& ranges = contraction.ranges;
    const auto unit_of = [&](size_t range) { return range + 1 == ranges.size() ? kThirdsDepth : 1; };
    const auto steps_in = [&](size_t range) {
        return std::ceil(estimate_trips(pipeline, id, {ranges[range]}) / unit_of(range));
    };
    const auto time_of = [&](double parts, double steps) {
        double least = INFINITY;
        for (const ThirdsTile& tile : kThirdsTiles) {
            const double tiles = size.batch * std::ceil(size.rows / tile.rows) * std::ceil(size.columns / tile.columns);
            least = std::min(least, tile.microseconds(machine, parts * tiles, steps));
        }
        return least + (parts > 1 ? kDispatchMicroseconds +
                                        parts * size.batch * size.rows * size.columns / kTotalsPerMicrosecond
                                  : 0);
    };
    double steps = 1;
    for (size_t range = 0; range < ranges.size(); ++range) steps *= steps_in(range);
    Cut best;
    double least = 0.9 * time_of(1, steps);
    double outer_parts = 1;
    for (size_t range = 0; range < ranges.size() && is_fixed(pipeline, ranges[range]); ++range) {
        const double own = steps_in(range);
        steps /= own;
        for (int64_t parts = 2; static_cast<double>(parts) <= std::min(own, 2 * machine.busy_tiles / outer_parts);
             ++parts) {
            const double length = std::ceil(own / static_cast<double>(parts));
            const double time = time_of(outer_parts * std::ceil(own / length), length * steps);
            if (time >= least) continue;
            least = time;
            best = {range, static_cast<int64_t>(length) * unit_of(range)};
        }
        if (!(pipeline.sym(ranges[range].end) - pipeline.sym(ranges[range].begin)).number()) break;
        outer_parts *= own;
    }
    return best;
}

/// How many steps of the outermost range one part should take; or 0 to leave the reduction whole.
int64_t part_length(Pipeline& pipeline, const Machine& machine, StageId id, Expr reduce) {
    if (const auto product = find_large_product(pipeline, id, pipeline.stage(id)))
        return reduce == product->contraction.reduce ? product_part_length(pipeline, machine, id, *product) : 0;
    // Each block of weights is one stream already.
    if (!machine.is_gpu && weight_block(pipeline, {reduce}) != 0) return 0;
    const std::vector<Range> ranges = pipeline[reduce].ranges();
    const double points = estimate_free_points(pipeline, id);
    const double trips = estimate_trips(pipeline, id, ranges);
    const double inner_trips = trips / estimate_trips(pipeline, id, {ranges[0]});
    const bool is_teamed = reads_along_reduction(pipeline, machine, id, reduce);

    // A team shares one result; otherwise each thread, or each lane of a few vectors, has its own.
    // On a GPU, a short innermost range leaves a team of one warp, which may take several results.
    const bool is_warp =
        is_teamed && machine.is_gpu && ranges.size() > 1 && estimate_trips(pipeline, id, {ranges.back()}) < 256;
    const double results_per_tile = is_warp ? 64 : is_teamed ? 1 : machine.is_gpu ? 4 * machine.threads : 256;
    const double wanted_parts = 4 * machine.busy_tiles / std::max(points / results_per_tile, 1.0);
    const double least_terms = is_warp ? 2048 : is_teamed ? 16384 : machine.is_gpu ? 64 : 256;
    // Vectors that go down wide rows make a stream of each, and a CPU can follow only so many.
    const bool is_wide = !is_teamed && !machine.is_gpu && points >= 128 && ranges.size() == 1 && trips >= 4096;
    const double terms = is_wide ? 32 : std::max(least_terms, trips / wanted_parts);
    // A length that only the run knows may be far above its guess.
    const Sym length = pipeline.sym(ranges[0].end) - pipeline.sym(ranges[0].begin);
    const bool is_open = points < machine.busy_tiles && !length.number() &&
                         static_cast<double>(pipeline.algebra.range(length.expr).high) * inner_trips > terms;
    if (!is_open && (wanted_parts < 8 || trips < 4 * terms)) return 0;
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::clamp(terms / inner_trips, 1.0, 65536.0))));
}

/// The winners are read a second time, which could cost a computed stage its place in the tiles. Nor is that worth
/// risking for results that may be far more than their guess.
bool suits_parted_search(Pipeline& pipeline, const Machine& machine, StageId id, Expr reduce) {
    if (pipeline[reduce].reduction() < Reduction::ArgMin) return false;
    if (estimate_free_points(pipeline, id) < machine.busy_tiles) return true;
    const auto is_stored = [&](const Access& access) {
        return is_given(pipeline.stage(pipeline[access.read].stage()));
    };
    const auto is_known = [](const Bounds& bounds) { return bounds.extent().number().has_value(); };
    return std::ranges::all_of(pipeline.region(id).box, is_known) &&
           std::ranges::all_of(accesses_in(pipeline, {reduce}), is_stored);
}

Expr split(Pipeline& pipeline, StageId id, Expr reduce, Cut cut) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage original = pipeline.stage(id);
    const graph::Node& node = pipeline[reduce];
    const int64_t length = cut.length;
    std::vector<Range> ranges = node.ranges();
    const std::vector<Range> outer(ranges.begin(), ranges.begin() + static_cast<ptrdiff_t>(cut.range));
    ranges.erase(ranges.begin(), ranges.begin() + std::ssize(outer));
    const Sym begin = pipeline.sym(ranges[0].begin);
    const Sym end = max(farthest_end(pipeline, ranges[0]).value_or(begin), begin);  // Or a length could overflow.
    const Sym filled = (end - begin - 1) / length + 1;
    Sym count = max(filled, pipeline.number(1));
    Sym part_length = pipeline.number(length);
    // A range that is known only to be long gets a fixed number of parts, so that adding those up stays short work.
    constexpr int64_t kLeastLong = 1024;
    const bool stretches =
        !count.number() && algebra.range((end - begin).expr).low >= kLeastLong && node.reduction() < Reduction::ArgMin;
    if (stretches) {
        const int64_t grain = std::min<int64_t>(length, 64);
        const int64_t parts = pipeline.estimate(count);
        count = pipeline.number(parts);
        part_length = ((end - begin - 1) / (parts * grain) + 1) * grain;
    }

    Region region = pipeline.region(id);
    const ExprList variables = pipeline.variables_over(region.box, original.variables);
    const auto length_of = [&](const Range& range) { return pipeline.sym(range.end) - pipeline.sym(range.begin); };
    for (const Range& range : outer) count = count * length_of(range);
    const Bounds parts = {pipeline.number(0), count - 1};
    const Sym part = algebra.variable("part", {0, algebra.range(parts.high.expr).high});
    index::Substitution renamed;
    Sym piece = part;
    for (const Range& range : outer) {
        renamed[range.variable] = (pipeline.sym(range.begin) + piece % length_of(range)).expr;
        piece = piece / length_of(range);
    }
    const Sym first = stretches ? min(begin + piece * part_length, end) : begin + piece * length;
    const Sym next = first + min(end - first, part_length);
    const Sym last = is_fixed(pipeline, ranges[0]) ? next : min(next, pipeline.sym(ranges[0].end));
    ranges[0] = {ranges[0].variable, first.expr, last.expr};
    for (size_t axis = 0; axis < variables.size(); ++axis) renamed[original.variables[axis]] = variables[axis];

    Stage partial{.name = original.name + ".parts",
                  .type = node.type,
                  .rank = original.rank + 1,
                  .location = original.location,
                  .variables = variables};
    partial.value = algebra.substitute(algebra.exprs.reduce(node.reduction(), node.operands[0], ranges), renamed);
    partial.variables.insert(partial.variables.begin(), part.expr);
    region.box.insert(region.box.begin(), parts);
    const StageId added = pipeline.add(std::move(partial), std::move(region), id);
    pipeline.always_stored.insert(added);

    const auto result_of = [&](Sym number) {
        Syms at = pipeline.syms(original.variables);
        at.insert(at.begin(), number);
        return pipeline.read(added, at);
    };
    const Sym each = algebra.variable("part", algebra.range(part.expr));
    if (node.reduction() < Reduction::ArgMin)
        return algebra.exprs.reduce(node.reduction(), result_of(each), {{each.expr, parts.low.expr, count.expr}});

    // The parts' winners compete again. An empty range has no part to ask, and its one result is -1.
    index::Substitution at_winner = {
        {ranges[0].variable, min(max(pipeline.sym(result_of(each)), begin), end - 1).expr}};
    const Expr best = algebra.exprs.reduce(node.reduction(), algebra.substitute(node.operands[0], at_winner),
                                           {{each.expr, parts.low.expr, filled.expr}});
    return result_of(min(max(pipeline.sym(best), parts.low), parts.high));
}

}  // namespace

void split_reductions(Pipeline& pipeline, const Setting& setting) {
    const Machine& machine = setting.machine;
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind != StageKind::Pure || pipeline.stage(id).rank >= 8 || pipeline.riders.contains(id))
            continue;
        const auto product = find_large_product(pipeline, id, pipeline.stage(id));
        if (product && gains_by_thirds(pipeline, machine, id, *product)) {
            const Contraction& contraction = product->contraction;
            const Cut cut = cut_for_thirds(pipeline, machine, id, contraction);
            if (cut.length == 0 || !setting.permissions.may_add(pipeline, id, ".parts")) continue;
            const Expr in_order = pipeline.entry.exprs.reduce(Reduction::Sum, contraction.term, contraction.ranges);
            const Expr total = split(pipeline, id, in_order, cut);
            pipeline.stage(id).value = replace_in(pipeline, pipeline.stage(id).value, {{contraction.reduce, total}});
            continue;
        }
        index::Substitution replaced;
        for (const Expr reduce : outer_reductions(pipeline, {pipeline.stage(id).value})) {
            const graph::Node& node = pipeline[reduce];
            const Range range = node.ranges()[0];
            const bool may_split =
                is_fixed(pipeline, range)
                    ? may_reorder(pipeline, node) || suits_parted_search(pipeline, machine, id, reduce)
                    : may_reorder(pipeline, node) && farthest_end(pipeline, range) &&
                          setting.permissions.may_add(pipeline, id, ".parts");
            if (!may_split) continue;
            if (const int64_t length = part_length(pipeline, machine, id, reduce))
                replaced[reduce] = split(pipeline, id, reduce, {0, length});
        }
        pipeline.stage(id).value = replace_in(pipeline, pipeline.stage(id).value, std::move(replaced));
    }
}

}  // namespace weft::transforms
