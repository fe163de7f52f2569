#include <fmt/core.h>

#include "compiler/check/kernel/flow.h"
#include "compiler/check/kernel/lowering.h"
#include "compiler/ir/term.h"
#include "compiler/syntax/fail.h"

namespace weft::check {

using ast::Expression;
using graph::Border;

Lowering::View Lowering::whole_view(ir::BufferId buffer) {
    View view{buffer};
    for (size_t axis = 0; axis < arrays_.at(buffer).shape.size(); ++axis) {
        view.offsets.push_back(builder_.i32(0));
        view.axes.push_back(axis);
        view.extents.emplace_back();
    }
    return view;
}

Lowering::View Lowering::view_of(const Expression& expression) {
    if (expression.kind != Expression::Kind::Index) {
        if (expression.kind != Expression::Kind::Name)
            fail(expression.location, "only the name of an array, or a slice of one, can be passed here");
        const Symbol& symbol = symbol_named(expression.text, expression.location);
        return symbol.kind == Symbol::Kind::View ? views_[symbol.id] : whole_view(buffer_named(expression));
    }
    const View source = view_of(expression.operands[0]);
    const auto written = std::span(expression.operands).subspan(1);
    if (written.size() > source.axes.size()) require_rank(expression, expression.operands[0].text, source.axes.size());
    View view = source;
    view.axes.clear();
    view.extents.clear();
    for (size_t i = 0; i < source.axes.size(); ++i) {
        const bool is_given = i < written.size();
        const bool is_kept = !is_given || written[i].kind == Expression::Kind::Slice;
        std::optional<Id> extent = source.extents[i];
        if (is_given && is_kept && written[i].text.ends_with('b'))
            extent = range_bound(value(written[i].operands.back()));
        if (is_given && (!is_kept || written[i].text.starts_with('a'))) {
            const Id first = range_bound(value(is_kept ? written[i].operands[0] : written[i]));
            Id& offset = view.offsets[source.axes[i]];
            offset = builder_.op(Op::Add, {offset, first});
            if (extent) extent = builder_.op(Op::Sub, {*extent, first});
        }
        if (!is_kept) continue;
        view.axes.push_back(source.axes[i]);
        view.extents.push_back(extent);
    }
    return view;
}

ArrayArgument Lowering::add_view(View view, const std::string& name) {
    const Array& array = arrays_.at(view.buffer);
    ArrayArgument argument{name, code_.buffers[view.buffer].type, view.extents, static_cast<uint32_t>(views_.size())};
    for (size_t i = 0; i < view.axes.size() && !array.stands_in_for; ++i) {
        const size_t axis = view.axes[i];
        if (!argument.extents[i])
            argument.extents[i] = builder_.op(Op::Sub, {length_value(array.shape[axis]), view.offsets[axis]});
    }
    views_.push_back(std::move(view));
    return argument;
}

ArrayArgument Lowering::array_argument(const Expression& expression) {
    return add_view(view_of(expression), root_of(expression).text);
}

/// Gives a function's code a buffer for an array parameter. Adds to `arguments` what the code takes with it.
ArrayArgument Lowering::take_array(const ast::Parameter& parameter, Type type, size_t number, const HeldArray* held,
                                   Ids& arguments) {
    const auto buffer = static_cast<ir::BufferId>(code_.buffers.size());
    code_.buffers.push_back(
        {parameter.name.text, type, ir::Space::Global, false, static_cast<uint32_t>(bytes_of(type))});
    Array& array = arrays_[buffer];
    array.shape.resize(held != nullptr ? held->rank : parameter.type.shape->size());
    View view = whole_view(buffer);
    if (held == nullptr) {
        array.stands_in_for = number;
    } else {
        for (size_t axis = 0; axis < held->rank; ++axis) {
            array.shape[axis].argument = arguments.emplace_back(code_.new_value(Type::I32));
            view.offsets[axis] = arguments.emplace_back(code_.new_value(Type::I32));
        }
        view.axes = held->axes;
        view.extents.resize(held->axes.size());
        view.border = held->border;
        view.outside = arguments.emplace_back(code_.new_value(type));
    }
    views_.push_back(std::move(view));
    return {parameter.name.text, type, {}, static_cast<uint32_t>(views_.size() - 1)};
}

Id Lowering::fold_inside(Id position, Id extent, Border border) {
    const ir::Term at{&builder_, position};
    const ir::Term last = at.with(extent) - 1;
    if (border == Border::Edge) return at.op(Op::Min, last).op(Op::Max, at.like(0));
    if (border == Border::Wrap) return at.op(Op::Rem, last + 1);
    const ir::Term period = border == Border::Mirror ? last + 1 : last.op(Op::Max, at.like(1));
    const ir::Term phase = at.op(Op::Rem, period);
    return (at.op(Op::Div, period) & 1).equals(0).select(phase, (last - phase).op(Op::Max, at.like(0)));
}

Id Lowering::read_view(const View& view, const Ids& subscripts, Location location) {
    const Array& array = arrays_.at(view.buffer);
    Ids at = view.offsets;
    Id is_inside = yes_;
    builder_.location = location;
    for (size_t i = 0; i < subscripts.size(); ++i) {
        Id& place = at[view.axes[i]];
        const bool is_moved = builder_.constant_of(place).value_or(Scalar{Type::I32, 1}).bits != 0;
        if (!is_moved && !view.extents[i] && !view.border) {
            place = subscripts[i];
            continue;
        }
        const Id own = range_bound({location, subscripts[i]});
        place = builder_.op(Op::Add, {place, own});
        if (view.border) continue;
        is_inside = builder_.op(Op::And, {is_inside, builder_.op(Op::Le, {builder_.i32(0), own})});
        if (view.extents[i])
            is_inside = builder_.op(Op::And, {is_inside, builder_.op(Op::Lt, {own, *view.extents[i]})});
    }
    if (array.stands_in_for) {
        // Each of these loads must stay apart, whatever the builder shares.
        const Id place = builder_.integer(Type::Index, std::ssize(table_reads));
        const Id loaded = builder_.load(view.buffer, place, yes_);
        table_reads[loaded] = {nullptr, at, *array.stands_in_for};
        return loaded;
    }
    if (view.border) {
        for (size_t axis = 0; axis < at.size(); ++axis) {
            const Id extent = length_value(array.shape[axis]);
            if (view.border != Border::With) {
                at[axis] = fold_inside(at[axis], extent, *view.border);
            } else {
                is_inside =
                    builder_.op(Op::And, {is_inside, builder_.op(Op::Lt, {builder_.bitcast(Type::U32, at[axis]),
                                                                          builder_.bitcast(Type::U32, extent)})});
            }
        }
    }
    const auto inside = [&] { return ir::Values{load(element_at(view.buffer, at, location))}; };
    if (is_inside == yes_) return inside()[0];
    const Id outside = view.outside.value_or(builder_.integer(code_.buffers[view.buffer].type, 0));
    return builder_.if_else(is_inside, inside, [&] { return ir::Values{outside}; })[0];
}

}  // namespace weft::check
