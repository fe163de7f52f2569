// An expression of tiles is checked as a scalar one, once for each of a thread's slots. What the group does together
// in it is done first.
#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/kernel/lowering.h"
#include "compiler/check/limits.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ir::Term;

std::string spelled(TileShape shape) { return fmt::format("{} x {}", shape.rows, shape.columns); }

TileShape stretched(TileShape a, TileShape b, Location location) {
    const auto agree = [](int x, int y) { return x == y || x == 1 || y == 1; };
    if (!agree(a.rows, b.rows) || !agree(a.columns, b.columns)) {
        fail(location, fmt::format("a tile of {} does not match one of {}", spelled(b), spelled(a)),
             "each axis must have the same length, or 1");
    }
    return {std::max(a.rows, b.rows), std::max(a.columns, b.columns)};
}

}  // namespace

bool Lowering::mentions_tiles(const Expression& expression) {
    const Builtin* builtin = builtin_of(expression);
    if (builtin != nullptr && builtin->is_for_tiles()) return true;
    const Symbol* symbol = expression.kind == Expression::Kind::Name ? scope_->find(expression.text) : nullptr;
    if (symbol != nullptr && symbol->kind == Symbol::Kind::Tile) return true;
    return std::ranges::any_of(expression.operands, [&](const Expression& part) { return mentions_tiles(part); });
}

/// Makes the tiles that built-ins give, and returns the expression's shape.
TileShape Lowering::prepare_tiles(const Expression& expression, TileCalls& calls) {
    const Context::Step step(context_, expression.location);
    if (const Builtin* builtin = builtin_of(expression);
        builtin != nullptr && builtin->is_for_tiles() && expression.kind == Expression::Kind::Call)
        return (calls[&expression] = tile_call(*builtin, expression)).shape;
    const Symbol* symbol = expression.kind == Expression::Kind::Name ? scope_->find(expression.text) : nullptr;
    if (symbol != nullptr && symbol->kind == Symbol::Kind::Tile) return named_tiles_[symbol->id].tile.shape;
    TileShape shape;
    for (const Expression& part : expression.operands)
        shape = stretched(shape, prepare_tiles(part, calls), part.location);
    return shape;
}

Tile Lowering::tile_of(const Expression& expression, std::optional<TileShape> wanted,
                       FunctionRef<Id(const Value&, size_t)> settle) {
    TileCalls calls;
    const TileShape own = prepare_tiles(expression, calls);
    Tile tile{wanted.value_or(own)};
    if (stretched(tile.shape, own, expression.location) != tile.shape)
        fail(expression.location,
             fmt::format("this tile of {} does not fit one of {}", spelled(own), spelled(tile.shape)),
             "'tile_of(x, rows, columns)' makes a larger one");
    require_room(tile.shape, expression.location);
    for (const TileGroup::Slot slot : tile_group_.slots_of(tile.shape)) {
        const auto outer = std::exchange(in_tile_, InTile{slot, &calls, tile.shape != TileShape{}});
        tile.slots.push_back(settle(value(expression), tile.slots.size()));
        in_tile_ = outer;
    }
    return tile;
}

Tile Lowering::tile_of(const Expression& expression, std::optional<TileShape> wanted) {
    return tile_of(expression, wanted, [&](const Value& element, size_t) { return typed(element); });
}

void Lowering::require_room(TileShape shape, Location location) {
    const size_t slots = tile_group_.slots_of(shape).size();
    if (slots <= kMaxTileSlots) return;
    fail(location,
         fmt::format("a tile of {} gives each thread {} elements, and the limit is {}", spelled(shape), slots,
                     kMaxTileSlots),
         "use a smaller tile, or a larger group");
}

Id Lowering::tile_element(const Symbol& symbol, const Expression& name) {
    if (!in_tile_)
        fail(name.location, fmt::format("'{}' is a tile, not a scalar", name.text),
             "reduce it with 'tile_sum', 'tile_min' or 'tile_max', or store it with 'tile_store'");
    NamedTile& named = named_tiles_[symbol.id];
    const Id held = tile_group_.held(named.tile, in_tile_->slot);
    return named.is_variable ? variables_[held] : held;
}

void Lowering::tile_declaration(const ast::Statement& statement) {
    const Expression& target = statement.targets[0];
    Tile tile = tile_of(*statement.value, std::nullopt, [&](const Value& element, size_t) {
        return statement.type
                   ? convert(element, element_type(*statement.type, *scope_), fmt::format("'{}'", target.text))
                   : typed(element);
    });
    const bool is_variable = statement.kind == ast::Statement::Kind::Var;
    if (tile.shape == TileShape{}) {
        if (is_variable) return new_variable({target.text, target.location}, tile.slots[0]);
        scope_->bind(target.text, {Symbol::Kind::Local, target.location, tile.slots[0]});
        return;
    }
    for (size_t i = 0; is_variable && i < tile.slots.size(); ++i)
        variables_.push_back(std::exchange(tile.slots[i], variables_.size()));
    scope_->bind(target.text, {Symbol::Kind::Tile, target.location, static_cast<uint32_t>(named_tiles_.size())});
    named_tiles_.push_back({std::move(tile), is_variable});
}

void Lowering::tile_assignment(const ast::Statement& statement, Tile places) {
    const Expression& target = statement.targets[0];
    const Tile result = tile_of(*statement.value, places.shape, [&](const Value& operand, size_t slot) {
        const Id old = variables_[places.slots[slot]];
        return convert(statement.compound ? binary(*statement.compound, {target.location, old}, operand) : operand,
                       type_of(old), fmt::format("'{}'", target.text));
    });
    for (size_t i = 0; i < places.slots.size(); ++i) variables_[places.slots[i]] = result.slots[i];
}

TileShape Lowering::tile_shape(const Expression* rows, const Expression* columns) {
    const auto length = [&](const Expression* expression) {
        const int64_t count =
            expression != nullptr ? context_.constant_integer(*expression, *scope_, "a side of a tile") : 1;
        if (count < 1 || count > kMaxTileSide)
            fail(expression->location, fmt::format("a side of a tile is from 1 to {}, not {}", kMaxTileSide, count));
        return static_cast<int>(count);
    };
    return {length(rows), length(columns)};
}

Lowering::TileWindow Lowering::tile_window(const Expression& call, TileShape shape, bool for_writing) {
    const Expression& corner = call.operands[0];
    if (corner.kind != Expression::Kind::Index)
        fail(corner.location, fmt::format("'{}' starts from an element of an array", call.text), "write 'a[y, x]'");
    const ir::BufferId buffer = writable_if(for_writing, corner);
    const size_t rank = arrays_.at(buffer).shape.size();
    require_rank(corner, corner.operands[0].text, rank);
    if (rank < (shape.rows > 1 ? 2 : 1))
        fail(corner.location,
             fmt::format("'{}' has too few axes for a tile of {}", corner.operands[0].text, spelled(shape)),
             "a tile's rows and columns lie along an array's last two axes");
    TileWindow window{buffer, {}, yes_};
    for (size_t axis = 0; axis < rank; ++axis) {
        const Term first{&builder_, range_bound(value(corner.operands[axis + 1]))};
        const int length = axis + 1 == rank ? shape.columns : axis + 2 == rank ? shape.rows : 1;
        const Term last_start =
            first.with(length_value(arrays_.at(buffer).shape[axis])).op(Op::Sub, first.like(length), ir::flag::kPlain);
        window.corner.push_back(first);
        window.is_inside =
            first.with(window.is_inside) & first.like(0).op(Op::Le, first) & first.op(Op::Le, last_start);
    }
    builder_.location = call.location;
    return window;
}

Lowering::Element Lowering::in_window(const TileWindow& window, Term row, Term column, bool is_inside) {
    Element at{window.buffer, 0, yes_, window.corner};
    const size_t rank = at.subscripts.size();
    for (size_t axis = 0; axis < rank; ++axis) {
        Term i = row.with(at.subscripts[axis]);
        if (axis + 2 >= rank)
            at.subscripts[axis] = i = i.op(Op::Add, axis + 1 == rank ? column : row, is_inside ? ir::flag::kPlain : 0);
        if (!is_inside)
            at.guard = i.with(at.guard) & i.like(0).op(Op::Le, i) &
                       i.below(i.with(length_value(arrays_.at(window.buffer).shape[axis])));
    }
    at.offset = offset_of(at.buffer, at.subscripts);
    return at;
}

Tile Lowering::tile_load(const Expression& call) {
    Tile tile{tile_shape(&call.operands[1], &call.operands[2])};
    require_room(tile.shape, call.location);
    const TileWindow window = tile_window(call, tile.shape, false);
    const auto load = [&](bool is_inside) {
        Ids slots;
        for (const TileGroup::Slot slot : tile_group_.slots_of(tile.shape)) {
            const Element at =
                in_window(window, tile_group_.row(tile.shape, slot), tile_group_.column(tile.shape, slot), is_inside);
            slots.push_back(builder_.load(at.buffer, at.offset, at.guard));
        }
        return slots;
    };
    tile.slots = builder_.if_else(window.is_inside, [&] { return load(true); }, [&] { return load(false); });
    return tile;
}

void Lowering::tile_store(const Expression& call) {
    const Expression& corner = call.operands[0];
    const Type type =
        corner.kind == Expression::Kind::Index ? code_.buffers[buffer_named(corner.operands[0])].type : Type::F32;
    const Tile tile = tile_of(call.operands[1], std::nullopt, [&](const Value& element, size_t) {
        return corner.kind == Expression::Kind::Index ? convert(element, type, "an element of the array")
                                                      : typed(element);
    });
    const TileWindow window = tile_window(call, tile.shape, true);
    const auto store = [&](bool is_inside) {
        for (const TileGroup::Slot slot : tile_group_.slots_of(tile.shape)) {
            const Element at =
                in_window(window, tile_group_.row(tile.shape, slot), tile_group_.column(tile.shape, slot), is_inside);
            builder_.store(at.buffer, at.offset, builder_.op(Op::And, {at.guard, tile_group_.owns(tile.shape, slot)}),
                           tile_group_.held(tile, slot));
        }
        return Ids{};
    };
    builder_.if_else(window.is_inside, [&] { return store(true); }, [&] { return store(false); });
}

Tile Lowering::tile_product(const Expression& call) {
    // A side that is only a load goes straight to shared memory, and needs no registers.
    std::array<Tile, 2> sides;
    std::array<std::optional<TileWindow>, 2> windows;
    for (size_t i = 0; i < sides.size(); ++i) {
        const Expression& side = call.operands[i];
        const Builtin* builtin = builtin_of(side);
        if (builtin == nullptr || builtin->kind != Builtin::Kind::TileLoad ||
            side.operands.size() != builtin->arguments) {
            sides[i] = tile_of(side, std::nullopt);
            continue;
        }
        sides[i].shape = tile_shape(&side.operands[1], &side.operands[2]);
        windows[i] = tile_window(side, sides[i].shape, false);
    }
    if (sides[0].shape.columns != sides[1].shape.rows) {
        fail(call.location,
             fmt::format("a tile of {} cannot multiply one of {}", spelled(sides[0].shape), spelled(sides[1].shape)),
             "the first needs a column for each row of the second");
    }
    Tile totals = tile_of(call.operands[2], TileShape{sides[0].shape.rows, sides[1].shape.columns});
    const Type total = type_of(totals.slots[0]);
    const auto type_of_side = [&](size_t i) {
        return windows[i] ? code_.buffers[windows[i]->buffer].type : type_of(sides[i].slots[0]);
    };
    for (size_t i = 0; i < sides.size(); ++i) {
        const Type type = type_of_side(i);
        if (bytes_of(total) >= std::max(bytes_of(type), 4) && is_float(type) == is_float(total)) continue;
        fail(call.operands[i].location,
             fmt::format("products of {} cannot be added to {}", name_of(type), name_of(total)),
             "the totals need 32 bits or more, and must be floats if the operands are");
    }

    builder_.location = call.location;
    builder_.barrier();
    const auto stage = [&](int i) {
        if (!windows[i]) return tile_group_.stage(sides[i], i);
        return tile_group_.stage(sides[i].shape, type_of_side(i), i, windows[i]->is_inside,
                                 [&](Term row, Term column, bool is_inside) {
                                     const Element at = in_window(*windows[i], row, column, is_inside);
                                     return builder_.load(at.buffer, at.offset, at.guard);
                                 });
    };
    const TileGroup::Panel left = stage(0);
    const TileGroup::Panel right = stage(1);
    builder_.barrier();
    return tile_group_.multiply_add(left, right, std::move(totals));
}

Tile Lowering::tile_reduction(const Builtin& builtin, const Expression& call) {
    const Tile tile = tile_of(call.operands[0], std::nullopt);
    if (type_of(tile.slots[0]) == Type::Bool)
        fail(call.location, fmt::format("'{}' takes numbers, not bool", call.text), "cast it first");
    const int64_t axis = context_.constant_integer(call.operands[1], *scope_, "an axis");
    if (axis != 0 && axis != 1)
        fail(call.operands[1].location, "a tile has the axes 0 and 1", "1 gives a result for each row");
    builder_.location = call.location;
    using enum graph::Reduction;
    return tile_group_.reduce(tile,
                              builtin.op == Op::Add   ? Sum
                              : builtin.op == Op::Min ? Min
                                                      : Max,
                              static_cast<int>(axis));
}

void Lowering::require_tile_group(const Builtin& builtin, const Expression& call) {
    if (launch_ == nullptr) Evaluator::cooperate(builtin, call);
    require_arguments(call, builtin.arguments, builtin.usage);
    if (!call.ranges.empty()) fail(call.location, fmt::format("'{}' takes no ranges", call.text));
    if (tile_group_.threads() % TileGroup::kWarp == 0) return;
    fail(call.location,
         fmt::format("tiles need a group of a multiple of {} threads, not {}", TileGroup::kWarp, tile_group_.threads()),
         "write 'group(128)'");
}

Tile Lowering::tile_call(const Builtin& builtin, const Expression& call) {
    if (in_tile_ && in_tile_->is_repeated) refuse_in_tile(call);
    require_tile_group(builtin, call);
    const std::vector<Expression>& operands = call.operands;
    switch (builtin.kind) {
        case Builtin::Kind::TileOf: return tile_of(operands[0], tile_shape(&operands[1], &operands[2]));
        case Builtin::Kind::TileLoad: return tile_load(call);
        case Builtin::Kind::TileProduct: return tile_product(call);
        case Builtin::Kind::TileReduction: return tile_reduction(builtin, call);
        case Builtin::Kind::TileStore: fail(call.location, "'tile_store' gives no value", "call it as a statement");
        default: break;
    }
    const bool of_rows = builtin.kind == Builtin::Kind::TileRows;
    Tile numbers{of_rows ? tile_shape(operands.data(), nullptr) : tile_shape(nullptr, operands.data())};
    require_room(numbers.shape, call.location);
    for (const TileGroup::Slot slot : tile_group_.slots_of(numbers.shape))
        numbers.slots.push_back(of_rows ? tile_group_.row(numbers.shape, slot)
                                        : tile_group_.column(numbers.shape, slot));
    return numbers;
}

void Lowering::refuse_in_tile(const Expression& call) {
    fail(call.location, fmt::format("'{}' cannot run for each element of a tile", call.text),
         "call it in a statement of its own");
}

std::optional<Id> Lowering::tile_builtin(const Builtin& builtin, const Expression& call) {
    if (in_tile_ && in_tile_->calls->contains(&call))
        return tile_group_.held(in_tile_->calls->at(&call), in_tile_->slot);
    if (builtin.kind == Builtin::Kind::TileStore) {
        if (in_tile_ && in_tile_->is_repeated) refuse_in_tile(call);
        require_tile_group(builtin, call);
        tile_store(call);
        return std::nullopt;
    }
    const Tile tile = tile_call(builtin, call);
    if (tile.shape == TileShape{}) return tile.slots[0];
    fail(call.location, fmt::format("this is a tile of {}, not a scalar", spelled(tile.shape)),
         "name it with 'let', or store it with 'tile_store'");
}

}  // namespace weft::check
