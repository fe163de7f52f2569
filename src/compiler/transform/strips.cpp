// A product that is only reduced further, such as the distances under an `argmin`, need not exist all at once.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".strips";
constexpr int64_t kStripUnit = 128;

/// A product, the one stage that reads it, and an axis of each that runs along with the other.
struct Pair {
    StageId product = 0;
    StageId reader = 0;
    size_t product_axis = 0;
    size_t reader_axis = 0;
};

std::optional<Pair> find_pair(Pipeline& pipeline, StageId reader, const Access& access) {
    const graph::Node& read = pipeline[access.read];
    std::optional<Pair> longest;
    const auto length_of = [&](size_t axis) { return pipeline.estimate_points({pipeline.region(reader).box[axis]}); };
    for (size_t axis = 0; axis < pipeline.stage(reader).rank; ++axis) {
        const auto place = std::ranges::find(read.operands, pipeline.stage(reader).variables[axis]);
        if (place != read.operands.end() && (!longest || length_of(axis) > length_of(longest->reader_axis)))
            longest = Pair{read.stage(), reader, static_cast<size_t>(place - read.operands.begin()), axis};
    }
    return longest;
}

/// Returns how many places along the axis one strip takes; or nothing, if the whole product is small or a tile can keep
/// its part.
std::optional<Sym> strip_length(Pipeline& pipeline, const Machine& machine, const Pair& pair) {
    constexpr double kRowsInCpuTile = 192;
    const Box& box = pipeline.region(pair.product).box;
    Sym line = pipeline.number(bytes_of(pipeline.stage(pair.product).type));
    for (size_t axis = 0; axis < box.size(); ++axis) {
        if (axis != pair.product_axis)
            line = min(line * max(box[axis].extent(), pipeline.number(1)), pipeline.number(INT32_MAX));
    }
    const Sym length = max(pipeline.number(machine.strip_bytes / kStripUnit) / line, pipeline.number(1)) * kStripUnit;
    const bool is_kept = !machine.is_gpu && static_cast<double>(pipeline.algebra.upper_bound(line)) * kRowsInCpuTile <=
                                                8.0 * static_cast<double>(machine.local_bytes);
    return is_kept || proves_at_most(box[pair.product_axis].extent(), length * 2) ? std::nullopt
                                                                                  : std::optional(length);
}

void compute_in_strips(Pipeline& pipeline, const Pair& pair, Sym length) {
    const Stage reader = pipeline.stage(pair.reader);
    const Region region = pipeline.region(pair.reader);
    const Bounds whole = region.box[pair.reader_axis];
    Stage results{StageKind::Blank, reader.name + kSuffix, reader.type, reader.rank, reader.location};
    results.source = pipeline.add(results, region, pair.reader);
    results.kind = StageKind::Stepped;
    results.site.assign(reader.rank, pipeline.number(0).expr);
    index::Substitution unused;
    results.loops = as_turns(
        pipeline,
        {{pipeline.algebra.variable("strip").expr, pipeline.number(0).expr, ((whole.extent() - 1) / length + 1).expr}},
        unused);
    const StageId stepped = pipeline.add(results, region, pair.reader);
    const Sym first = whole.low + pipeline.sym(results.loops[0].variable) * length;
    const Sym last = first + min(whole.high - first, length - 1);

    const Stage product = pipeline.stage(pair.product);
    Region part = pipeline.region(pair.product);
    Region held = part;
    held.box[pair.product_axis] = {pipeline.number(0), min(whole.extent(), length) - 1};
    part.box[pair.product_axis] = {pipeline.number(0), last - first};
    const ExprList own = pipeline.variables_over(held.box, product.variables);
    Point point = pipeline.syms(own);
    point[pair.product_axis] = point[pair.product_axis] + first;
    const StageId buffer =
        add_step(pipeline, {stepped, false}, part, own, at_point(pipeline, product, product.value, point));
    pipeline.stored_regions[buffer] = held;

    index::Substitution memo;
    const Expr value = transform(pipeline, reader.value, memo, [&](Expr expr) {
        if (pipeline[expr].op != Op::Read || pipeline[expr].stage() != pair.product) return expr;
        Point at = pipeline.syms(pipeline[expr].operands);
        at[pair.product_axis] = at[pair.product_axis] - first;
        return pipeline.read(buffer, at);
    });
    Region strip = region;
    strip.box[pair.reader_axis] = {first, last};
    add_step(pipeline, {stepped}, std::move(strip), reader.variables, value);
    const ExprList variables = pipeline.variables_over(region.box, reader.variables);
    make_pure(pipeline.stage(pair.reader), variables, pipeline.read(stepped, pipeline.syms(variables)));
    pipeline.always_stored.erase(pair.reader);
    std::erase(pipeline.order, pair.product);
}

}  // namespace

void stream_products(Pipeline& pipeline, const Setting& setting) {
    const std::vector<int> reads = count_reads_by_others(pipeline);
    const auto is_used_otherwise = [&](StageId id) {
        return reads[id] > 1 || std::ranges::count(pipeline.entry.parameters, id, &graph::Parameter::result) > 0 ||
               std::ranges::any_of(pipeline.order, [&](StageId other) {
                   return is_in_place(pipeline.stage(other)) && pipeline.stage(other).source == id;
               });
    };
    if (!pipeline.entry.launches.empty() || !pipeline.entry.loops.empty() || setting.machine.has_one_core) return;
    for (const StageId id : std::vector(pipeline.order)) {
        Stage& stage = pipeline.stage(id);
        if (stage.kind != StageKind::Pure || !setting.permissions.may_replace(pipeline, id, kSuffix) ||
            find_large_product(pipeline, id, stage))
            continue;
        for (const Access& access : accesses_of(pipeline, stage)) {
            const StageId read = pipeline[access.read].stage();
            if (access.ranges.empty() || read >= reads.size() || pipeline.always_stored.contains(read) ||
                !find_large_product(pipeline, read, pipeline.stage(read)) || is_used_otherwise(read) ||
                (setting.permissions.named.contains(read) && !setting.permissions.is_exact))
                continue;
            const auto pair = find_pair(pipeline, id, access);
            const auto length = pair ? strip_length(pipeline, setting.machine, *pair) : std::nullopt;
            if (!pair || !length) continue;
            compute_in_strips(pipeline, *pair, *length);
            break;
        }
    }
}

}  // namespace weft::transforms
