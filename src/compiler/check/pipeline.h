// The statements of a pipeline. pipeline.cpp has its stages and updates, pipeline_arrays.cpp what names, extends and
// passes whole arrays.
#pragma once

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/instance.h"

namespace weft::check {

void check_pipeline_body(Instance& instance);

class Pipeline : GraphEvaluator {
  public:
    explicit Pipeline(Instance& instance);
    void check();

  private:
    struct Array {
        StageId stage = 0;
        std::string name;
        Symbol* symbol = nullptr;  ///< When it was written as a name, or as a cut of one.
    };

    Value read(const ast::Expression& index) override;
    Value reduction(const ast::Expression& call) override;
    Value value_where(Id condition, bool outcome, const ast::Expression& expression) override;
    /// Returns a read, with the conditions around it.
    Expr guarded(Expr read);
    std::string remedy_for_unknown(const std::string& name) const override;

    void block(const ast::Block& statements);
    void statement(const ast::Statement& statement);
    void assignment(const ast::Statement& statement);
    void define(const ast::Statement& statement, const std::string& name, Symbol* output);
    void update(const ast::Statement& statement, const std::string& name, Symbol& symbol);
    /// Returns `value` in the type of a stage. `what` names the destination.
    Expr element_of(StageId stage, const Value& value, std::string_view what);
    StageId add_update(graph::Stage update);
    void bind_free_variables(const ast::Statement& statement, graph::Stage& stage);
    void check_own_reads(const graph::Stage& stage, const std::string& name);
    void require_not_hiding(const ast::Name& name);
    Expr index_variable(const ast::Name& name);
    std::vector<graph::Range> bind_ranges(const std::vector<ast::Range>& ranges);
    /// The name that a definition gives, declaring the families on the way to it.
    std::string target_name(const ast::Expression& target);
    const BoundParameter& parameter_of(const Symbol& symbol) const;

    void let(const ast::Statement& statement);
    Symbol& bind_let(const ast::Expression& target, const std::string& name, Symbol::Kind kind, uint32_t id);
    bool is_array(const ast::Expression& expression);
    /// `name` is for the stage that it may make.
    Array array(const ast::Expression& expression, const std::string& name = {});
    /// An array that cannot be read outside its shape.
    Array bounded_array(const ast::Expression& expression, const std::string& name = {});
    Array extend(const ast::Expression& call, std::string name);
    ExprList cut_shape(const Array& source, std::span<const ast::Expression> extents);
    const Symbol* called_entry(const ast::Expression& expression);
    Argument argument(const ast::Expression& expression, const ast::Parameter& parameter, const std::string& callee,
                      std::vector<Symbol*>& changed);
    /// Returns the stages of the callee's outputs, of which the statement takes `wanted`.
    std::vector<StageId> call_entry(const ast::Expression& call, size_t wanted);
    void assign_results(const ast::Statement& statement);

    Instance& instance_;
    Scope stages_;
    const Symbol* updating_ = nullptr;
    std::optional<ExprList> site_;  ///< Of the update whose value is being checked.
    std::string defining_;
    std::optional<Expr> guard_;  ///< What holds wherever the expression being checked is used.
};

}  // namespace weft::check
