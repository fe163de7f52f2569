// Vulkan's cooperative matrices multiply blocks of 16 x 16 for a subgroup of 32 threads.
#include "compiler/ir/matrix.h"
#include "compiler/lower/products/multiplier.h"

namespace weft::lower {
namespace {

using ir::MatrixForm;
using ir::Values;

constexpr int kSide = 16;
constexpr int kLanes = 32;
constexpr int kHeld = kSide * kSide / kLanes;

class SubgroupMultiplier : public Multiplier {
  public:
    SubgroupMultiplier(KernelWriter& writer, const ProductTile& tile, int width, bool whole_rows)
        : writer_(writer), thread_(thread_of(writer)) {
        int down = tile.threads / kLanes;
        int across = 1;
        for (; !whole_rows && down > 1 && tile.rows / down < width / across; down /= 2) across *= 2;
        first_row_ = thread_ / kLanes % down * (tile.rows / down);
        first_column_ = thread_ / kLanes / down * (width / across);
        for (int row = 0; row < tile.rows / down; row += kSide) rows.push_back(first_row_ + row + thread_ % kLanes / 2);
        for (int i = 0; i < width / across / 2; ++i)
            columns.push_back(first_column_ + i / kHeld * kSide + thread_ % 2 * kHeld + i % kHeld);
        run = kHeld;
    }

    Values multiply(const Operands& left, const Operands& right, int depth, Sym, Values totals) override {
        const Panel& a = left.panels[0];
        const Panel& b = right.panels[0];
        const MatrixForm form{Type::F16,
                              static_cast<uint8_t>((a.is_turned() ? MatrixForm::kLeftTurned : 0) |
                                                   (b.is_turned() ? MatrixForm::kRightTurned : 0)),
                              static_cast<uint8_t>(a.buffer()),
                              static_cast<uint8_t>(b.buffer()),
                              static_cast<uint16_t>(a.pitch()),
                              static_cast<uint16_t>(b.pitch())};
        const auto width = std::ssize(columns);
        for (int k = 0; k < depth; k += kSide) {
            for (int64_t first = 0; first < std::ssize(totals); first += kHeld) {
                Values operands = {
                    a.offset(left.stage, first_row_ + first / width * kSide, left.first + k),
                    b.offset(right.stage, first_column_ + first % width / kHeld * kSide, right.first + k)};
                operands.insert(operands.end(), &totals[first], &totals[first] + kHeld);
                const Values sums =
                    writer_.builder.emit({.op = Op::MultiplyTiles, .immediate = form.immediate(), .operands = operands},
                                         std::vector(kHeld, Type::F32));
                std::ranges::copy(sums, &totals[first]);
            }
        }
        return totals;
    }

    /// A block at a time, through shared memory.
    Values arrange(ir::Values totals, Type, bool) override {
        ir::Builder& builder = writer_.builder;
        if (!blocks_)
            blocks_ = writer_.add_shared("blocks", Type::F32,
                                         writer_.pipeline.number(int64_t{writer_.kernel.group[0]} * kHeld));
        const ir::BufferId blocks = *blocks_;
        const MatrixForm form{.left = static_cast<uint8_t>(blocks), .left_lines = kSide};
        for (size_t first = 0; first < totals.size(); first += kHeld) {
            Values operands = {writer_.offset(thread_ / kLanes * (kSide * kSide))};
            operands.insert(operands.end(), &totals[first], &totals[first] + kHeld);
            builder.barrier();
            builder.emit({.op = Op::StoreTile, .immediate = form.immediate(), .operands = operands}, {});
            builder.barrier();
            for (int i = 0; i < kHeld; ++i)
                totals[first + i] = builder.load(blocks, writer_.offset(thread_ * kHeld + i), builder.boolean(true));
        }
        return totals;
    }

    Values await(Values totals, int) override { return totals; }
    Values multiply_held(const Values&, const Operands&, Values) override { WEFT_UNREACHABLE("its layout is unknown"); }

    Values join_rows(Op op, Values values) override {
        ir::Builder& builder = writer_.builder;
        const ir::Value other = builder.op(Op::Xor, {writer_.coordinate(thread_ % kLanes), builder.i32(1)});
        for (ir::Value& value : values)
            value = builder.op(
                op, {value, builder.emit({.op = Op::SubgroupShuffle, .operands = {value, other}}, {Type::F32})[0]});
        return values;
    }

  private:
    KernelWriter& writer_;
    Sym thread_;
    Sym first_row_;
    Sym first_column_;
    std::optional<ir::BufferId> blocks_;
};

}  // namespace

std::unique_ptr<Multiplier> subgroup_multiplier(KernelWriter& writer, const ProductTile& tile, int columns,
                                                bool whole_rows) {
    return std::make_unique<SubgroupMultiplier>(writer, tile, columns, whole_rows);
}

}  // namespace weft::lower
