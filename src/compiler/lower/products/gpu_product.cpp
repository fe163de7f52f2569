#include <algorithm>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/products/packed_terms.h"
#include "compiler/lower/products/products.h"
#include "compiler/lower/products/running_pass.h"
#include "compiler/lower/products/thirds.h"
#include "compiler/lower/tile_grid.h"

namespace weft::lower {
namespace {

class ProductWriter {
  public:
    ProductWriter(Lowering& lowering, const Group& group, const Layout& layout, const Product& product)
        : writer_(lowering, label_of(lowering.pipeline, group)),
          pipeline_(lowering.pipeline),
          group_(group),
          layout_(layout),
          product_(product),
          tile_(pipeline_, lowering.machine, group, product),
          rows_(window_over(product.contraction.rows)),
          columns_(window_over(product.contraction.columns)) {
        for (size_t axis = 0; axis < layout.head.rank; ++axis)
            batch_[layout.head.variables[axis]] = layout.tiling.box[axis].low.expr;
    }

    void write() {
        constexpr int kRegisters = 65536;
        constexpr int kSpareRegisters = 64;
        constexpr int kBand = 8;
        // Thirds hold a step's totals apart, and the next step's operands.
        const int waiting =
            tile_.in_thirds ? tile_.rows * tile_.columns + (tile_.rows + tile_.columns) * tile_.depth : 0;
        const int words = std::max(bytes_of(pipeline_[product_.total].type) / 4, 1);
        const int totals =
            words * (tile_.rows * (tile_.columns + (product_.running ? tile_.depth : 0)) + waiting) / tile_.threads;
        writer_.kernel.group[0] = tile_.threads;
        writer_.kernel.least_resident = std::clamp(kRegisters / tile_.threads / (totals + kSpareRegisters), 1, 2);
        const TileGrid grid(writer_, group_, layout_, {.band = kBand});
        place_group(writer_, group_, layout_);
        if (product_.running) {
            grid.enter(grid.own_tile());
            RunningPass pass(writer_, product_.contraction, *product_.running, tile_);
            write_results(pass.multiplier(), pass.run(batch_, rows_, columns_));
            return writer_.finish(grid.size());
        }
        const Contractor contractor(writer_, product_.contraction, tile_, tile_.columns, tile_.depth);
        if (gains_by_persisting(grid, contractor)) return write_persistent(grid, contractor);
        grid.enter(grid.own_tile());
        write_tile(contractor, std::nullopt);
        writer_.finish(grid.size());
    }

  private:
    static Sym count_tiles(const TileGrid& grid) {
        const auto [x, y, z] = grid.size();
        return x * y * z;
    }

    /// Where a multiprocessor holds one workgroup, nothing else would work while a new one waits for its first panels.
    bool gains_by_persisting(const TileGrid& grid, const Contractor& contractor) {
        const Sym steps = contractor.count_steps(batch_);
        const auto units = static_cast<int64_t>(writer_.lowering.machine.compute_units);
        return writer_.kernel.least_resident == 1 && writer_.is_planned(steps.expr) &&
               pipeline_.algebra.upper_bound(steps) >= tile_.stages &&
               pipeline_.algebra.upper_bound(count_tiles(grid)) > units &&
               contractor.is_copied_in_boxes(batch_, rows_, columns_);
    }

    /// Each multiprocessor gets one workgroup, which takes tiles in turn and stores each while the next one's panels
    /// fill. Those of one tile must fill all the stages; else each tile gets a workgroup.
    void write_persistent(const TileGrid& grid, const Contractor& contractor) {
        Lowering& lowering = writer_.lowering;
        const Sym zero = pipeline_.number(0);
        const Sym tiles = count_tiles(grid);
        const Sym wanted = select(at_most(zero + tile_.stages, contractor.count_steps(batch_)),
                                  min(tiles, lowering.compute_units()), tiles);
        const Sym stride =
            lowering.planned("groups", lowering.plan.evaluate(max(wanted, zero + 1).expr), {1, INT32_MAX});
        const Sym last = lowering.planned("last", lowering.plan.evaluate(max(tiles - 1, zero).expr), {0, INT32_MAX});
        const Sym own = writer_.bind("group", writer_.builder.leaf(Op::GroupId, 0), {0, INT32_MAX});
        const Sym later = writer_.let("later", max(last - own, zero) / stride);
        writer_.loop("turn", zero, later + 1, 1, [&](Sym turn) {
            const auto tile_of = [&](Sym each) {
                return grid.tile(writer_.bind("tile", writer_.coordinate(own + each * stride), {0, INT32_MAX}));
            };
            const Sym has_next = writer_.let("has_next", max(min(later - turn, zero + 1), zero));
            grid.enter(tile_of(turn));
            Place next = tile_of(turn + has_next);
            for (auto& [variable, value] : next) value = writer_.let("next", pipeline_.sym(value)).expr;
            write_tile(contractor, TileTurn{turn, has_next, next});
        });
        writer_.finish({wanted, zero + 1, zero + 1});
    }

    void write_tile(const Contractor& contractor, const std::optional<TileTurn>& turn) {
        const Contraction& contraction = product_.contraction;
        const auto multiplier = tile_.units == MatrixUnits::None
                                    ? thread_multiplier(writer_, contraction, tile_, tile_.columns, tile_.columns)
                                : tile_.units == MatrixUnits::Subgroups
                                    ? subgroup_multiplier(writer_, tile_, tile_.columns, false)
                                    : unit_multiplier(writer_, tile_, tile_.columns, false);
        ir::Values totals = contractor.contract(*multiplier, batch_, rows_, columns_, turn);
        if (tile_.in_thirds) {
            totals = mend_totals(writer_, totals, [&] {
                const ProductTile plain = tile_.without_units();
                const auto by_threads = thread_multiplier_like(writer_, contraction, *multiplier);
                return Contractor(writer_, contraction, plain, plain.columns, plain.depth)
                    .contract(*by_threads, batch_, rows_, columns_);
            });
        }
        write_results(*multiplier, {totals});
    }

    Window window_over(const ExprList& variables) const {
        Window window{Joined::over(layout_.head, variables, layout_.tiling.box)};
        for (size_t i = 0; i < variables.size(); ++i) {
            const size_t axis = axis_of(layout_.head, variables[i]);
            window.axes.extents[i] = pipeline_.number(group_.tile[axis]);
            window.lasts.push_back(pipeline_.region(group_.head.stage).box[axis].high);
        }
        return window;
    }

    void write_result(const Multiplier& multiplier, const RunningPass::State& state, size_t row, size_t column) {
        const KernelWriter::Scope scope(writer_);
        writer_.define(product_.total, state.totals[row * multiplier.columns.size() + column]);
        if (product_.running) {
            writer_.define(product_.running->peak, state.peaks[row]);
            for (size_t i = 0; i < state.sums.size(); ++i)
                writer_.define(product_.running->sums[i].total, state.sums[i][row]);
        }
        const Place place =
            columns_.axes.place(multiplier.columns[column], rows_.axes.place(multiplier.rows[row], batch_));
        Point point;
        for (const Expr variable : layout_.head.variables) point.push_back(pipeline_.sym(place.at(variable)));
        store_result(writer_, group_.head.stage, point, at(pipeline_, product_.result, place), column == 0);
    }

    void write_results(Multiplier& multiplier, RunningPass::State state) {
        // A running pass has had to arrange the totals of subgroups at each step.
        if (!product_.running || tile_.units != MatrixUnits::Subgroups)
            state.totals = multiplier.arrange(std::move(state.totals), layout_.head.type,
                                              has_aligned_rows(pipeline_, writer_.lowering.machine, group_.head.stage));
        const size_t run = columns_.keeps_together(multiplier.run) ? multiplier.run : 1;
        const auto write_rows = [&](bool is_narrow) {
            for (size_t row = 0; row < multiplier.rows.size(); ++row) {
                writer_.when(writer_.all_hold(rows_.conditions(multiplier.rows[row])), [&] {
                    for (size_t first = 0; first < multiplier.columns.size(); first += run) {
                        writer_.when(
                            writer_.all_hold(is_narrow ? columns_.conditions(multiplier.columns[first]) : Syms{}), [&] {
                                for (size_t column = first; column < first + run; ++column)
                                    write_result(multiplier, state, row, column);
                            });
                    }
                });
            }
        };
        writer_.branch(
            writer_.all_hold(columns_.conditions(pipeline_.number(tile_.columns - 1))), [&] { write_rows(false); },
            [&] { write_rows(true); });
    }

    KernelWriter writer_;
    Pipeline& pipeline_;
    const Group& group_;
    const Layout& layout_;
    const Product& product_;
    ProductTile tile_;
    Window rows_;
    Window columns_;
    Place batch_;  ///< The tile's first element.
};

}  // namespace

void lower_gpu_product(Lowering& lowering, const Group& group, const Layout& layout) {
    auto product = find_product(lowering.pipeline, layout.head);
    if (!product) WEFT_UNREACHABLE("only a product has a depth");
    pack_terms(lowering.pipeline, lowering.machine, product->contraction);
    ProductWriter(lowering, group, layout, *product).write();
}

}  // namespace weft::lower
