// The one expression checker. Pipelines and constants derive from it to make stage graphs, kernels and fns to make IR.
#pragma once

#include "compiler/check/arithmetic.h"
#include "compiler/check/builtins.h"
#include "compiler/check/context.h"

namespace weft::check {

class Evaluator : public Arithmetic {
  public:
    Value value(const ast::Expression& expression);
    Id value_as(const ast::Expression& expression, Type type, std::string_view what) {
        return convert(value(expression), type, what);
    }
    Id condition(const ast::Expression& expression) { return value_as(expression, Type::Bool, "a condition"); }

  protected:
    Evaluator(Context& context, Scope& scope) : context_(context), scope_(&scope) {}

    /// A scalar that is not a constant.
    virtual Id named_scalar(const Symbol& symbol, const ast::Expression& name) = 0;
    virtual Value read(const ast::Expression& index) = 0;
    /// Nothing from a `fn` that returns nothing.
    virtual std::optional<Id> call_function(const Symbol& function, const Ids& arguments, Location location) = 0;
    // These refuse, unless overridden.
    virtual Value reduction(const ast::Expression& call);
    virtual Id thread_value(const Builtin& builtin, const ast::Expression& name, std::optional<uint32_t> axis);
    virtual std::optional<Id> cooperate(const Builtin& builtin, const ast::Expression& call);
    /// Checks an expression whose value is used only where `condition` has this outcome.
    virtual Value value_where(Id condition, bool outcome, const ast::Expression& expression);
    /// `left && right` or `left || right`.
    virtual Id logical(Op op, Id left, const ast::Expression& right);
    /// What to say of a name that is not in scope.
    virtual std::string remedy_for_unknown(const std::string& name) const;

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

}  // namespace weft::check
