#include "compiler/check/kernel/tile_group.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/matrix.h"

namespace weft::check {
namespace {

using ir::Term;
using ir::Value;
using ir::Values;
using ir::flag::kPlain;

constexpr int kPieceBytes = 16;
constexpr int kAcross = 4;  // Threads that share a row.
constexpr int kBlock = 16;  // The side of what one `load_fragments` takes.

Term plus(Term a, int b) { return a.op(Op::Add, a.like(b), kPlain); }
Term scaled(Term a, int factor, Term rest) { return a.op(Op::Mul, a.like(factor), kPlain).op(Op::Add, rest, kPlain); }

}  // namespace

int TileGroup::threads() const {
    const auto [x, y, z] = builder_.kernel().group;
    return static_cast<int>(x * y * z);
}

Term TileGroup::thread() const {
    Term number{&builder_, builder_.i32(0)};
    for (uint32_t axis = 3; axis-- > 0;) {
        const auto size = static_cast<int>(builder_.kernel().group[axis]);
        if (size > 1) number = scaled(number, size, number.with(builder_.leaf(Op::LocalId, axis)));
    }
    return number;
}

Term TileGroup::raw_row(int slot) const {
    return plus(scaled(thread() >> 5, kBlock, (thread() & 31) >> 2), slot / 2 * rows_in_round() + slot % 2 * 8);
}

Term TileGroup::raw_column(int slot) const { return plus((thread() & 3) << 1, slot / 2 * 8 + slot % 2); }

Term TileGroup::row(TileShape shape, Slot slot) const {
    const Term raw = raw_row(slot.row);
    return shape.rows == 1                     ? raw.like(0)
           : shape.rows % rows_in_round() == 0 ? raw
                                               : raw.op(Op::Min, raw.like(shape.rows - 1));
}

Term TileGroup::column(TileShape shape, Slot slot) const {
    const Term raw = raw_column(slot.column);
    return shape.columns == 1       ? raw.like(0)
           : shape.columns % 8 == 0 ? raw
                                    : raw.op(Op::Min, raw.like(shape.columns - 1));
}

Term TileGroup::owns(TileShape shape, Slot slot) const {
    const Term always{&builder_, builder_.boolean(true)};
    return (shape.rows % rows_in_round() == 0 ? always : raw_row(slot.row).below(shape.rows)) &
           (shape.columns % 8 == 0 ? always : raw_column(slot.column).below(shape.columns));
}

std::vector<TileGroup::Slot> TileGroup::slots_of(TileShape shape) const {
    const int rows = shape.rows == 1 ? 1 : (shape.rows + rows_in_round() - 1) / rows_in_round() * 2;
    std::vector<Slot> slots;
    for (int i = 0; i < rows * column_slots(shape); ++i)
        slots.push_back({i / column_slots(shape), i % column_slots(shape)});
    return slots;
}

Value TileGroup::held(const Tile& tile, Slot slot) const {
    return tile.slots[(tile.shape.rows == 1 ? 0 : slot.row) * column_slots(tile.shape) +
                      (tile.shape.columns == 1 ? 0 : slot.column)];
}

Value TileGroup::offset(Term line, int pitch, Term within) const {
    return scaled(line, pitch, within).cast(Type::Index, kPlain);
}

ir::BufferId TileGroup::scratch(Type type, int side, int elements) {
    std::vector<ir::Buffer>& buffers = builder_.kernel().buffers;
    const auto [found, is_new] = scratch_.try_emplace({type, side}, buffers.size());
    if (is_new) buffers.push_back({"tile", type, ir::Space::Shared, true, kPieceBytes});
    buffers[found->second].size = std::max<uint32_t>(buffers[found->second].size, elements);
    return found->second;
}

/// Each thread joins its own slots, and then the parts of all the threads along the axis.
Tile TileGroup::reduce(const Tile& tile, graph::Reduction reduction, int axis) {
    const Type element = builder_.type_of(tile.slots[0]);
    const Type type = is_half(element) ? Type::F32 : element;
    const Op op = graph::combiner_of(reduction, type);
    const Value identity = builder_.constant(graph::identity_of(reduction, type));
    const auto number = [&](Slot slot) { return axis == 0 ? slot.column : slot.row; };
    Tile result{axis == 0 ? TileShape{1, tile.shape.columns} : TileShape{tile.shape.rows, 1}};
    const std::vector<Slot> results = slots_of(result.shape);
    result.slots.assign(results.size(), identity);
    for (const Slot slot : slots_of(tile.shape)) {
        const Value term = builder_.select(owns(tile.shape, slot), builder_.cast(type, held(tile, slot)), identity);
        result.slots[number(slot)] = builder_.op(op, {result.slots[number(slot)], term});
    }

    const int length = axis == 0 ? tile.shape.columns : tile.shape.rows;
    const int count = axis == 0 ? threads() / kAcross : kAcross;
    const ir::BufferId parts = scratch(type, 0, length * count);
    builder_.barrier();
    for (const Slot slot : results) {
        const Term place = axis == 0 ? raw_column(slot.column) : raw_row(slot.row);
        builder_.store(parts, offset(axis == 0 ? thread() >> 2 : thread() & 3, length, place), place.below(length),
                       result.slots[number(slot)]);
    }
    builder_.barrier();
    result.slots = builder_.for_loop(
        builder_.i32(0), builder_.i32(count), builder_.i32(1), Values(results.size(), identity),
        [&](Value part, Values totals) {
            for (const Slot slot : results) {
                const Term place = axis == 0 ? column(result.shape, slot) : row(result.shape, slot);
                totals[number(slot)] = builder_.op(
                    op, {totals[number(slot)],
                         builder_.load(parts, offset(place.with(part), length, place), builder_.boolean(true))});
            }
            return totals;
        });
    for (Value& total : result.slots) total = builder_.cast(element, total);
    return result;
}

/// A piece of padding keeps the rows in different banks.
TileGroup::Panel TileGroup::panel_for(TileShape shape, Type type, int side) {
    const int piece = kPieceBytes / bytes_of(type);
    const int pitch = (shape.columns + piece - 1) / piece * piece + piece;
    return {shape, scratch(type, side, shape.rows * pitch), pitch};
}

TileGroup::Panel TileGroup::stage(const Tile& tile, int side) {
    const Panel panel = panel_for(tile.shape, builder_.type_of(tile.slots[0]), side);
    for (const Slot slot : slots_of(tile.shape))
        builder_.store(panel.buffer, offset(raw_row(slot.row), panel.pitch, raw_column(slot.column)),
                       owns(tile.shape, slot), held(tile, slot));
    return panel;
}

TileGroup::Panel TileGroup::stage(TileShape shape, Type type, int side, Value is_inside, Source source) {
    const Panel panel = panel_for(shape, type, side);
    const auto copy = [&](int run, bool inside) {
        builder_.repeat(thread(), builder_.i32(shape.rows * shape.columns / run), builder_.i32(threads()),
                        [&](Value number) {
                            const Term piece{&builder_, number};
                            const Term line = piece.op(Op::Div, piece.like(shape.columns / run), kPlain);
                            const Term first =
                                scaled(piece.op(Op::Rem, piece.like(shape.columns / run), kPlain), run, piece.like(0));
                            Values values;
                            for (int i = 0; i < run; ++i) values.push_back(source(line, plus(first, i), inside));
                            for (int i = 0; i < run; ++i)
                                builder_.store(panel.buffer, offset(line, panel.pitch, plus(first, i)),
                                               builder_.boolean(true), values[i]);
                        });
        return Values{};
    };
    const auto run_of = [&](int bytes) { return std::gcd(shape.columns, std::max(bytes / bytes_of(type), 1)); };
    builder_.if_else(
        is_inside, [&] { return copy(run_of(kPieceBytes), true); }, [&] { return copy(run_of(4), false); });
    return panel;
}

Values TileGroup::multiply_on_threads(const Panel& left, const Panel& right, const Tile& totals) {
    const Type type = builder_.type_of(totals.slots[0]);
    const std::vector<Slot> slots = slots_of(totals.shape);
    return builder_.for_loop(
        builder_.i32(0), builder_.i32(left.shape.columns), builder_.i32(1), totals.slots,
        [&](Value number, Values sums) {
            const Term k{&builder_, number};
            const auto load = [&](const Panel& panel, Term line, Term within) {
                return builder_.cast(
                    type, builder_.load(panel.buffer, offset(line, panel.pitch, within), builder_.boolean(true)));
            };
            Values of_rows;
            Values of_columns;
            for (size_t i = 0; i < slots.size(); ++i) {
                if (slots[i].column == 0) of_rows.push_back(load(left, row(totals.shape, slots[i]), k));
                if (slots[i].row == 0) of_columns.push_back(load(right, k, column(totals.shape, slots[i])));
                sums[i] = builder_.op(
                    Op::Add, {sums[i], builder_.op(Op::Mul, {of_rows[slots[i].row], of_columns[slots[i].column]})});
            }
            return sums;
        });
}

Values TileGroup::multiply_on_units(const Panel& left, const Panel& right, Tile totals) {
    const Type type = builder_.kernel().buffers[left.buffer].type;
    const auto load = [&](const Panel& panel, Term line, int first, uint8_t traits) {
        const ir::MatrixForm form{type, traits, static_cast<uint8_t>(panel.buffer)};
        const Value at = offset(line, panel.pitch, plus((thread() & kBlock) >> 1, first));
        return builder_.emit({.op = Op::LoadFragments, .immediate = form.immediate(), .operands = {at}},
                             std::vector(4, Type::U32));
    };
    const int width = column_slots(totals.shape);
    for (int k = 0; k < left.shape.columns; k += kBlock) {
        Values of_columns;
        for (int first = 0; first < right.shape.columns; first += kBlock) {
            const Values two = load(right, plus(thread() & 15, k), first, ir::MatrixForm::kLeftTurned);
            of_columns.insert(of_columns.end(), two.begin(), two.end());
        }
        for (int round = 0; round * rows_in_round() < left.shape.rows; ++round) {
            const Term line = plus(scaled(thread() >> 5, kBlock, thread() & 15), round * rows_in_round());
            const Values of_rows = load(left, line.op(Op::Min, line.like(left.shape.rows - 1)), k, 0);
            for (int i = 0; i < width; i += 2) {
                Value* upper = &totals.slots[2 * round * width + i];
                Values operands = of_rows;
                operands.insert(operands.end(),
                                {of_columns[i], of_columns[i + 1], upper[0], upper[1], upper[width], upper[width + 1]});
                const Values sums = builder_.emit(
                    {.op = Op::MultiplyFragments, .immediate = ir::MatrixForm{type}.immediate(), .operands = operands},
                    std::vector(4, Type::F32));
                for (int j = 0; j < 4; ++j) upper[j / 2 * width + j % 2] = sums[j];
            }
        }
    }
    return totals.slots;
}

Tile TileGroup::multiply_add(const Panel& left, const Panel& right, Tile totals) {
    const Type type = builder_.kernel().buffers[left.buffer].type;
    const bool suits_units = is_half(type) && builder_.kernel().buffers[right.buffer].type == type &&
                             builder_.type_of(totals.slots[0]) == Type::F32 && left.shape.rows > 1 &&
                             left.shape.columns % kBlock == 0 && right.shape.columns % kBlock == 0 &&
                             builder_.kernel().buffers.size() < 128;  // A form names its buffer in a byte.
    totals.slots = builder_.if_else(
        suits_units ? builder_.leaf(Op::HasMatrixUnits) : builder_.boolean(false),
        [&] { return multiply_on_units(left, right, totals); },
        [&] { return multiply_on_threads(left, right, totals); });
    return totals;
}

}  // namespace weft::check
