#include "compiler/check/types.h"

#include <fmt/core.h>

#include "compiler/graph/generic.h"
#include "compiler/syntax/fail.h"

namespace weft::check {

Type element_type(const ast::TypeName& name, Scope& scope) {
    if (!name.items.empty()) fail(name.location, "this cannot be a tuple", "a 'let', a 'var' and a 'fn' can have one");
    if (name.generic.empty()) return name.element;
    const Symbol& symbol = *scope.find(name.generic);
    if (symbol.kind != Symbol::Kind::TypeName)
        fail(name.location, fmt::format("'{}' is {} here, not a type", name.generic, symbol.description()));
    return symbol.scalar.type;
}

Types item_types(const ast::TypeName& name, Scope& scope) {
    if (name.items.empty()) return {element_type(name, scope)};
    Types types;
    for (const ast::TypeName& item : name.items) types.push_back(element_type(item, scope));
    return types;
}

void declare_types(const ast::Routine& routine, const Types& types, Scope& scope) {
    for (size_t i = 0; i < types.size(); ++i) {
        scope.declare(routine.types[i].text,
                      {.kind = Symbol::Kind::TypeName, .location = routine.types[i].location, .scalar = {types[i], 0}});
    }
}

std::string instance_name(const ast::Routine& routine, const Types& types) {
    return graph::instance_name(routine.name.text, types, routine.pack_axes);
}

void TypeBinder::offer(const ast::TypeName& name, Type type) {
    for (size_t i = 0; i < types_.size(); ++i) {
        if (routine_.types[i].text == name.generic && !types_[i]) types_[i] = type;
    }
}

Types TypeBinder::finish(Location call) const {
    Types types;
    for (const auto& type : types_) {
        if (!type) {
            fail(call,
                 fmt::format("no argument of '{}' tells what '{}' is", routine_.name.text,
                             routine_.types[types.size()].text),
                 "give it a parameter of that type");
        }
        types.push_back(*type);
    }
    return types;
}

}  // namespace weft::check
