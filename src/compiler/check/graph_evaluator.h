#pragma once

#include "compiler/check/entry_builder.h"
#include "compiler/check/evaluator.h"

namespace weft::check {

/// What an expression may depend on.
enum class Allowed : uint8_t { Constants, Signature, Arrays };

/// Checks expressions into an entry's graph. Of arrays it knows only tables, at constant subscripts.
class GraphEvaluator : public Evaluator {
  public:
    GraphEvaluator(Context& context, EntryBuilder& entry, Scope& scope, Allowed allowed)
        : Evaluator(context, scope), entry_(entry), exprs_(entry.exprs), allowed_(allowed) {}

  protected:
    Id emit(Op op, Type type, Ids operands, Location location) override;
    Id emit_fusible(Type type, Ids factors, Location location) override {
        return exprs_.make({Op::Mul, type, kFusible, std::move(factors), location});
    }
    Id constant(Scalar value) override { return exprs_.constant(value); }
    Type type_of(Id id) const override { return exprs_.type_of(id); }
    Id named_scalar(const Symbol& symbol, const ast::Expression& name) override;
    Value read(const ast::Expression& index) override;
    Id table_element(const Table& table, Id subscript, Location location) override;
    std::optional<Scalar> constant_of(Id id) const override { return exprs_.constant_of(id); }
    ArrayArgument array_argument(const ast::Expression& expression) override;
    Ids call_function(const FunctionCall& call) override;
    void name_in_block(const ast::Statement& statement) override;

    /// A stage as a `fn` sees it.
    struct View {
        StageId stage = 0;
        const Table* table = nullptr;
        ExprList offsets;          ///< For each axis of the stage.
        std::vector<size_t> axes;  ///< Those that the view keeps.
    };
    ArrayArgument add_view(View view, const std::string& name, std::vector<std::optional<Expr>> extents);
    Expr moved_by(Expr offset, Expr distance);
    /// Returns the subscripts of a view's element in its stage.
    ExprList place_in(const View& view, const ExprList& subscripts, Location location);
    /// Returns the element, whose value is used only where `path` holds.
    virtual Expr read_view(const View& view, const ExprList& subscripts, Expr path, Location location);
    /// Returns the stage that holds all of a view's, for a `fn` that loops.
    virtual StageId hold(const View& view, const ArrayArgument& array, Location location);

    EntryBuilder& entry_;
    graph::Exprs& exprs_;

  private:
    [[noreturn]] void refuse_dependence(const std::string& name, const Symbol& symbol, Location location) const;

    Ids call_opaque(const FunctionCall& call);

    Allowed allowed_;
    std::vector<View> views_;
};

/// An element of a table: a constant if it can be, otherwise a read.
Expr read_table(EntryBuilder& entry, const Table& table, const ExprList& subscripts, Location location);

/// Whether a plan can work it out, before the run or at the start of a turn.
bool is_plannable(const EntryBuilder& entry, Expr expr, bool may_hold_turns);

/// Checks a signature expression of any integer type. `what` names its purpose in messages.
Expr signature_integer(Context& context, EntryBuilder& entry, Scope& scope, const ast::Expression& expression,
                       std::string_view what);
Expr signature_condition(Context& context, EntryBuilder& entry, Scope& scope, const ast::Expression& expression);
/// As `signature_integer`, for one that must lie in 0..=INT32_MAX. The result is an i32.
Expr signature_extent(Context& context, EntryBuilder& entry, Scope& scope, const ast::Expression& expression,
                      const std::string& what);

}  // namespace weft::check
