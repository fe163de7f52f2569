#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/check/number.h"
#include "compiler/graph/entry.h"
#include "compiler/syntax/ast.h"
#include "compiler/syntax/spelling.h"

namespace weft::check {

struct Table {
    std::string name;
    Type type = Type::F32;
    std::vector<int32_t> shape;
    std::vector<uint64_t> data;  ///< Each element's `Scalar::bits`, in row-major order.
    Location location;
    std::optional<graph::Stored> stored;  ///< Of a `load`, in place of `data`.
};

class Scope;

/// What a name stands for.
struct Symbol {
    enum class Kind : uint8_t {
        Unresolved,  ///< A file's `const`, until its first use: `definition`.
        Constant,    ///< `number`, or else `scalar`.
        Table,       ///< `table`.
        Function,    ///< `routine`.
        Entry,
        Dimension,  ///< For these six, `id` is a `graph::Expr`.
        Parameter,
        NamedScalar,
        ScalarVariable,
        LoopVariable,
        IndexVariable,
        Input,  ///< For these five, `id` is the `graph::StageId` of the latest version.
        InOut,
        Output,
        Stage,
        NamedArray,
        Family,    ///< Its members are symbols with names such as "level[2]".
        Local,     ///< `id` is an `ir::Value`.
        Variable,  ///< `id` numbers a `var` of a kernel or a `fn`.
        Tile,      ///< `id` numbers a tile that a kernel or a `fn` has named.
        Buffer,    ///< `id` is an `ir::BufferId`.
        View,      ///< `id` numbers an array that a `fn` has been given.
        Tuple,     ///< `id` counts its items, which are symbols with names such as "t.0".
        TypeName,  ///< `scalar.type`.
        Broken,    ///< Its definition has a mistake, which has been reported.
    };

    Kind kind = Kind::Constant;
    Location location;
    uint32_t id = 0;
    bool defined = true;  ///< Not so for an output before its first definition, or a constant being resolved.
    std::optional<Type> stands_for;  ///< For a `NamedScalar`: as a `Value`'s.
    std::optional<Number> number;
    Scalar scalar;
    const Table* table = nullptr;
    const ast::Statement* definition = nullptr;
    const ast::Routine* routine = nullptr;
    uint32_t nest = 0;  ///< In a pipeline: how many loops and branches stand around the statements that may change it.
    Scope* home = nullptr;  ///< The file of a top-level declaration.

    bool is_graph_scalar() const { return kind >= Kind::Dimension && kind <= Kind::IndexVariable; }
    bool is_stage() const { return kind >= Kind::Input && kind <= Kind::NamedArray; }
    bool is_array() const { return is_stage() || kind == Kind::Table || kind == Kind::Buffer || kind == Kind::View; }
    /// "a dimension", for messages.
    std::string_view description() const;
};

class Scope {
  public:
    using Symbols = std::map<std::string, Symbol, std::less<>>;

    explicit Scope(Scope* parent = nullptr) : parent_(parent) {}

    /// Replaces a symbol of that name in this scope, and hides one outside it.
    Symbol& bind(const std::string& name, const Symbol& symbol);
    /// As `bind`, but refuses a name that this scope already has.
    Symbol& declare(const std::string& name, const Symbol& symbol);
    /// Makes another file's own declarations visible, refusing a clash.
    void import(Scope& file, Location location);

    Symbol* find(std::string_view name);
    Symbol* find_here(std::string_view name);
    Symbols& symbols() { return symbols_; }
    std::vector<std::string_view> visible_names() const;

    bool is_library = false;  ///< A file of the standard library, whose names a program's own hide.

  private:
    Scope* parent_;
    std::vector<Scope*> imports_;
    std::vector<Scope*> libraries_;
    Symbols symbols_;
};

/// Opens a scope inside `current`, for as long as it lives.
class InnerScope {
  public:
    explicit InnerScope(Scope*& current) : InnerScope(current, *current) {}
    /// Inside `parent` instead.
    InnerScope(Scope*& current, Scope& parent) : current_(current), outer_(current), scope_(&parent) {
        current = &scope_;
    }
    ~InnerScope() { current_ = outer_; }
    InnerScope(const InnerScope&) = delete;
    InnerScope& operator=(const InnerScope&) = delete;

  private:
    Scope*& current_;
    Scope* outer_;
    Scope scope_;
};

using syntax::closest_name;

}  // namespace weft::check
