#include "compiler/schedule/cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <utility>
#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/product_shapes.h"
#include "compiler/schedule/tiles.h"
#include "compiler/schedule/turns.h"

namespace weft {
namespace {

double product_of(const Extents& extents) {
    return std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies());
}

double bytes_in(Pipeline& pipeline, StageId id) {
    return pipeline.estimate_points(pipeline.region(id).box) * bytes_of(pipeline.stage(id).type);
}

/// Of a stage's extent along an axis, the part in which no clamp acts.
double share_of(Pipeline& pipeline, StageId id, const Interior& interior, size_t axis) {
    if (!pipeline.algebra.variables_of(interior.box[axis].extent().expr).empty()) return 1;
    return std::min(
        pipeline.estimate_points({interior.box[axis]}) / pipeline.estimate_points({pipeline.region(id).box[axis]}),
        1.0);
}

/// Returns how many groups run at once on a multiprocessor.
double count_resident(const Machine& machine, int threads, double registers, double shared_bytes) {
    constexpr double kOtherRegisters = 24;  // For addresses, and for loads that are under way.
    const double held = std::min<double>(kOtherRegisters + registers, machine.vector_registers);
    return std::floor(std::clamp(std::min({machine.unit_threads / threads, machine.unit_registers / threads / held,
                                           machine.unit_shared_bytes / (shared_bytes + 1)}),
                                 1.0, 32.0));
}

}  // namespace

double Price::starting_nanoseconds(const Machine& machine) const {
    return usage[Resource::Dispatches] * machine.rates->nanoseconds[Resource::Dispatches];
}

double Price::nanoseconds(const Machine& machine, double compute_units) const {
    return starting_nanoseconds(machine) + nanoseconds_of(usage, *machine.rates) / std::min(busy_units, compute_units);
}

const BlockCode& CostModel::code_of(const Loops& loops, Expr value) {
    return codes_.try_emplace({loops.stage, value, loops.block}, pipeline_, loops.stage, value, loops.block)
        .first->second;
}

const ThreadUsage& CostModel::count_for_thread(const Loops& loops, Expr value) {
    const BlockCode& code = code_of(loops, value);
    const auto [found, is_new] = thread_counts_.try_emplace({&code, loops.lanes, loops.run});
    if (is_new) {
        found->second = count_thread(pipeline_, machine_, code, loops);
        effort_ += found->second.nodes + code.places.size();
    }
    return found->second;
}

const BlockUsage& CostModel::count(const Loops& loops, Expr value) {
    const BlockCode& code = code_of(loops, value);
    const auto [found, is_new] = counts_.try_emplace({&code, loops.vector_axis, loops.lanes, loops.run});
    if (is_new) {
        found->second = count_instructions(pipeline_, machine_, code, loops);
        effort_ += found->second.nodes + code.places.size();
    }
    return found->second;
}

const Interior& CostModel::interior_of(StageId id, Expr value) {
    const auto [found, is_new] = interiors_.try_emplace({id, value});
    if (is_new) found->second = find_interior(pipeline_, id, value, std::vector<bool>(pipeline_.stage(id).rank, true));
    return found->second;
}

/// What is loaded again after `repeats` times `streamed` bytes has left the first cache, if those do not fit it.
double CostModel::far_bytes(double streamed, double repeats) const {
    return streamed * std::clamp(streamed * repeats / machine_.first_cache_bytes - 0.5, 0.0, 1.0);
}

/// As lower/rows.cpp does it: whole blocks in the interior, single rows where a block would stick out of that, and
/// narrow masked vectors at the ends of each row.
Usage CostModel::usage_of_vectors(const Loops& loops, Expr value, const Extents& extents) {
    const size_t row = loops.vector_axis.value_or(0);
    const Interior& interior = interior_of(loops.stage, value);
    const auto share_inside = [&](size_t axis) { return share_of(pipeline_, loops.stage, interior, axis); };
    const double rows = product_of(extents) / extents[row];
    double rows_in_blocks = rows;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
        const int size = loops.block[axis];
        if (axis == row || size == 1) continue;
        const bool is_whole_axis = pipeline_.region(loops.stage).box[axis].extent().number() == size;
        const double inside = std::round(extents[axis] * (is_whole_axis ? 1 : share_inside(axis)));
        rows_in_blocks *= std::floor(inside / size) * size / extents[axis];
    }
    const int phases = loops.block[row];
    const double inside = std::floor(std::round(extents[row] * share_inside(row)) / phases);
    const double vectors = inside < loops.lanes ? 0 : std::ceil(inside / loops.lanes);

    Usage usage;
    const auto add_rows = [&](const Loops& how, Expr what, double count_of_rows, double vectors_in_row) {
        if (count_of_rows * vectors_in_row <= 0) return;
        const BlockUsage& block = count(how, what);
        usage.add(block.each, count_of_rows * vectors_in_row);
        usage.add(block.per_row, count_of_rows);
        usage[Resource::Rows] += count_of_rows;
        usage[Resource::FarBytes] += count_of_rows * vectors_in_row * far_bytes(block.streamed_bytes, vectors_in_row);
    };
    add_rows(loops, interior.value, rows_in_blocks * phases / block_size(loops), vectors);
    Loops single{loops.stage, std::vector<int>(extents.size(), 1), row, loops.lanes};
    add_rows(single, interior.value, rows - rows_in_blocks, vectors * phases);

    const double border = extents[row] - (vectors > 0 ? inside * phases : 0);
    const double ends = vectors > 0 ? std::min(border, 2.0) : 1;
    single.lanes = std::min(loops.lanes, std::max(machine_.vector_bytes / 4, 1));
    if (border > 0) add_rows(single, value, rows * ends, std::ceil(border / ends / single.lanes));
    return usage;
}

/// For a CPU's team, or one lane alone.
Usage CostModel::usage_of_blocks(const Loops& loops, Expr value, const Extents& extents) {
    double blocks = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) blocks *= std::ceil(extents[axis] / loops.block[axis]);
    const BlockUsage& block = count(loops, value);
    Usage usage;
    usage.add(block.each, blocks);
    if (loops.lanes == 1)
        usage[Resource::Operations] += std::exchange(usage[Resource::Scalars], 0);  // No vectors hide them.
    usage[Resource::FarBytes] += blocks * far_bytes(block.streamed_bytes, 1);
    return usage;
}

/// As lower/gpu_group.cpp does it: the threads take whole blocks of the interior in turn, and then single elements.
Usage CostModel::usage_of_threads(const Loops& loops, Expr value, const Extents& extents, Crew& crew) {
    constexpr double kWarp = 32;
    Usage usage;
    const auto add_blocks = [&](const Loops& how, Expr what, double share) {
        const ThreadUsage& thread = count_for_thread(how, what);
        double blocks = 1;
        std::vector<double> warp(extents.size());
        for (size_t axis = extents.size(); axis-- > 0;) {
            const double count = std::ceil(extents[axis] / how.block[axis]);
            warp[axis] = std::clamp(kWarp / blocks, 1.0, count);
            blocks *= count;
        }
        if (how.is_teamed()) warp = {kWarp};
        const double threads = share * (how.is_teamed() ? blocks * crew.threads : std::ceil(blocks / kWarp) * kWarp);
        const double turns = share * (how.is_teamed() ? blocks : std::ceil(blocks / crew.threads));
        usage.add(thread.each, threads);
        for (const WarpAccess& access : thread.accesses) {
            const bool is_shared = crew.shared.contains(access.stage);
            usage[is_shared ? Resource::Loads : access.kind] +=
                threads * access.times * (is_shared ? access.count_bank_passes(warp) : access.count_lines(warp));
        }
        usage[Resource::Stalls] += turns * (thread.each[Resource::Operations] + thread.each[Resource::Conversions] +
                                            4 * thread.each[Resource::Divisions]);
        usage[Resource::Waits] += turns * (thread.waits + thread.each[Resource::Joins]);
        crew.registers = std::max(crew.registers, thread.registers);
        effort_ += thread.accesses.size() / 8;
    };
    if (loops.is_teamed()) {
        add_blocks(loops, value, 1);
        return usage;
    }
    const Interior& interior = interior_of(loops.stage, value);
    double inside = 1;
    Loops single = loops;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
        const double whole = pipeline_.estimate_points({pipeline_.region(loops.stage).box[axis]});
        if (whole == loops.block[axis]) continue;
        single.block[axis] = 1;
        const double share = share_of(pipeline_, loops.stage, interior, axis);
        inside *= share < 1 ? std::max(share - (loops.block[axis] - 1) / whole, 0.0) : 1;
    }
    add_blocks(loops, interior.value, inside);
    if (inside < 0.98) add_blocks(single, value, 1 - inside);
    return usage;
}

Usage CostModel::usage_of_product(const Loops& loops, const Stage& stage, const Product& product,
                                  const Extents& extents) {
    const Contraction& contraction = product.contraction;
    const auto points_along = [&](const ExprList& variables) {
        double points = 1;
        for (const Expr variable : variables) points *= extents[axis_of(stage, variable)];
        return points;
    };
    const auto cost_of = [&](const ExprList& operands) {
        double cost = 0;
        for (const Expr operand : operands) cost += measure_work(pipeline_, machine_, loops.stage, operand).cost + 1;
        return cost;
    };
    const double width = machine_.is_gpu ? 1 : std::max(machine_.vector_bytes / 4, 1);
    const int block = loops.block[axis_of(stage, contraction.rows.back())];
    const double rows = points_along(contraction.rows);
    const double columns = points_along(contraction.columns);
    const size_t merged =
        machine_.is_gpu ? 1 : count_merged_columns(pipeline_, loops.stage, contraction, static_cast<int>(width));
    const double line = product_of({extents.end() - static_cast<int>(merged), extents.end()});
    const double padded_columns = columns / line * std::ceil(line / loops.lanes) * loops.lanes;
    const double terms =
        product_of(extents) / (rows * columns) * estimate_trips(pipeline_, loops.stage, contraction.ranges);
    const double steps = terms * std::ceil(rows / block) * padded_columns / width;

    constexpr double kMatrixUnitGain = 12;
    const bool has_units = machine_.matrix_units != MatrixUnits::None && matrix_type(pipeline_, contraction);
    Usage usage;
    usage[Resource::Multiplies] = steps * block * std::max(bytes_of(pipeline_[contraction.reduce].type) / 4, 1) *
                                  (contraction.is_sum_of_products ? 1 : 2) / (has_units ? kMatrixUnitGain : 1);
    if (product.running && product.running->inner) usage[Resource::Multiplies] *= 2;
    if (!machine_.is_gpu) usage[Resource::Loads] = steps;
    usage[Resource::Operations] =
        (terms * (rows * cost_of(contraction.left) + padded_columns * cost_of(contraction.right)) +
         product_of(extents) * cost_of({product.result})) /
        width;
    usage[Resource::Stores] = (terms * (rows + padded_columns) + 2 * product_of(extents)) / width;
    return usage;
}

Usage CostModel::usage_of_update(const Loops& loops, const Stage& stage, const Extents& extents) {
    double steps = estimate_trips(pipeline_, loops.stage, stage.loops);
    for (const Expr variable : stage.variables) steps *= extents[axis_of(stage, variable)];
    Work work = measure_work(pipeline_, machine_, loops.stage, stage.value);
    for (const Expr place : stage.site) work.cost += measure_work(pipeline_, machine_, loops.stage, place).cost;
    const double width = machine_.is_gpu ? 1 : std::min(loops.lanes, std::max(machine_.vector_bytes / 4, 1));
    Usage usage;
    usage[Resource::Operations] = steps * work.cost / width;
    usage[Resource::Stores] = steps / (loops.vector_axis ? width : 1);
    return usage;
}

Usage CostModel::usage_of(const Loops& loops, const Stage& stage, const Extents& extents, Crew* crew) {
    if (stage.kind != StageKind::Pure) return usage_of_update(loops, stage, extents);
    if (const auto product = loops.is_product() ? find_product(pipeline_, stage) : std::nullopt)
        return usage_of_product(loops, stage, *product, extents);
    if (crew != nullptr) return usage_of_threads(loops, stage.value, extents, *crew);
    return loops.vector_axis ? usage_of_vectors(loops, stage.value, extents)
                             : usage_of_blocks(loops, stage.value, extents);
}

Extents CostModel::extents_of(StageId id, const Tiling& tiling, const Box& box) {
    Extents extents;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        const double whole = std::max(pipeline_.estimate_points({pipeline_.region(id).box[axis]}), 1.0);
        const auto largest = tiling.largest(pipeline_, box[axis].extent());
        extents.push_back(largest ? std::clamp(static_cast<double>(pipeline_.estimate(*largest)), 1.0, whole) : whole);
    }
    return extents;
}

Price CostModel::price(const Group& group, const Layout& layout, const std::set<StageId>& roots) {
    const StageId head = group.head.stage;
    const double turns = estimate_turns(pipeline_, head);
    const double tiles = count_tiles(pipeline_, group);
    Extents tile = extents_of(head, layout.tiling, layout.tiling.box);
    // A GPU multiplies whole tiles, however much of them lies outside.
    if (machine_.is_gpu && group.head.is_product()) {
        for (size_t axis = 0; axis < tile.size(); ++axis)
            tile[axis] = std::max(tile[axis], static_cast<double>(group.tile[axis]));
    }
    Price price{.busy_units = tiles};
    Crew threads{group.threads};
    for (const Kept& kept : layout.members) threads.shared.insert(kept.loops.stage);
    Crew* crew = machine_.is_gpu ? &threads : nullptr;
    price.usage.add(usage_of(group.head, layout.head, tile, crew), tiles * turns);
    for (size_t i = 0; i < group.earlier.size(); ++i)
        price.usage.add(usage_of(group.earlier[i], layout.earlier[i], tile), tiles);
    for (const Kept& kept : layout.members) {
        const Extents extents = extents_of(kept.loops.stage, layout.tiling, kept.box);
        price.usage.add(usage_of(kept.loops, expanded_stage(pipeline_, kept), extents, crew), tiles * turns);
        price.usage[Resource::FarBytes] += tiles * turns * product_of(extents) *
                                           bytes_of(pipeline_.stage(kept.loops.stage).type) *
                                           far_bytes(1, layout.estimate_bytes(pipeline_));
    }
    if (machine_.is_gpu) {
        const double waves = std::ceil(tiles / machine_.compute_units);
        const double resident =
            count_resident(machine_, group.threads, threads.registers, layout.estimate_bytes(pipeline_));
        price.usage[Resource::Waits] += tiles * turns * static_cast<double>(layout.members.size());
        for (const Resource hidden : {Resource::Stalls, Resource::Waits})
            price.usage[hidden] /= std::min(resident, waves);
        price.busy_units = tiles / waves;
    }
    for (const auto& [id, bytes] : traffic_of(pipeline_, group, layout, roots)) {
        const bool is_cached = bytes_in(pipeline_, id) < static_cast<double>(machine_.cache_bytes);
        price.usage[is_cached ? Resource::CachedBytes : Resource::MemoryBytes] += bytes;
    }
    const double dispatches = turns_in_kernel(pipeline_, machine_, group, layout.tiling) ? 1 : turns;
    price.usage[Resource::Tiles] = tiles * dispatches;
    price.usage[Resource::Dispatches] = dispatches;
    return price;
}

std::map<StageId, double> traffic_of(Pipeline& pipeline, const Group& group, const Layout& layout,
                                     const std::set<StageId>& roots) {
    const StageId head = group.head.stage;
    const StageId owner = pipeline.owner_of(head);
    const bool starts_here = head == owner || (!group.earlier.empty() && group.earlier[0].stage == owner);
    std::map<StageId, double> loads;
    double stores = 0;
    for (auto& [id, stage] : computed_stages(pipeline, group, layout)) {
        const double points = estimate_free_points(pipeline, id);
        if (roots.contains(id)) stores += points * estimate_trips(pipeline, id, stage.loops);
        for (const Access& access : accesses_of(pipeline, stage)) {
            const StageId read = pipeline[access.read].stage();
            const bool is_own =
                (starts_here && pipeline.owner_of(read) == owner) || std::ranges::count(group.siblings, read) > 0;
            if (roots.contains(read) && !is_own) loads[read] += points * estimate_trips(pipeline, id, access.ranges);
        }
    }
    loads[head] += stores;
    for (const StageId sibling : group.siblings) loads[sibling] = INFINITY;
    for (auto& [id, count] : loads) {
        const double passes = id == head && !starts_here ? 2 : 1;
        count = std::min(passes * bytes_in(pipeline, id), count * bytes_of(pipeline.stage(id).type)) *
                estimate_turns(pipeline, head);
    }
    return loads;
}

}  // namespace weft
