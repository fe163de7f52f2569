// Type parameters.
#pragma once

#include "compiler/check/scope.h"

namespace weft::check {

using Types = std::vector<Type>;

/// The type of a scalar, or of an array's elements. Refuses a tuple.
Type element_type(const ast::TypeName& name, Scope& scope);
/// The types of a tuple's items, or of a scalar.
Types item_types(const ast::TypeName& name, Scope& scope);

/// Declares a routine's type parameters in a scope of its own.
void declare_types(const ast::Routine& routine, const Types& types, Scope& scope);

/// Returns "flip<u8>", or "blur<u8,1>" with a pack of one axis; or the name alone.
std::string instance_name(const ast::Routine& routine, const Types& types);

/// Works out a routine's type parameters from the arguments of one call. The first to name each decides it.
class TypeBinder {
  public:
    explicit TypeBinder(const ast::Routine& routine) : routine_(routine), types_(routine.types.size()) {}

    void offer(const ast::TypeName& name, Type type);
    /// Refuses a call that leaves one open.
    Types finish(Location call) const;

  private:
    const ast::Routine& routine_;
    std::vector<std::optional<Type>> types_;
};

}  // namespace weft::check
