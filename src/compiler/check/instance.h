// One use of a pipeline or a kernel: as an entry, or as a call in another pipeline.
#pragma once

#include <string>
#include <vector>

#include "compiler/check/context.h"
#include "compiler/check/entry_builder.h"

namespace weft::check {

struct BoundParameter {
    const ast::Parameter* syntax = nullptr;
    graph::Role role = graph::Role::Scalar;
    ExprList shape;            ///< In i32.
    Symbol* symbol = nullptr;  ///< For an array, it follows the latest version.
    Type type = Type::I32;

    bool is_written() const { return role == graph::Role::Output || role == graph::Role::InOut; }
};

/// For a scalar its expression; for an array a bounded stage.
struct Argument {
    uint32_t id = 0;
    Location location;
};

struct Instance {
    Instance(Context& context, EntryBuilder& entry, const Symbol& declaration, const Types& types)
        : context(context), entry(entry), routine(*declaration.routine), scope(declaration.home) {
        declare_types(routine, types, scope);
    }

    /// Makes the routine's signature the entry's own.
    void declare_signature();
    /// Binds the dimensions from the arguments, and requires the rest of the signature of them.
    void bind_signature(const std::vector<Argument>& arguments, Location call);
    /// Adds the body to the graph, leaving each written parameter's symbol at its last version.
    void expand(Location call);

    Context& context;
    EntryBuilder& entry;
    const ast::Routine& routine;
    Scope scope;                             ///< The parameters and dimensions.
    std::vector<BoundParameter> parameters;  ///< The inputs, then the outputs.
    std::string prefix;                      ///< Of its stages' names. Empty for an entry.
};

/// Checks a pipeline or a kernel as an entry.
graph::Entry check_entry(Context& context, const Symbol& declaration, const Types& types);

}  // namespace weft::check
