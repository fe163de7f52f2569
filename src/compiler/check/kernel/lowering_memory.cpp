#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/kernel/lowering.h"
#include "compiler/check/limits.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Statement;
using ir::Space;
using ir::flag::kPlain;

/// Larger private arrays are cleared by a loop.
constexpr int64_t kClearedInLine = 16;
constexpr uint32_t kLocalAlignment = 16;

bool has_atomic(Op op, Type type) {
    return type == Type::I32 || type == Type::U32 || (type == Type::F32 && op <= Op::AtomicMax);
}

}  // namespace

void Lowering::bind_array(const ast::Name& name, ir::BufferId buffer, Array array) {
    arrays_[buffer] = std::move(array);
    scope_->bind(name.text, {Symbol::Kind::Buffer, name.location, buffer});
}

ir::BufferId Lowering::new_buffer(const std::string& name, Type type, Space space, int64_t size) {
    code_.buffers.push_back(
        {name, type, space, space != Space::Constant, kLocalAlignment, static_cast<uint32_t>(size)});
    return static_cast<ir::BufferId>(code_.buffers.size() - 1);
}

Lowering::Length Lowering::length_of(Expr extent, const std::string& name) {
    if (const auto known = launch_->entry.exprs.constant_of(extent)) return {known->as_int()};
    return {0, launch_->parameter(extent, name, true)};
}

Id Lowering::length_value(Length length) {
    if (length.argument) return *length.argument;
    return length.parameter ? builder_.leaf(Op::Parameter, *length.parameter) : builder_.i32(length.constant);
}

void Lowering::shared_array(const Statement& statement) {
    const Expression& name = statement.targets[0];
    if (launch_ == nullptr)
        fail(statement.location, "only a kernel, and the fns that it calls, can have 'shared' arrays");
    if (!statement.type->shape) {
        fail(statement.type->location, "'shared' declares an array",
             fmt::format("'{}[]' holds one element", name_of(element_type(*statement.type, *scope_))));
    }
    EntryBuilder& entry = launch_->entry;
    Array array{.writable = true};
    Expr elements = entry.exprs.integer(Type::I64, 1);
    for (const ast::Quoted& extent : *statement.type->shape) {
        const std::string what = fmt::format("axis {} of '{}' ('{}')", array.shape.size(), name.text, extent.text);
        const Expr length = signature_extent(context_, entry, *scope_, extent.expression, what);
        array.shape.push_back(length_of(length, extent.text));
        if (array.shape.size() == 1) {
            elements = length;
            continue;
        }
        const Expr product =
            entry.exprs.op(Op::Mul, {entry.exprs.cast(Type::I64, elements), entry.exprs.cast(Type::I64, length)});
        elements = entry.require_extent(product, fmt::format("the size of '{}'", name.text), name.location);
    }
    const Length size = length_of(elements, name.text + "_size");
    const ir::BufferId buffer =
        new_buffer(name.text, element_type(*statement.type, *scope_), Space::Shared, size.constant);
    code_.buffers[buffer].size_parameter = size.parameter;
    if (size.parameter) launch_->binding(buffer).elements = elements;
    bind_array({name.text, name.location}, buffer, std::move(array));
}

void Lowering::private_array(const Statement& statement) {
    const Expression& name = statement.targets[0];
    const Type type = element_type(*statement.type, *scope_);
    const std::vector<int32_t> shape = context_.constant_shape(*statement.type->shape, *scope_);
    Array array{.writable = statement.kind == Statement::Kind::Var};
    int64_t size = 1;
    for (const int32_t extent : shape) {
        array.shape.push_back({extent});
        size = std::min(size * extent, kMaxPrivateElements + 1);
    }
    if (size > kMaxPrivateElements) {
        fail(name.location, fmt::format("a thread's own array has at most {} elements", kMaxPrivateElements),
             "pass an 'inout' array as working space");
    }
    const ir::BufferId buffer = new_buffer(name.text, type, Space::Private, size);
    Ids initial(size <= kClearedInLine ? size : 0, builder_.integer(type, 0));
    if (statement.value) {
        initial.clear();
        for (const Expression* item : list_elements(*statement.value, shape)) {
            initial.push_back(value_as(*item, type, fmt::format("an element of '{}'", name.text)));
        }
    }
    builder_.location = statement.location;
    int64_t offset = 0;
    for (const Id item : initial) builder_.store(buffer, builder_.integer(Type::Index, offset++), yes_, item);
    builder_.repeat(builder_.i32(offset), builder_.i32(size), builder_.i32(1), [&](Id i) {
        builder_.store(buffer, builder_.cast(Type::Index, i, kPlain), yes_, builder_.integer(type, 0));
    });
    bind_array({name.text, name.location}, buffer, std::move(array));
}

ir::BufferId Lowering::buffer_named(const Expression& name) {
    if (name.kind != Expression::Kind::Name) {
        fail(name.location, "only the name of an array can have subscripts here",
             "put all subscripts in one pair of brackets: 'a[y, x]'");
    }
    const Symbol& symbol = symbol_named(name.text, name.location);
    if (symbol.kind == Symbol::Kind::Buffer) return symbol.id;
    if (symbol.kind == Symbol::Kind::View)
        fail(name.location, fmt::format("'{}' is read-only, and one element at a time", name.text),
             "a 'fn' only reads its arguments");
    if (symbol.kind != Symbol::Kind::Table) {
        fail(name.location, fmt::format("'{}' is {}, not an array", name.text, symbol.description()));
    }
    if (symbol.table->stored) {
        fail(name.location, fmt::format("'{}' is loaded from a file, so only a pipeline can name it", name.text),
             "pass it as an argument");
    }
    return buffer_of(*symbol.table);
}

ir::BufferId Lowering::buffer_of(const Table& table) {
    if (const auto found = tables_.find(&table); found != tables_.end()) return found->second;
    const ir::BufferId buffer = new_buffer(table.name, table.type, Space::Constant, std::ssize(table.data));
    code_.buffers[buffer].data = table.data;
    arrays_[buffer].table = &table;
    for (const int32_t extent : table.shape) arrays_[buffer].shape.push_back({extent});
    return tables_[&table] = buffer;
}

ir::BufferId Lowering::writable_if(bool for_writing, const Expression& index) {
    const Expression& name = index.operands[0];
    const ir::BufferId buffer = buffer_named(name);
    if (for_writing && !arrays_.at(buffer).writable) {
        fail(index.location, fmt::format("'{}' is read-only", name.text),
             code_.buffers[buffer].space == Space::Global ? "declare it 'inout', or make it an output"
                                                          : "only a 'var' or 'shared' array can change");
    }
    return buffer;
}

Id Lowering::offset_of(ir::BufferId buffer, const Ids& subscripts) {
    Id offset = builder_.integer(Type::Index, 0);
    for (uint32_t axis = 0; axis < subscripts.size(); ++axis) {
        Id term = builder_.cast(Type::Index, subscripts[axis], kPlain);
        if (code_.buffers[buffer].space == Space::Global) {
            term = builder_.op(Op::Mul, {term, builder_.leaf(Op::Stride, ir::Place{buffer, axis}.immediate())}, kPlain);
        } else {
            offset = builder_.op(
                Op::Mul, {offset, builder_.cast(Type::Index, length_value(arrays_.at(buffer).shape[axis]), kPlain)},
                kPlain);
        }
        offset = builder_.op(Op::Add, {offset, term}, kPlain);
    }
    return offset;
}

Lowering::Element Lowering::element(const Expression& index, bool for_writing) {
    const ir::BufferId buffer = writable_if(for_writing, index);
    return element_at(buffer, subscripts(index, index.operands[0].text, arrays_.at(buffer).shape.size()),
                      index.location);
}

Lowering::Element Lowering::element_at(ir::BufferId buffer, Ids subscripts, Location location) {
    const Array& array = arrays_.at(buffer);
    Element at{buffer, 0, yes_, std::move(subscripts)};
    builder_.location = location;
    for (uint32_t axis = 0; axis < at.subscripts.size(); ++axis) {
        // An unsigned subscript that this makes negative was out of bounds already.
        const Type type = bits_of(type_of(at.subscripts[axis])) == 64 ? Type::I64 : Type::I32;
        const Id i = at.subscripts[axis] = builder_.cast(type, at.subscripts[axis]);
        const Length length = array.shape[axis];
        const auto known = builder_.constant_of(i);
        if (known && known->bits < static_cast<uint64_t>(length.constant)) continue;
        const Ids operands = {i, builder_.cast(type, length_value(length), kPlain)};
        const Id inside =
            builder_.emit({.op = Op::InBounds, .immediate = ir::Place{buffer, axis}.immediate(), .operands = operands},
                          {Type::Bool})[0];
        at.guard = builder_.op(Op::And, {at.guard, inside});
    }
    at.offset = offset_of(buffer, at.subscripts);
    return at;
}

Id Lowering::load(const Element& at) {
    const Id loaded = builder_.load(at.buffer, at.offset, at.guard);
    if (const Table* table = arrays_.at(at.buffer).table) table_reads[loaded] = {table, at.subscripts};
    return loaded;
}

Id Lowering::table_element(const Table& table, Id subscript, Location location) {
    return load(element_at(buffer_of(table), {subscript}, location));
}

Value Lowering::read(const Expression& index) {
    const Expression& name = index.operands[0];
    const Symbol* symbol = name.kind == Expression::Kind::Name ? find(name.text, name.location) : nullptr;
    if (symbol == nullptr || symbol->kind != Symbol::Kind::View) return {index.location, load(element(index, false))};
    const View view = views_[symbol->id];
    return {index.location, read_view(view, subscripts(index, name.text, view.axes.size()), index.location)};
}

Id Lowering::thread_value(const Builtin& builtin, const Expression& name, std::optional<uint32_t> axis) {
    if (launch_ == nullptr) return Evaluator::thread_value(builtin, name, axis);
    const bool has_fields = builtin.op != Op::SubgroupLane && builtin.op != Op::SubgroupSize;
    if (has_fields != axis.has_value()) {
        fail(name.location, fmt::format("'{}' has {}", name.text, has_fields ? "three fields" : "no fields"),
             fmt::format("write '{}{}'", name.text, has_fields ? ".x" : ""));
    }
    builder_.location = name.location;
    if (!axis) return builder_.leaf(builtin.op);
    const Id size = builder_.i32(code_.group[*axis]);
    if (builtin.name == "group_size") return size;
    const auto groups = launch_->entry.exprs.constant_of(launch_->grid[*axis]);
    if (builtin.op == Op::GridSize) return groups ? constant(*groups) : builder_.leaf(Op::GridSize, *axis);
    if (builtin.op == Op::GroupId) return builder_.leaf(Op::GroupId, *axis);
    const Id local = code_.group[*axis] == 1 ? builder_.i32(0) : builder_.leaf(Op::LocalId, *axis);
    if (builtin.op == Op::LocalId) return local;
    launch_->limit_threads(*axis, name.location);
    return builder_.op(Op::Add, {builder_.op(Op::Mul, {builder_.leaf(Op::GroupId, *axis), size}, kPlain), local},
                       kPlain);
}

std::optional<Id> Lowering::cooperate(const Builtin& builtin, const Expression& call) {
    if (launch_ == nullptr) return Evaluator::cooperate(builtin, call);
    if (builtin.is_for_tiles()) return tile_builtin(builtin, call);
    if (in_tile_ && in_tile_->is_repeated) refuse_in_tile(call);
    if (is_atomic(builtin.op)) return atomic(builtin, call);
    if (builtin.op == Op::Print) {
        print(call);
    } else if (builtin.op == Op::Barrier) {
        require_arguments(call, 0, "");
        builder_.location = call.location;
        builder_.barrier();
    } else {
        return subgroup(builtin, call);
    }
    return std::nullopt;
}

Id Lowering::atomic(const Builtin& builtin, const Expression& call) {
    const Expression& target = call.operands[0];
    if (target.kind != Expression::Kind::Index) {
        fail(target.location, fmt::format("'{}' changes an element of an array", call.text),
             fmt::format("write '{}({})'", call.text, builtin.usage));
    }
    const Element at = element(target, true);
    const Type type = code_.buffers[at.buffer].type;
    if (code_.buffers[at.buffer].space == Space::Private) {
        fail(target.location, "an atomic needs an array that threads share", "assign to a thread's own array plainly");
    }
    if (!has_atomic(builtin.op, type)) {
        fail(target.location, fmt::format("'{}' does not work on {}", call.text, name_of(type)),
             "atomics work on i32 and u32; add, min and max also on f32");
    }
    Ids operands = {at.offset, at.guard};
    for (const Expression& operand : std::span(call.operands).subspan(1)) {
        operands.push_back(value_as(operand, type, fmt::format("the operand of '{}'", call.text)));
    }
    return builder_.emit({.op = builtin.op, .immediate = at.buffer, .operands = operands, .location = call.location},
                         {type})[0];
}

Id Lowering::subgroup(const Builtin& builtin, const Expression& call) {
    const Location at = call.location;
    if (builtin.op == Op::SubgroupBallot) return emit(builtin.op, Type::U64, {condition(call.operands[0])}, at);
    const Id operand = typed(value(call.operands[0]));
    const Type type = type_of(operand);
    if (type == Type::Bool && builtin.op != Op::SubgroupShuffle) {
        fail(at, fmt::format("'{}' takes numbers, not bool", call.text), "cast it, or use 'subgroup_ballot'");
    }
    const Type wide = is_float(type) ? Type::F32 : Type::I32;
    const Type working = bits_of(type) < 32 ? wide : type;
    Ids operands = {emit_cast(working, operand, at)};
    if (builtin.op == Op::SubgroupShuffle) {
        operands.push_back(emit_cast(Type::I32, integer(value(call.operands[1]), "a lane"), at));
    }
    return emit_cast(type, emit(builtin.op, working, operands, at), at);
}

void Lowering::print(const Expression& call) {
    if (call.operands.empty() || call.operands[0].kind != Expression::Kind::String) {
        fail(call.location, "'print' starts with a format in quotes", "write 'print(\"x = {}\", x);'");
    }
    const std::string& format = call.operands[0].text;
    size_t slots = 0;
    for (size_t at = format.find("{}"); at != std::string::npos; at = format.find("{}", at + 2)) ++slots;
    if (slots != call.operands.size() - 1) {
        fail(call.location,
             fmt::format("the format has {} '{{}}', but the values number {}", slots, call.operands.size() - 1));
    }
    Ids operands;
    for (const Expression& operand : std::span(call.operands).subspan(1)) operands.push_back(typed(value(operand)));
    code_.formats.push_back(format);
    builder_.emit(
        {.op = Op::Print, .immediate = code_.formats.size() - 1, .operands = operands, .location = call.location}, {});
}

}  // namespace weft::check
