#include "compiler/schedule/product_shapes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft {
namespace {

constexpr int kWarp = 32;
constexpr int kWarpGroup = 128;
constexpr int kMostTotals = 256;  // For one thread.

std::vector<size_t> axes_of(const Stage& stage, const ExprList& variables) {
    std::vector<size_t> axes;
    for (const Expr variable : variables) axes.push_back(axis_of(stage, variable));
    return axes;
}

Sym length_of(Pipeline& pipeline, const graph::Range& range) {
    return pipeline.sym(range.end) - pipeline.sym(range.begin);
}

int64_t round_up(double value, int64_t unit) {
    return static_cast<int64_t>(std::ceil(value / static_cast<double>(unit))) * unit;
}

/// Hopper's warps multiply `f64` twice as fast as its threads, and round alike.
bool suits_double_units(const Pipeline& pipeline, const Machine& machine, const Product& product) {
    return machine.matrix_units == MatrixUnits::WarpGroups && product.contraction.is_sum_of_products &&
           pipeline[product.contraction.reduce].type == Type::F64 && !pipeline.strict_float;
}

/// The type in which matrix units would do all of the product's multiplying.
std::optional<Type> unit_type(Pipeline& pipeline, const Machine& machine, const Product& product) {
    constexpr int64_t kDeepestInner = 256;
    if (suits_thirds(pipeline, machine, product)) return Type::BF16;
    if (suits_double_units(pipeline, machine, product)) return Type::F64;
    const auto type = matrix_type(pipeline, product.contraction);
    if (machine.matrix_units == MatrixUnits::None ||
        (machine.matrix_units == MatrixUnits::Subgroups && type != Type::F16))
        return std::nullopt;
    if (!product.running || !product.running->inner) return type;
    const Contraction& inner = *product.running->inner;
    const bool is_resident =
        inner.ranges.size() == 1 && pipeline.algebra.upper_bound(length_of(pipeline, inner.ranges[0])) <= kDeepestInner;
    return is_resident && matrix_type(pipeline, inner) == type ? type : std::nullopt;
}

/// Vulkan has little shared memory, and no use for whole lines.
int unit_depth(const Machine& machine, Type type) {
    return kPanelLineBytes / bytes_of(type) / (machine.matrix_units == MatrixUnits::Subgroups ? 2 : 1);
}

class ProductShaper {
  public:
    ProductShaper(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product)
        : pipeline_(pipeline),
          machine_(machine),
          product_(product),
          size_(size_of(pipeline, id, product.contraction)),
          rows_(axes_of(pipeline.stage(id), product.contraction.rows)),
          columns_(axes_of(pipeline.stage(id), product.contraction.columns)),
          group_{{id, std::vector<int>(pipeline.stage(id).rank, 1)}, std::vector<int64_t>(pipeline.stage(id).rank, 1)} {
    }

    Group shape_for_cpu() {
        constexpr double kLongestSide = 256;
        constexpr double kLeastTaskTerms = 1 << 19;
        shape_registers();
        Loops& loops = group_.head;
        const int bytes = bytes_of(pipeline_[product_.contraction.reduce].type);
        // The strip of right operands that one block's columns read should stay in the first cache.
        // Weights in place are streamed whatever the depth.
        const bool is_in_place = reads_weights_in_place(pipeline_, product_.contraction);
        const double deepest = (product_.running || (loops.lanes > 32 && !is_in_place) ? 512.0 : 1024.0) / bytes;
        const double steps = std::ceil(size_.depth / deepest);
        loops.depth = static_cast<int>(round_up(size_.depth / steps, 16));

        // Each tile stages its own operands, so large and square ones waste least.
        double rows = std::min(size_.rows, kLongestSide);
        double columns = std::min(size_.columns, product_.running ? 4 * kLongestSide : kLongestSide);
        // Weights that are read in place need no staging. They come from memory once for each tile's rows, and it takes
        // this many to hide that.
        constexpr double kLeastRowsOfWeights = 48;
        const auto tiles = [&] {
            return size_.batch * std::ceil(size_.rows / rows) * std::ceil(size_.columns / columns);
        };
        while (tiles() < machine_.busy_tiles && rows * columns * size_.depth > 2 * kLeastTaskTerms) {
            const bool can_narrow = !product_.running && columns >= 2 * loops.lanes;
            const bool is_low =
                rows < 4 * loops.block[rows_.back()] ||
                (is_in_place && rows < 2 * kLeastRowsOfWeights && (can_narrow || tiles() >= machine_.busy_tiles / 4));
            if (!can_narrow && is_low) break;
            double& side = can_narrow && ((columns > rows && !is_in_place) || is_low) ? columns : rows;
            side = std::ceil(side / 2);
        }
        cut_evenly(rows_, rows, loops.block[rows_.back()]);
        fill_row_blocks();
        merged_ > 1 ? cut_merged_columns(columns) : cut_evenly(columns_, columns, loops.lanes);
        return group_;
    }

    Group shape_for_gpu() {
        const auto type = unit_type(pipeline_, machine_, product_);
        const double inner = estimate_trips(pipeline_, group_.head.stage, {product_.contraction.ranges.back()});
        const bool in_thirds = gains_by_thirds(pipeline_, machine_, group_.head.stage, product_);
        const bool has_units = type == Type::F64 ? inner >= 8 && std::min(size_.rows, size_.columns) >= 32
                               : suits_thirds(pipeline_, machine_, product_)
                                   ? in_thirds
                                   : type && inner * bytes_of(*type) >= kPanelLineBytes / 4.0;
        const bool is_small = machine_.product_bytes < 48 << 10;
        const auto& [left, right] = std::pair(product_.contraction.left, product_.contraction.right);
        const int narrowest = is_small ? 8 : 16;
        const int widening = static_cast<int>(std::max(left.size(), right.size())) *
                             std::max(bytes_of(pipeline_[product_.contraction.reduce].type) / 4, 1);
        group_.head.depth =
            has_units          ? unit_depth(machine_, *type)
            : product_.running ? 32
                               : std::clamp(power_at_least(inner), 2, power_at_most(std::max(narrowest / widening, 2)));
        const Shape best = product_.running ? running_shape(has_units, is_small)
                           : in_thirds      ? shape_for_thirds()
                                            : cheapest_shape(has_units);
        // Wider scores spare four warps half their reading of the rows' operands.
        if (has_units && product_.running && machine_.matrix_units == MatrixUnits::WarpGroups && best.rows >= 128 &&
            best.columns <= 128 && size_.depth >= 512)
            group_.head.depth *= 2;
        if (has_units && product_.running && machine_.matrix_units == MatrixUnits::Subgroups) group_.head.depth *= 2;
        group_.threads = best.threads;
        cut_in_powers(rows_, best.rows);
        cut_in_powers(columns_, best.columns);
        return group_;
    }

  private:
    struct Shape {
        int rows = 1;
        int columns = 1;
        int threads = 1;
    };

    double extent(size_t axis) const {
        return pipeline_.estimate_points({pipeline_.region(group_.head.stage).box[axis]});
    }

    /// The totals fill the registers that the operands leave, in the vectors that waste least of a row.
    void shape_registers() {
        constexpr int kMostRows = 12;
        Loops& loops = group_.head;
        const Contraction& contraction = product_.contraction;
        const int width =
            std::max(machine_.vector_bytes / std::max(bytes_of(pipeline_[contraction.reduce].type), 4), 1);
        merged_ = count_merged_columns(pipeline_, loops.stage, contraction, width);
        double line = 1;
        for (const size_t axis : std::span(columns_).last(merged_)) line *= extent(axis);
        int vectors = std::max(machine_.vector_registers / 8, 2);
        const auto padded = [&](int count) { return static_cast<double>(round_up(line, int64_t{count} * width)); };
        while (vectors > 1 && padded(vectors) > (vectors > 2 ? 1.05 : 1.3) * padded(vectors / 2)) vectors /= 2;
        if (const int block = weight_block(pipeline_, contraction.right))
            vectors = std::clamp(block / width, 1, vectors);
        const int busy = vectors * static_cast<int>(contraction.right.size()) +
                         static_cast<int>(contraction.left.size()) + (contraction.is_sum_of_products ? 1 : 2);
        const int most = std::clamp((machine_.vector_registers - busy) / vectors, 1, kMostRows);
        loops.vector_axis = columns_.back();
        loops.lanes = vectors * width;
        loops.block[rows_.back()] = static_cast<int>(std::ceil(size_.rows / std::ceil(size_.rows / most)));
        int& rows = loops.block[rows_.back()];
        if (rows > 4 && reads_weights_in_place(pipeline_, contraction) &&
            1.05 * static_cast<double>(round_up(size_.rows, rows - 1)) <
                static_cast<double>(round_up(size_.rows, rows)))
            --rows;
    }

    /// Tiles of about `points`, of equal size along each axis, and a whole number of units along the last.
    void cut_evenly(const std::vector<size_t>& axes, double points, int unit) {
        for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
            const bool is_known = pipeline_.region(group_.head.stage).box[*axis].extent().number().has_value();
            const double whole = extent(*axis);
            const double wanted =
                is_known ? whole / std::ceil(whole / std::max(std::floor(points), 1.0)) : std::max(points, 1.0);
            group_.tile[*axis] = round_up(wanted, axis == axes.rbegin() ? unit : 1);
            points /= std::min(whole, static_cast<double>(group_.tile[*axis]));
        }
    }

    /// A tile's blocks run on from one line of its rows to the next, so some numbers of lines leave fewer rows idle.
    void fill_row_blocks() {
        const Box& box = pipeline_.region(group_.head.stage).box;
        double line = 1;
        auto axis = rows_.rbegin();
        for (; axis != rows_.rend() && static_cast<double>(group_.tile[*axis]) >= extent(*axis); ++axis)
            line *= extent(*axis);
        const auto is_known = [&](size_t each) { return box[each].extent().number().has_value(); };
        if (axis == rows_.rbegin() || axis == rows_.rend() || !std::ranges::all_of(rows_, is_known)) return;
        const int64_t first = group_.tile[*axis];
        const auto cost = [&](int64_t lines) {
            const double tiles = std::ceil(extent(*axis) / static_cast<double>(lines));
            const double last = extent(*axis) - (tiles - 1) * static_cast<double>(lines);
            const int block = group_.head.block[rows_.back()];
            // An uneven last tile may leave a core idle.
            constexpr double kUnevenShare = 0.1;
            return (tiles - 1) * static_cast<double>(round_up(static_cast<double>(lines) * line, block)) +
                   static_cast<double>(round_up(last * line, block)) +
                   kUnevenShare * (static_cast<double>(lines) - last) * line;
        };
        for (int64_t lines = first + 1; lines <= first + (first + 1) / 2; ++lines) {
            if (cost(lines) < 0.99 * cost(group_.tile[*axis])) group_.tile[*axis] = lines;
        }
    }

    /// Takes the short axes whole, and of the one before them about `points` columns, in the fewest vectors overall.
    void cut_merged_columns(double points) {
        const size_t outer = columns_[columns_.size() - merged_];
        double line = 1;
        for (const size_t axis : std::span(columns_).last(merged_ - 1)) {
            group_.tile[axis] = 0;
            line *= extent(axis);
        }
        const int lanes = group_.head.lanes;
        const auto padded = [&](double lines) {
            const double tiles = std::floor(extent(outer) / lines);
            return tiles * static_cast<double>(round_up(lines * line, lanes)) +
                   static_cast<double>(round_up((extent(outer) - tiles * lines) * line, lanes));
        };
        const auto lines_for = [&](double share) {
            return static_cast<int64_t>(std::clamp(std::round(share * points / line), 1.0, extent(outer)));
        };
        int64_t best = lines_for(1);
        for (int64_t lines = lines_for(0.7); lines <= lines_for(1.5); ++lines) {
            if (padded(static_cast<double>(lines)) < padded(static_cast<double>(best))) best = lines;
        }
        group_.tile[outer] = best;
        cut_evenly({columns_.begin(), columns_.end() - static_cast<int>(merged_)},
                   points / line / static_cast<double>(best), 1);
    }

    /// Shares a power of two among the axes so as to leave the fewest tiles, and returns their number.
    double cut_in_powers(std::span<const size_t> axes, int points) {
        const size_t last = axes.back();
        // A guessed row is a power of two, which a real one seldom is.
        constexpr double kAwkwardRow = 56;
        const bool is_guess = !pipeline_.region(group_.head.stage).box[last].extent().number() && axes.size() > 1;
        const double length = is_guess && extent(last) <= 128 ? std::min(extent(last), kAwkwardRow) : extent(last);
        const auto count_with = [&](int size) {
            group_.tile[last] = size;
            const double outer = axes.size() == 1 ? 1 : cut_in_powers(axes.first(axes.size() - 1), points / size);
            return outer * std::ceil(length / size);
        };
        int best = points;
        double fewest = count_with(best);
        for (int size = points / 2; size >= 1 && axes.size() > 1; size /= 2) {
            // Short rows are read less efficiently, so they must earn their place.
            if (const double count = count_with(size); count < fewest * (size < 8 ? 0.8 : 0.97)) {
                fewest = count;
                best = size;
            }
        }
        return count_with(best);
    }

    /// Large tiles load less for their work; small ones waste less at the edges and in the last wave.
    Shape cheapest_shape(bool has_units) {
        static constexpr Shape kForUnits[] = {
            {128, 256, 256}, {128, 128, 256}, {64, 128, 128}, {128, 64, 256}, {64, 64, 128}};
        static constexpr Shape kForThreads[] = {{128, 128, 256}, {128, 64, 128}, {64, 128, 128}, {64, 64, 128},
                                                {16, 128, 128},  {128, 16, 128}, {32, 32, 64},   {16, 16, 32}};
        static constexpr Shape kForDoubles[] = {{128, 64, 128}, {64, 128, 128}, {64, 64, 128}, {32, 32, 64}};
        const bool in_doubles = has_units && suits_double_units(pipeline_, machine_, product_);
        Shape best;
        double least = INFINITY;
        for (Shape shape : in_doubles ? kForDoubles : has_units ? std::span<const Shape>(kForUnits) : kForThreads) {
            const bool by_warps = has_units && machine_.matrix_units == MatrixUnits::Warps;
            if (has_units ? machine_.matrix_units != MatrixUnits::WarpGroups && shape.columns > 128
                          : shape.threads > machine_.threads)
                continue;
            if (by_warps || !has_units) shape.threads = std::min(shape.threads, kWarpGroup);
            const double tiles =
                size_.batch * cut_in_powers(rows_, shape.rows) * cut_in_powers(columns_, shape.columns);
            const double loading =
                (has_units && !in_doubles ? 128 : 32) * static_cast<double>(shape.rows + shape.columns);
            const double cost = std::ceil(tiles / machine_.compute_units) * (shape.rows * shape.columns + loading);
            if (cost >= least) continue;
            least = cost;
            best = shape;
        }
        return best;
    }

    Shape shape_for_thirds() {
        const double inner = estimate_trips(pipeline_, group_.head.stage, {product_.contraction.ranges.back()});
        const double steps = size_.depth / inner * std::ceil(inner / kThirdsDepth);
        const ThirdsTile best = std::ranges::min(kThirdsTiles, {}, [&](const ThirdsTile& tile) {
            const double tiles = size_.batch * cut_in_powers(rows_, tile.rows) * cut_in_powers(columns_, tile.columns);
            return tile.microseconds(machine_, tiles, steps);
        });
        return {best.rows, best.columns, 2 * best.rows};
    }

    /// One tile takes all the columns, since each would have to compute the exponents again.
    Shape running_shape(bool has_units, bool is_small) const {
        const int columns = std::clamp(power_at_least(size_.columns), has_units ? 64 : 16, is_small ? 128 : 256);
        if (!has_units) return {is_small ? 32 : 64, columns, machine_.threads};
        const bool is_plenty = !is_small && size_.batch * size_.rows >= 128 * machine_.busy_tiles;
        return is_plenty ? Shape{128, columns, 256} : Shape{64, columns, 128};
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const Product& product_;
    ProductSize size_;
    std::vector<size_t> rows_;
    std::vector<size_t> columns_;
    Group group_;
    size_t merged_ = 1;  ///< On the CPU: the last axes that the vectors run through as one.
};

const char* cpu_problem(const Loops& loops, const Stage& stage, const Contraction& contraction) {
    if (loops.vector_axis != axis_of(stage, contraction.columns.back()))
        return "its vector must run along the last axis";
    return block_size(loops) == loops.block[axis_of(stage, contraction.rows.back())]
               ? nullptr
               : "its block must lie along the last axis of its rows";
}

const char* gpu_problem(const Group& group, const Stage& stage, const Product& product) {
    if (group.head.is_teamed() || block_size(group.head) > 1) return "it takes no team and no block";
    if (!std::has_single_bit(static_cast<unsigned>(group.head.depth))) return "its depth must be a power of two";
    if (!group.members.empty()) return "its group keeps no stages";
    double rows = 1;
    double columns = 1;
    for (const ExprList* side : {&product.contraction.rows, &product.contraction.columns}) {
        double& points = side == &product.contraction.rows ? rows : columns;
        for (const size_t axis : axes_of(stage, *side)) {
            if (!std::has_single_bit(static_cast<uint64_t>(group.tile[axis])))
                return "its tile must be a power of two along each axis of its rows and columns";
            points *= static_cast<double>(group.tile[axis]);
        }
    }
    double all = 1;
    for (const int64_t size : group.tile) all *= static_cast<double>(size);
    if (all != rows * columns) return "its tile must be 1 along each axis of its batch";
    const double depth = group.head.depth;
    const double least = rows * (product.running ? std::min(columns, depth) : columns);
    const double most = std::max({rows * columns, rows * depth, columns * depth});
    if (least < group.threads || most > double{kMostTotals} * group.threads)
        return "each thread must get from 1 to 256 elements of its tile, and no more of a panel";
    return nullptr;
}

}  // namespace

std::optional<Loops> shape_dot_products(Pipeline& pipeline, const Machine& machine, StageId id,
                                        const Product& product) {
    constexpr double kMostRows = 32;
    constexpr double kLeastDepth = 192;  // Below it, adding up the lanes costs more than packing.
    const Contraction& contraction = product.contraction;
    if (machine.is_gpu || product.running || !contraction.is_sum_of_products || contraction.ranges.size() != 1 ||
        pipeline.strict_float || pipeline.steps.contains(id))
        return std::nullopt;
    const auto lies_along_terms = [&](Expr operand) {
        const graph::Node& read = pipeline[operand];
        return read.op == Op::Read && read.type == Type::F32 && !read.operands.empty() &&
               read.operands.back() == contraction.ranges[0].variable;
    };
    const ProductSize size = size_of(pipeline, id, contraction);
    if (size.rows > kMostRows || size.depth < kLeastDepth || size.columns < 64 ||
        !lies_along_terms(contraction.left[0]) || !lies_along_terms(contraction.right[0]))
        return std::nullopt;
    const Stage& stage = pipeline.stage(id);
    const size_t row = axis_of(stage, contraction.rows.back());
    const double rows = pipeline.estimate_points({pipeline.region(id).box[row]});
    if (rows < 4) return std::nullopt;
    Loops loops{id, std::vector<int>(stage.rank, 1)};
    loops.lanes = machine.vector_bytes / bytes_of(Type::F32);
    loops.block[row] = static_cast<int>(std::ceil(rows / std::ceil(4 * rows / machine.vector_registers)));
    loops.block[axis_of(stage, contraction.columns.back())] = 3;
    return loops;
}

Group shape_product(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product) {
    ProductShaper shaper(pipeline, machine, id, product);
    return machine.is_gpu ? shaper.shape_for_gpu() : shaper.shape_for_cpu();
}

bool can_run_in_one_pass(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product) {
    constexpr double kMostColumns = 512;
    const bool is_guess = !pipeline.region(id).box.back().extent().number();
    return product.contraction.columns.size() == 1 &&
           (!machine.is_gpu || is_guess || size_of(pipeline, id, product.contraction).columns <= kMostColumns);
}

void for_each_product(Pipeline& pipeline, const Group& group, const Layout& layout,
                      FunctionRef<void(const Loops&, const Stage&)> visit) {
    if (group.head.is_product()) visit(group.head, layout.head);
    for (size_t i = 0; i < group.earlier.size(); ++i) {
        if (group.earlier[i].is_product()) visit(group.earlier[i], layout.earlier[i]);
    }
    for (const Kept& kept : layout.members) {
        if (kept.loops.is_product()) visit(kept.loops, expanded_stage(pipeline, kept));
    }
}

std::optional<std::string> product_problem(Pipeline& pipeline, const Machine& machine, const Group& group,
                                           const Loops& loops, const Stage& stage) {
    const auto product = find_product(pipeline, stage);
    if (!product) return "'depth' is for a reduction that joins what its rows share with what its columns share";
    const char* problem = !machine.is_gpu                   ? cpu_problem(loops, stage, product->contraction)
                          : loops.stage != group.head.stage ? "it must be stored whole on a GPU"
                                                            : gpu_problem(group, stage, *product);
    return problem == nullptr ? std::nullopt : std::optional(std::string("with a depth, ") + problem);
}

ProductTile::ProductTile(Pipeline& pipeline, const Machine& machine, const Group& group, const Product& product)
    : depth(group.head.depth), threads(group.threads) {
    const Stage& stage = pipeline.stage(group.head.stage);
    for (const size_t axis : axes_of(stage, product.contraction.rows)) rows *= static_cast<int>(group.tile[axis]);
    for (const size_t axis : axes_of(stage, product.contraction.columns)) columns *= static_cast<int>(group.tile[axis]);
    const Contraction* inner = product.running && product.running->inner ? &*product.running->inner : nullptr;
    inner_depth = machine.product_bytes < 48 << 10 ? 8 : 16;
    rounds_to_halves = is_half(stage.type);

    const auto type = unit_type(pipeline, machine, product);
    if (!type) return;
    const int line = unit_depth(machine, *type);
    const int warps = threads / kWarp;
    // A warp takes at least 16 rows and 16 columns, and under a running maximum whole rows.
    const bool suits_warps = warps > 0 && (product.running ? rows >= 16 * warps : rows * columns >= 256 * warps);
    const int side = type == Type::F64 ? 32 : 64;
    if (depth % line != 0 || rows % side != 0 || columns % side != 0 || !suits_warps) return;
    // More totals would not fit the registers.
    if (type == Type::F64 && rows * columns > 64 * threads) return;
    if (machine.matrix_units == MatrixUnits::Subgroups) {
        // Larger panels than these would not fit beside each other.
        if (product.running && (rows > 64 || columns > 128 || depth != 64)) return;
        units = MatrixUnits::Subgroups;
        inner_depth = line;
        return;
    }
    const bool suits_groups = threads >= kWarpGroup && rows >= 16 * warps && std::max(columns, depth) <= 256;
    if (suits_thirds(pipeline, machine, product)) {
        // More would fit neither the registers nor shared memory.
        in_thirds = suits_groups && depth == line && rows == 16 * warps && columns <= rows && rows <= 128;
        if (in_thirds) units = MatrixUnits::WarpGroups;
        return;
    }
    units = suits_groups && type != Type::F64 ? machine.matrix_units : MatrixUnits::Warps;

    int64_t step_bytes = int64_t{depth} * (columns + (product.running ? 0 : rows)) * bytes_of(*type);
    int64_t resident_bytes = kPanelLineBytes;  // For the signals.
    if (inner != nullptr) {
        const int64_t length = pipeline.algebra.upper_bound(length_of(pipeline, inner->ranges[0]));
        inner_depth = std::max(power_at_least(static_cast<double>(length)), line);
        step_bytes += int64_t{depth} * inner_depth * bytes_of(*type);
        resident_bytes += int64_t{rows} * inner_depth * bytes_of(*type);
    }
    // Small tiles leave room for a second group, whose work fills their pauses.
    const bool is_alone =
        machine.matrix_units == MatrixUnits::Warps || rows * (columns + (product.running ? depth : 0)) > 128 * 128;
    const int64_t room = machine.product_bytes / (is_alone ? 1 : 2) - resident_bytes;
    const int64_t most = !product.running ? 4 : units == MatrixUnits::WarpGroups ? 3 : 2;
    stages = static_cast<int>(std::clamp<int64_t>(room / step_bytes, 2, most));
}

ProductTile ProductTile::without_units() const {
    ProductTile plain = *this;
    plain.units = MatrixUnits::None;
    plain.in_thirds = false;
    plain.depth = 4;
    return plain;
}

}  // namespace weft
