// The statements of a pipeline. pipeline.cpp has its stages and scalars, pipeline_updates.cpp its updates,
// pipeline_loops.cpp its loops and branches, pipeline_reductions.cpp its ranges and reductions, pipeline_ranks.cpp
// `median` and `nth`, pipeline_arrays.cpp what names, slices and extends whole arrays, and pipeline_calls.cpp its
// calls.
#pragma once

#include <set>
#include <utility>

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/instance.h"

namespace weft::check {

void check_pipeline_body(Instance& instance);

/// Gives a variable another value for a scope.
template <typename T>
class Override {
  public:
    Override(T& variable, T value) : variable_(variable), outer_(std::exchange(variable, std::move(value))) {}
    ~Override() { variable_ = std::move(outer_); }
    Override(const Override&) = delete;
    Override& operator=(const Override&) = delete;

  private:
    T& variable_;
    T outer_;
};

class Pipeline : GraphEvaluator {
  public:
    explicit Pipeline(Instance& instance);
    void check();

  private:
    using Statements = std::span<const ast::Statement>;

    struct Array {
        StageId stage = 0;
        std::string name;
        Symbol* symbol = nullptr;  ///< When it was written as a name, or as a cut of one.
    };

    /// A part of an array, whose place may depend on anything.
    struct Slice {
        Array source;
        View view;
        std::vector<std::optional<Expr>> extents;
    };

    /// One stage that a statement defines or updates.
    struct Target {
        const ast::Expression* syntax = nullptr;
        std::string name;
        Symbol* symbol = nullptr;
        graph::Stage stage;
    };

    /// A range as it is written. Its step is positive.
    struct Stride {
        Expr begin = 0;
        Expr end = 0;
        Expr step = 0;
        bool is_counted = true;  ///< Not so where the step is 1, and the variable is itself.
    };

    /// Ranges whose variables are in scope. A range with a step counts its steps.
    struct Ranges {
        std::vector<graph::Range> counted;
        std::vector<Stride> strides;
        std::optional<Expr> filter;
    };

    /// A loop or a branch.
    struct Repetition {
        graph::Loop loop;
        std::optional<Expr> enters;  ///< If data decide: whether it has a first turn.
        Statements body;
        bool has_own_exits = false;  ///< A `break` or a `continue` in the body belongs to it.
        Symbol* counter = nullptr;   ///< Of a `for` whose bounds depend on data.
    };

    Value read(const ast::Expression& index) override;
    Value reduction(const ast::Expression& call) override;
    Value value_where(Id condition, bool outcome, const ast::Expression& expression) override;
    Id table_element(const Table& table, Id subscript, Location location) override;
    ArrayArgument array_argument(const ast::Expression& expression) override;
    Expr read_view(const View& view, const ExprList& subscripts, Expr path, Location location) override;
    StageId hold(const View& view, const ArrayArgument& array, Location location) override;
    void name_in_block(const ast::Statement& statement) override;
    void require_same_extent(Id wanted, Id given, const std::string& what, Location location) override;
    std::string remedy_for_unknown(const std::string& name) const override;
    /// Returns a read, with the conditions around it.
    Expr guarded(Expr read);
    /// Returns the present guard, with one more condition.
    std::optional<Expr> guard_and(Expr condition);
    /// Another name for a stage that is being updated goes on seeing the old values.
    StageId as_read_now(const Array& source, Location location);
    bool is_in_stage() const { return !updating_.empty() || !defining_.empty(); }

    void block(Statements statements);
    void statement(const ast::Statement& statement);
    void assignment(const ast::Statement& statement);
    void variable(const ast::Statement& statement);
    void assign_scalars(const ast::Statement& statement, const std::vector<ast::Expression>& targets);
    bool is_definition(const ast::Statement& statement, Target& target);
    void define(const ast::Statement& statement, std::vector<Target>& targets);
    void require_changeable(const Symbol& symbol, const std::string& name, Location location) const;
    void require_not_hiding(const ast::Name& name);
    Expr index_variable(const ast::Name& name);
    /// The name that a definition gives, declaring the families on the way to it.
    std::string target_name(const ast::Expression& target);
    const BoundParameter& parameter_of(const Symbol& symbol) const;

    void update(const ast::Statement& statement, std::vector<Target>& targets);
    Expr without_changing_guards(Expr place);
    ExprList bind_free_variables(const ast::Statement& statement);
    Expr updated_value(const ast::Statement& statement, const graph::Stage& stage, const std::string& name,
                       Value given);
    /// Returns `value` in the type of a stage. `what` names the destination.
    Expr element_of(StageId stage, const Value& value, std::string_view what);
    void check_own_reads(const graph::Stage& stage, const Target& read);
    StageId add_update(graph::Stage update);
    bool are_coupled(const std::vector<Target>& targets) const;
    void update_together(std::vector<Target>& targets);

    void if_statement(const ast::Statement& statement);
    /// `planned` is what the plan can tell of the condition: it holds wherever that does.
    void branch(Expr condition, Expr planned, Statements body, Location location);
    Expr plannable_part(Expr condition);
    void arm(Statements body);
    bool only_changes_scalars(Statements body);
    void for_statement(const ast::Statement& statement);
    void counted_loop(const ast::Statement& statement, Expr begin, Expr end, Expr step);
    bool gains_by_unrolling(const graph::Loop& loop) const;
    void while_statement(const ast::Statement& statement);
    void exit(const ast::Statement& statement);
    /// Whether a `break` or a `continue` has ended the present turn.
    Expr has_left();
    std::vector<std::pair<std::string, Symbol*>> changed_by(const Repetition& repetition);
    /// `check_turn` gets the turn's number, and returns whether there is to be another. Returns the loop's number.
    uint32_t repeat(Repetition repetition, FunctionRef<Expr(Expr turn)> check_turn);
    /// Checks a loop's body once, with `variable` at `value`. Returns whether it has not met a `break`.
    Expr turn(const ast::Statement& loop, std::optional<Expr> value);

    /// Sets `guard_` to their filter. With `only_if` false, the first range is empty.
    Ranges bind_ranges(std::span<const ast::Range> ranges, std::optional<Expr> only_if = std::nullopt);
    /// Returns a range's variable after `count` steps. With `is_subscript` a constant step stays linear, for vectors.
    Expr after_steps(const Stride& stride, Expr count, bool is_subscript = false);
    /// Returns a place in the range, clamped so that bounds inference sees that it is one.
    Expr held_within(const Stride& stride, Expr place);
    Expr step_of(const ast::Range& range);
    Value total(const ast::Expression& call, graph::Reduction which);
    Value number_term(const ast::Expression& call);
    Expr ordered_term(const ast::Expression& call);
    Value search(const ast::Expression& call, graph::Reduction which);
    Expr has_terms(const ast::Expression& call, std::span<const ast::Range> ranges, bool must_be_numbers);
    Expr best_term(const ast::Expression& call, std::span<const ast::Range> ranges, graph::Reduction which);
    /// Gives a part of an expression a stage of its own, unless it needs what an update has written so far.
    std::optional<Expr> lifted(Expr value, const std::string& suffix, Location location);

    Value ranked_term(const ast::Expression& call);
    Expr count_of_terms(const ast::Expression& call);
    /// Returns the terms of constant ranges, in runs along the last; or nothing if they are many or not constant.
    std::optional<std::vector<ExprList>> written_out(const ast::Expression& call, const Ranges& ranges,
                                                     std::optional<Expr> stored_term);
    Expr rank_by_bits(const ast::Expression& call, const Ranges& ranges, Expr term, Expr rank);

    void let(const ast::Statement& statement);
    Symbol& bind_let(const ast::Expression& target, const std::string& name, Symbol::Kind kind, uint32_t id);
    /// The rank of an expression that stands for an array.
    std::optional<size_t> array_rank(const ast::Expression& expression);
    bool is_array(const ast::Expression& expression) { return array_rank(expression).has_value(); }
    /// `name` is for the stage that it may make.
    Array array(const ast::Expression& expression, const std::string& name = {});
    Slice whole(const Array& source);
    /// A slice becomes a stage if it can, since then its reads are held to its own shape.
    Slice array_or_slice(const ast::Expression& expression);
    Slice slice(const ast::Expression& expression);
    /// Whether a slice can be a stage: its place has no index variable, and its extents are known before the run.
    bool can_stand_alone(const Slice& part) const;
    Array stage_of(const Slice& part, const ast::Expression& expression, const std::string& name);
    /// An array that cannot be read outside its shape.
    Array bounded_array(const ast::Expression& expression, const std::string& name = {});
    Array extend(const ast::Expression& call, std::string name);

    const Symbol* called_entry(const ast::Expression& expression);
    Argument array_for(const ast::Expression& expression, Array given, const ast::Parameter& parameter, Type type,
                       const std::string& callee, std::vector<Symbol*>& changed);
    /// Returns the stages of the callee's outputs, of which the statement takes `wanted`.
    std::vector<StageId> call_entry(const ast::Expression& call, size_t wanted);
    bool is_whole_assignment(const ast::Statement& statement);
    void assign_arrays(const ast::Statement& statement);

    Instance& instance_;
    Scope top_;
    Scope* stages_ = &top_;  ///< Where stages are declared: the pipeline's scope, or that of the innermost turn.
    uint32_t nest_ = 0;      ///< How many loops and branches are open.
    bool may_exit_ = false;  ///< A `break` here would have a loop.
    std::vector<const Symbol*> updating_;
    std::vector<std::pair<StageId, ExprList>> sites_;  ///< Of the updates whose value is being checked.
    std::string defining_;
    std::optional<Expr> guard_;  ///< What holds wherever the expression being checked is used.
    std::map<std::pair<StageId, std::optional<uint32_t>>, StageId> held_;
    std::map<StageId, StageId> originals_;  ///< Of the copies that `as_read_now` has made for `fn`s.
};

/// Whether a stage can be passed whole, or carried from turn to turn.
inline bool has_shape(const graph::Stage& stage) {
    return stage.kind != graph::StageKind::Extend && (stage.shape || stage.rank == 0);
}

inline std::span<const ast::Expression> subscripts_of(const ast::Expression& index) {
    return std::span(index.operands).subspan(1);
}

}  // namespace weft::check
