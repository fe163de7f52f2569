// The one expression checker. Pipelines and constants derive from it to make stage graphs, kernels and fns to make IR.
#pragma once

#include "compiler/check/arithmetic.h"
#include "compiler/check/builtins.h"
#include "compiler/check/context.h"

namespace weft::check {

/// An array that is passed to a `fn`.
struct ArrayArgument {
    std::string name;
    Type type = Type::F32;
    std::vector<std::optional<Id>> extents;  ///< Each an i32, where it has a shape.
    uint32_t view = 0;                       ///< The evaluator's own number for it.
};

/// One call of a `fn`.
struct FunctionCall {
    const Symbol& function;
    Types types;
    /// For each parameter in turn: a scalar, a tuple's items, or those of an array's extents that are not `_`.
    Ids scalars;
    std::vector<ArrayArgument> arrays;
    Location location;
    /// The type parameters that narrow sums bind, each with the type that they stand for.
    std::map<std::string, Type> narrow;
};

/// Whether an extent of a `fn`'s array is `_`.
inline bool is_any_extent(const ast::Quoted& extent) { return extent.text == "_"; }

class Evaluator : public Arithmetic {
  public:
    /// A scalar.
    Value value(const ast::Expression& expression);
    /// A scalar, a tuple or a list.
    Value any_value(const ast::Expression& expression);
    Id value_as(const ast::Expression& expression, Type type, std::string_view what) {
        return convert(value(expression), type, what);
    }
    Id condition(const ast::Expression& expression) { return value_as(expression, Type::Bool, "a condition"); }

  protected:
    Evaluator(Context& context, Scope& scope) : context_(context), scope_(&scope) {}

    /// A scalar that is not a constant.
    virtual Id named_scalar(const Symbol& symbol, const ast::Expression& name) = 0;
    virtual Value read(const ast::Expression& index) = 0;
    virtual Id table_element(const Table& table, Id subscript, Location location) = 0;
    virtual std::optional<Scalar> constant_of(Id id) const = 0;
    virtual ArrayArgument array_argument(const ast::Expression& expression) = 0;
    /// Returns the result's items, of which there may be none.
    virtual Ids call_function(const FunctionCall& call) = 0;
    /// Checks a `let` or a `const` in a block that is an expression.
    virtual void name_in_block(const ast::Statement& statement) = 0;
    // These refuse, unless overridden.
    virtual Value reduction(const ast::Expression& call);
    virtual Id thread_value(const Builtin& builtin, const ast::Expression& name, std::optional<uint32_t> axis);
    virtual std::optional<Id> cooperate(const Builtin& builtin, const ast::Expression& call);
    /// Checks an expression whose value is used only where `condition` has this outcome.
    virtual Value value_where(Id condition, bool outcome, const ast::Expression& expression);
    /// `left && right` or `left || right`.
    virtual Id logical(Op op, Id left, const ast::Expression& right);
    /// Refuses extents of a `fn`'s array that are known to differ.
    virtual void require_same_extent(Id wanted, Id given, const std::string& what, Location location);
    /// What to say of a name that is not in scope.
    virtual std::string remedy_for_unknown(const std::string& name) const;

    /// Returns `value` with each scalar in the type that `name` gives it.
    Value conform(const Value& value, const ast::TypeName& name, Scope& home, std::string_view what);
    /// Returns the items that a statement's targets take, one for each.
    static Values share_out(const Value& value, size_t targets, Location location);
    /// Returns the value of an assignment to so many scalars, one for each.
    Values assigned_scalars(const ast::Statement& statement, size_t targets);
    /// Calls `bind` on a scalar; or declares a tuple in `home`, and calls it on each of its scalars.
    void bind_items(const ast::Name& name, const Value& value, Scope& home,
                    FunctionRef<void(const ast::Name&, const Value&)> bind);
    /// Returns the scalars that an assignment changes, with each name of a tuple spelt out as its items.
    std::vector<ast::Expression> scalar_targets(const ast::Statement& statement);
    /// Returns the value of a `let` or a `var` of scalars, in its declared type, with zeros if it has none.
    Value declared_value(const ast::Statement& statement);
    /// Returns the symbols that are called `root`, or are its members or items.
    std::vector<std::pair<std::string, Symbol*>> symbols_under(const std::string& root);

    /// What a user's name stands for, if anything.
    Symbol* find(const std::string& name, Location use);
    /// Refuses a name that is not a user's.
    Symbol& symbol_named(const std::string& name, Location use);
    /// The name of "a" or of the member "a[2]"; nothing for any other expression.
    std::optional<std::string> symbol_name(const ast::Expression& expression);
    std::string member_name(const std::string& family, const ast::Expression& index);
    /// The built-in that a call or a name means, unless a user's name hides it.
    const Builtin* builtin_of(const ast::Expression& expression);
    /// The subscripts of `index`, each of any integer type.
    Ids subscripts(const ast::Expression& index, std::string_view array, size_t rank);
    static void require_rank(const ast::Expression& index, std::string_view array, size_t rank);
    Value binary(ast::OperatorUse use, const Value& left, const Value& right);
    /// Nothing from a call that has no value.
    std::optional<Value> call(const ast::Expression& call);

    Context& context_;
    Scope* scope_;

  private:
    Value name(const ast::Expression& expression, const std::string& text);
    Value field(const ast::Expression& expression);
    Value tuple(const ast::Expression& expression);
    Value block(const ast::Expression& expression);
    bool is_list(const ast::Expression& expression);
    Value pick(const ast::Expression& index);
    Value pick_between(Id position, std::span<const Value> items, int64_t first, Location location);
    Value choose(Id condition, const Value& then, const Value& otherwise, Site site);
    std::optional<Type> type_named_here(const std::string& name);
    Type type_argument(const ast::Expression& argument);
    FunctionCall bind_call(const Symbol& callee, const ast::Expression& call);
    void pass_array(const ast::Parameter& parameter, const ArrayArgument& array, Scope& types, Location location,
                    FunctionCall& call);
    Value unary(const ast::Expression& expression);
    Value chain(const ast::Expression& expression);
    Value call_with_value(const ast::Expression& expression);
    std::optional<Value> call_user(const Symbol& callee, const ast::Expression& call);
    Value call_builtin(const Builtin& builtin, const ast::Expression& call);
    Value arithmetic_builtin(const Builtin& builtin, const Values& arguments, Site site);
};

/// Refuses a call that does not have this many arguments. `usage` names them.
void require_arguments(const ast::Expression& call, size_t count, std::string_view usage);
std::string parameter_names(const ast::Routine& routine);
/// Returns "f32 with 2 axes".
std::string describe_array(Type type, size_t rank);

}  // namespace weft::check
