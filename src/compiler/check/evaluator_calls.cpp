// The arguments of a call of a `fn`.
#include <fmt/core.h>

#include <set>

#include "compiler/check/evaluator.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

/// Calls `visit` on each scalar of an argument, with the type that its parameter gives it.
void for_each_scalar(const ast::TypeName& name, Value& value, FunctionRef<void(const ast::TypeName&, Value&)> visit) {
    if (!value.is_tuple()) return visit(name, value);
    for (size_t i = 0; i < std::min(name.items.size(), value.items.size()); ++i) {
        if (!value.items[i].is_tuple()) visit(name.items[i], value.items[i]);
    }
}

}  // namespace

FunctionCall Evaluator::bind_call(const Symbol& callee, const ast::Expression& call) {
    const ast::Routine& routine = *callee.routine;
    require_arguments(call, routine.inputs.size(), parameter_names(routine));
    const size_t count = routine.inputs.size();
    Values values(count);
    std::vector<ArrayArgument> arrays(count);
    TypeBinder binder(routine);
    std::set<std::string> bound_by_arrays;
    for (size_t i = 0; i < count; ++i) {
        const ast::TypeName& type = routine.inputs[i].type;
        if (type.shape) {
            arrays[i] = array_argument(call.operands[i]);
            binder.offer(type, arrays[i].type);
            bound_by_arrays.insert(type.generic);
        } else {
            values[i] = any_value(call.operands[i]);
        }
    }
    const auto for_each_argument = [&](FunctionRef<void(const ast::TypeName&, Value&)> visit) {
        for (size_t i = 0; i < count; ++i) {
            if (!routine.inputs[i].type.shape) for_each_scalar(routine.inputs[i].type, values[i], visit);
        }
    };
    // A narrow sum stays wide through a type parameter, and widens the other scalars of that type.
    std::map<std::string, Type> narrow;
    for_each_argument([&](const ast::TypeName& name, Value& item) {
        if (item.stands_for && !name.generic.empty() && !bound_by_arrays.contains(name.generic))
            narrow.emplace(name.generic, *item.stands_for);
    });
    // Typed arguments decide the type parameters, and untyped ones only what is left.
    for_each_argument([&](const ast::TypeName& name, Value& item) {
        if (!item.is_typed()) return;
        if (const auto found = narrow.find(name.generic); found != narrow.end() && found->second == likely_type(item))
            item = cast(item, type_of_sum(found->second), item.location);
        binder.offer(name, likely_type(item));
    });
    for_each_argument([&](const ast::TypeName& name, Value& item) { binder.offer(name, likely_type(item)); });

    FunctionCall bound{
        .function = callee, .types = binder.finish(call.location), .location = call.location, .narrow = narrow};
    Scope types(callee.home);
    declare_types(routine, bound.types, types);
    for (size_t i = 0; i < count; ++i) {
        const ast::Parameter& parameter = routine.inputs[i];
        if (parameter.type.shape) {
            pass_array(parameter, arrays[i], types, call.operands[i].location, bound);
            continue;
        }
        const Value given =
            conform(values[i], parameter.type, types, fmt::format("'{}' of '{}'", parameter.name.text, call.text));
        for (const Value& item : given.is_tuple() ? given.items : Values{given}) bound.scalars.push_back(item.id);
    }
    return bound;
}

void Evaluator::pass_array(const ast::Parameter& parameter, const ArrayArgument& array, Scope& types, Location location,
                           FunctionCall& call) {
    const std::string what = fmt::format("'{}' of '{}'", parameter.name.text, call.function.routine->name.text);
    const std::vector<ast::Quoted>& shape = *parameter.type.shape;
    const Type type = element_type(parameter.type, types);
    if (type != array.type || shape.size() != array.extents.size()) {
        fail(location,
             fmt::format("{} is {}, but '{}' is {}", what, describe_array(type, shape.size()), array.name,
                         describe_array(array.type, array.extents.size())),
             shape.size() != array.extents.size()
                 ? "pass a slice, such as 'a[.., .., 0]', or a stage with those axes"
                 : "give the 'fn' a type parameter, as in 'fn f<T>(a: T[_, _])', or pass a stage that converts it");
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (is_any_extent(shape[axis])) continue;
        const std::optional<Id> extent = array.extents[axis];
        if (!extent) {
            fail(location, fmt::format("{} names its extent on axis {}, but '{}' has no shape", what, axis, array.name),
                 "cut the argument, as in 'stage[..H, ..W]', or write '_' for the extent");
        }
        const ast::Expression& written = shape[axis].expression;
        const Symbol* known = written.kind == ast::Expression::Kind::Name ? types.find(written.text) : nullptr;
        if (written.kind == ast::Expression::Kind::Name && known == nullptr) {
            types.bind(written.text, {Symbol::Kind::Local, written.location, *extent});
        } else {
            const bool is_named = known != nullptr && known->kind == Symbol::Kind::Local;
            const Id wanted =
                is_named
                    ? known->id
                    : constant(Scalar::of_int(Type::I32, context_.constant_integer(written, types, "this extent")));
            require_same_extent(wanted, *extent, fmt::format("axis {} of {} ('{}')", axis, what, shape[axis].text),
                                location);
        }
        call.scalars.push_back(*extent);
    }
    call.arrays.push_back(array);
}

void Evaluator::require_same_extent(Id wanted, Id given, const std::string& what, Location location) {
    const auto [one, other] = std::pair(constant_of(wanted), constant_of(given));
    if (one && other && one->bits != other->bits)
        fail(location,
             fmt::format("{} must be {}, but the argument has {}", what, one->to_string(), other->to_string()));
}

std::string describe_array(Type type, size_t rank) {
    return fmt::format("{} with {} {}", name_of(type), rank, rank == 1 ? "axis" : "axes");
}

}  // namespace weft::check
