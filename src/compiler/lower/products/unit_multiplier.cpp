// Matrix units multiply blocks of 16 rows for a warp. Of each 8 columns, a thread holds two, in two rows.
#include "compiler/ir/matrix.h"
#include "compiler/lower/products/multiplier.h"

namespace weft::lower {
namespace {

using ir::MatrixForm;
using ir::Values;

constexpr int kStepBytes = 32;

class UnitMultiplier : public Multiplier {
  public:
    UnitMultiplier(KernelWriter& writer, const ProductTile& tile, int width, bool whole_rows)
        : writer_(writer),
          builder_(writer.builder),
          by_groups_(tile.units == MatrixUnits::WarpGroups),
          down_(tile.threads / 32) {
        int across = 1;
        // A warp loads its own fragments, and loads fewest for a square.
        while (!whole_rows && !by_groups_ && down_ > 1 && tile.rows / down_ < width / across) {
            down_ /= 2;
            across *= 2;
        }
        const Sym thread = thread_of(writer);
        lane_ = thread % 32;
        first_row_ = thread / 32 % down_ * 16;
        first_column_ = thread / 32 / down_ * (width / across);
        for (int i = 0; i < tile.rows / down_ / 8; ++i)
            rows.push_back(first_row_ + i / 2 * 16 * down_ + i % 2 * 8 + lane_ / 4);
        for (int i = 0; i < width / across / 4; ++i)
            columns.push_back(first_column_ + i / 2 * 8 + lane_ % 4 * 2 + i % 2);
        run = 2;
        if (by_groups_) first_row_ = warp_group_of(writer, tile.threads) * 64;
    }

    Values multiply(const Operands& left, const Operands& right, int depth, Sym, Values totals) override {
        if (left.panels[0].type() == Type::F64) return multiply_doubles(left, right, depth, std::move(totals));
        const auto operand = [&](int block, int k) {
            const Sym row = first_row_ + block * 16 * down_;
            if (by_groups_) return Values{left.panels[0].offset(left.stage, row, left.first + k)};
            return load_fragments(left, row, k, lane_ / 8 % 2, lane_ / 16);
        };
        return multiply_blocks(&left.panels[0], operand, right, depth, std::move(totals));
    }

    Values multiply_held(const Values& left, const Operands& right, Values totals) override {
        const size_t in_row = left.size() / rows.size();
        Values pairs;
        for (size_t i = 0; i < left.size(); i += 2)
            pairs.push_back(builder_.emit({.op = Op::PackPair, .operands = {left[i], left[i + 1]}}, {Type::U32})[0]);
        const auto operand = [&](int block, int k) {
            const size_t first = block * in_row + k / 8;
            return Values{pairs[first], pairs[first + in_row / 2], pairs[first + 1], pairs[first + in_row / 2 + 1]};
        };
        return multiply_blocks(nullptr, operand, right, static_cast<int>(in_row * 4), std::move(totals));
    }

    Values await(Values totals, int pending) override {
        if (!by_groups_) return totals;
        return builder_.emit({.op = Op::AwaitPanels, .immediate = static_cast<uint64_t>(pending), .operands = totals},
                             builder_.types_of(totals));
    }

    /// The four lanes that share a row trade runs of two, until each holds runs of eight. A warp's store of 16-bit
    /// pairs would fill only half of each sector that it touches.
    Values arrange(Values totals, Type stored, bool is_aligned) override {
        constexpr int kLongestRun = 8;
        if (!is_aligned || bytes_of(stored) > 2 || columns.size() % kLongestRun != 0) return totals;
        for (; run < kLongestRun; run *= 2) {
            // Of each two runs, the lower lane gets both lanes' first, and the upper lane their second.
            const ir::Value is_upper = writer_.all_hold({lane_ / (run / 2) % 2 - 1});
            const ir::Value other = builder_.op(Op::Xor, {writer_.coordinate(lane_), builder_.i32(run / 2)});
            for (size_t low = 0; low < totals.size(); ++low) {
                if (low / run % 2 == 1) continue;
                const size_t high = low + run;
                const ir::Value got = shuffle(builder_.select(is_upper, totals[low], totals[high]), other);
                totals[low] = builder_.select(is_upper, got, totals[low]);
                totals[high] = builder_.select(is_upper, totals[high], got);
            }
        }
        for (int64_t i = 0; i < std::ssize(columns); ++i)
            columns[i] = first_column_ + (lane_ % 4 + i / run * 4) * run + i % run;
        return totals;
    }

    Values join_rows(Op op, Values values) override {
        for (const int distance : {1, 2}) {
            const ir::Value other = builder_.op(Op::Xor, {writer_.coordinate(lane_), builder_.i32(distance)});
            for (ir::Value& value : values) value = builder_.op(op, {value, shuffle(value, other)});
        }
        return values;
    }

  private:
    ir::Value shuffle(ir::Value value, ir::Value lane) {
        return builder_.emit({.op = Op::SubgroupShuffle, .operands = {value, lane}}, {builder_.type_of(value)})[0];
    }

    /// Four blocks of 8 positions by 16 bytes. `far` and `deep` say, as 0 or 1, in which of them this lane's line lies.
    Values load_fragments(const Operands& operands, Sym position, int k, Sym far, Sym deep) {
        const Panel& panel = operands.panels[0];
        const Sym zero = writer_.pipeline.number(0);
        const ir::Value offset = panel.offset(
            operands.stage, position + far * 8 + (panel.is_turned() ? zero : lane_ % 8),
            operands.first + k + deep * (16 / bytes_of(panel.type())) + (panel.is_turned() ? lane_ % 8 : zero));
        const MatrixForm form{panel.type(), panel.is_turned() ? MatrixForm::kLeftTurned : uint8_t{0},
                              static_cast<uint8_t>(panel.buffer())};
        return builder_.emit({.op = Op::LoadFragments, .immediate = form.immediate(), .operands = {offset}},
                             std::vector(4, Type::U32));
    }

    /// Passes the totals of some eights of columns through one instruction.
    void update(ir::Instruction instruction, int block, size_t first_eight, size_t eights, Values& totals) {
        std::vector<size_t> slots;
        for (size_t i = 0; i < eights * 4; ++i)
            slots.push_back((block * size_t{2} + i / 2 % 2) * columns.size() + (first_eight + i / 4) * 2 + i % 2);
        for (const size_t slot : slots) instruction.operands.push_back(totals[slot]);
        const Values results =
            builder_.emit(std::move(instruction), std::vector(slots.size(), builder_.type_of(totals[0])));
        for (size_t i = 0; i < slots.size(); ++i) totals[slots[i]] = results[i];
    }

    /// Each lane loads its own operands. Of a line's terms it takes four neighbours, two for each instruction.
    Values multiply_doubles(const Operands& left, const Operands& right, int depth, Values totals) {
        constexpr int kLine = kPanelLineBytes / sizeof(double);
        const auto load_two = [&](const Operands& operands, Sym position, int k) {
            const Sym own = operands.first + lane_ % 4 * 4 + k;
            return std::array{operands.panels[0].load(operands.stage, position, own),
                              operands.panels[0].load(operands.stage, position, own + 1)};
        };
        for (int pair = 0; pair < depth / 8; ++pair) {
            const int k = pair / 2 * kLine + pair % 2 * 2;
            std::vector<std::array<ir::Value, 2>> of_rows;
            std::vector<std::array<ir::Value, 2>> of_columns;
            for (const Sym row : rows) of_rows.push_back(load_two(left, row, k));
            for (int64_t eight = 0; eight < std::ssize(columns) / 2; ++eight)
                of_columns.push_back(load_two(right, first_column_ + eight * 8 + lane_ / 4, k));
            for (size_t row = 0; row < rows.size(); row += 2) {
                const auto [upper, lower] = std::pair(of_rows[row], of_rows[row + 1]);
                for (size_t eight = 0; eight < of_columns.size(); ++eight) {
                    const auto [first, second] = of_columns[eight];
                    update({.op = Op::MultiplyFragments,
                            .immediate = MatrixForm{Type::F64}.immediate(),
                            .operands = {upper[0], lower[0], upper[1], lower[1], first, second}},
                           static_cast<int>(row / 2), eight, 1, totals);
                }
            }
        }
        return totals;
    }

    static MatrixForm form_of(const Panel* left, const Panel& right) {
        MatrixForm form{.type = right.type(),
                        .right = static_cast<uint8_t>(right.buffer()),
                        .right_lines = static_cast<uint16_t>(right.lines())};
        if (right.is_turned()) form.traits |= MatrixForm::kRightTurned;
        if (left == nullptr) {
            form.traits |= MatrixForm::kLeftInRegisters;
            return form;
        }
        if (left->is_turned()) form.traits |= MatrixForm::kLeftTurned;
        form.left = static_cast<uint8_t>(left->buffer());
        form.left_lines = static_cast<uint16_t>(left->lines());
        return form;
    }

    Values multiply_blocks(const Panel* left, FunctionRef<Values(int block, int k)> left_operand, const Operands& right,
                           int depth, Values totals) {
        const Panel& panel = right.panels[0];
        const int step = kStepBytes / bytes_of(panel.type());
        const auto blocks = static_cast<int>(rows.size() / 2);
        const size_t eights = columns.size() / 2;
        for (int k = 0; k < depth; k += step) {
            Values fragments;
            for (size_t eight = 0; eight < eights && !by_groups_; eight += 2) {
                const Values two = load_fragments(right, first_column_ + static_cast<int64_t>(eight * 8), k, lane_ / 16,
                                                  lane_ / 8 % 2);
                fragments.insert(fragments.end(), two.begin(), two.end());
            }
            for (int block = 0; block < blocks; ++block) {
                MatrixForm form = form_of(left, panel);
                Values operands = left_operand(block, k);
                if (by_groups_) {
                    if (k == 0) form.traits |= MatrixForm::kOpens;
                    if (k + step == depth && block + 1 == blocks) form.traits |= MatrixForm::kCloses;
                    operands.push_back(panel.offset(right.stage, writer_.pipeline.number(0), right.first + k));
                    update({.op = Op::MultiplyPanels, .immediate = form.immediate(), .operands = operands}, block, 0,
                           eights, totals);
                    continue;
                }
                for (size_t eight = 0; eight < eights; ++eight) {
                    operands.resize(4);
                    operands.insert(operands.end(), {fragments[eight * 2], fragments[eight * 2 + 1]});
                    update({.op = Op::MultiplyFragments, .immediate = form.immediate(), .operands = operands}, block,
                           eight, 1, totals);
                }
            }
        }
        return totals;
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    bool by_groups_;
    int down_;  ///< Warps, one below another.
    Sym lane_;
    Sym first_row_;  ///< Of the warp, or of its group of four.
    Sym first_column_;
};

}  // namespace

Sym warp_group_of(KernelWriter& writer, int threads) {
    const Sym own = thread_of(writer) / 128;
    if (threads == 128) return own;
    const ir::Instruction shuffle{.op = Op::SubgroupShuffle,
                                  .operands = {writer.coordinate(own), writer.builder.i32(0)}};
    return writer.bind("group", writer.builder.emit(shuffle, {Type::I32})[0], {0, threads / 128 - 1});
}

std::unique_ptr<Multiplier> unit_multiplier(KernelWriter& writer, const ProductTile& tile, int columns,
                                            bool whole_rows) {
    return std::make_unique<UnitMultiplier>(writer, tile, columns, whole_rows);
}

}  // namespace weft::lower
