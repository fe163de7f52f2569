// Each thread multiplies a block of rows and columns in its own registers.
#include <algorithm>
#include <cmath>

#include "compiler/lower/products/multiplier.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft::lower {
namespace {

/// Runs of four are dealt round the threads, so that a warp's wide loads from a panel meet in no bank.
Syms deal(Sym thread, int threads, int count) {
    const int run = std::min(count, 4);
    Syms positions;
    for (int i = 0; i < count; ++i) positions.push_back((thread + i / run * threads) * run + i % run);
    return positions;
}

class ThreadMultiplier : public Multiplier {
  public:
    ThreadMultiplier(KernelWriter& writer, const Contraction& contraction, const ProductTile& tile, int width,
                     int narrowest)
        : writer_(writer), contraction_(contraction), height_(tile.rows) {
        const int block_columns = power_at_least(std::sqrt(tile.rows * tile.columns / tile.threads));
        across_ = std::clamp(tile.columns / block_columns, std::max(tile.threads / tile.rows, 1),
                             std::min(tile.threads, narrowest));
        const int down = tile.threads / across_;
        // A warp of 8 by 4 loads less than one that lies along a row.
        const int warp_across = down >= 4 ? std::min(across_, 8) : across_;
        const int warp_down = std::clamp(32 / warp_across, 1, down);
        const Sym thread = thread_of(writer);
        const Sym warp = thread / (warp_across * warp_down);
        x_ = writer.let("x", warp % (across_ / warp_across) * warp_across + thread % warp_across);
        const Sym y = writer.let("y", warp / (across_ / warp_across) * warp_down + thread / warp_across % warp_down);
        rows = deal(y, down, tile.rows / down);
        columns = deal(x_, across_, width / across_);
        run = std::min(width / across_, 4);
    }

    ThreadMultiplier(KernelWriter& writer, const Contraction& contraction, const Multiplier& other)
        : Multiplier(other), writer_(writer), contraction_(contraction) {}

    ir::Values multiply(const Operands& left, const Operands& right, int depth, Sym count, ir::Values totals) override {
        const auto add_terms = [&](Sym k, ir::Values carried) {
            const std::vector<ir::Values> of_rows = load(left, rows, k);
            const std::vector<ir::Values> of_columns = load(right, columns, k);
            for (size_t i = 0; i < carried.size(); ++i)
                carried[i] = add_term(writer_, contraction_, carried[i], of_rows[i / columns.size()],
                                      of_columns[i % columns.size()]);
            return carried;
        };
        constexpr int kMostTogether = 16;
        const Sym zero = writer_.pipeline.number(0);
        if (!contraction_.is_sum_of_products && count.number() != depth)
            return writer_.carry(zero, count, 1, totals, add_terms);
        const auto add_several = [&](Sym first, ir::Values carried) {
            for (int k = 0; k < std::min(depth, kMostTogether); ++k) carried = add_terms(first + k, std::move(carried));
            return carried;
        };
        return depth <= kMostTogether ? add_several(zero, totals)
                                      : writer_.carry(zero, zero + depth, kMostTogether, totals, add_several);
    }

    ir::Values multiply_held(const ir::Values&, const Operands&, ir::Values) override {
        WEFT_UNREACHABLE("a thread holds only part of a row");
    }

    ir::Values await(ir::Values totals, int) override { return totals; }

    ir::Values join_rows(Op op, ir::Values values) override {
        ir::Builder& builder = writer_.builder;
        if (!parts_)
            parts_ = writer_.add_shared("parts", Type::F32, writer_.pipeline.number(int64_t{height_} * across_));
        const auto offset = [&](size_t row, Sym x) { return writer_.offset(x * height_ + rows[row]); };
        builder.barrier();
        for (size_t row = 0; row < rows.size(); ++row)
            builder.store(*parts_, offset(row, x_), builder.boolean(true), values[row]);
        builder.barrier();
        for (int x = 0; x < across_; ++x) {
            for (size_t row = 0; row < rows.size(); ++row) {
                const ir::Value part =
                    builder.load(*parts_, offset(row, writer_.pipeline.number(x)), builder.boolean(true));
                values[row] = x == 0 ? part : builder.op(op, {values[row], part});
            }
        }
        return values;
    }

  private:
    static std::vector<ir::Values> load(const Operands& operands, const Syms& positions, Sym k) {
        std::vector<ir::Values> values(positions.size());
        for (const Panel& panel : operands.panels) {
            for (size_t i = 0; i < positions.size(); ++i)
                values[i].push_back(panel.load(operands.stage, positions[i], operands.first + k));
        }
        return values;
    }

    KernelWriter& writer_;
    const Contraction& contraction_;
    int height_ = 0;
    int across_ = 1;
    Sym x_;
    std::optional<ir::BufferId> parts_;
};

}  // namespace

std::unique_ptr<Multiplier> thread_multiplier(KernelWriter& writer, const Contraction& contraction,
                                              const ProductTile& tile, int columns, int narrowest) {
    return std::make_unique<ThreadMultiplier>(writer, contraction, tile, columns, narrowest);
}

std::unique_ptr<Multiplier> thread_multiplier_like(KernelWriter& writer, const Contraction& contraction,
                                                   const Multiplier& other) {
    return std::make_unique<ThreadMultiplier>(writer, contraction, other);
}

}  // namespace weft::lower
