// Reverse mode on the stage graph. Each stage's gradient is the sum of what its readers contribute, and then passes on
// to what the stage reads. The forward stages are written out again, and only those that a gradient needs are kept.
#pragma once

#include <deque>
#include <map>

#include "compiler/check/for_gradient.h"
#include "compiler/gradient/gather.h"
#include "compiler/gradient/source.h"
#include "support/function_ref.h"

namespace weft::gradient {

class Reverser {
  public:
    /// `pipeline` is the entry normalised, which gives the regions, and holds the new stages and expressions.
    Reverser(Pipeline& pipeline, PlainEntry plain);

    /// `wanted` are float inputs, by their number. Throws an `Error` for what has no gradient.
    Backward run(const std::vector<uint32_t>& wanted);

  private:
    using Kind = Statement::Kind;
    /// What stands for each part of an expression in the backward pass, where no reduction is computed twice.
    using Values = index::Substitution;
    using Contributions = std::vector<std::pair<StageId, Contribution>>;

    /// One expression of a stage, on its way back.
    struct Sweep {
        StageId stage = 0;
        bool may_store = true;  ///< Whether an adjoint may get a stage, which it cannot in the midst of a recurrence.
        Contributions found;
    };

    // reverser.cpp
    void rebind(Stage& stage);
    Expr rebound(Expr expr, index::Substitution& memo);
    Expr without_idle_guards(Expr value, const Ranges& domain);
    void skip_idle_shifts();
    void find_active_stages();
    bool is_active(Expr expr);
    bool has_gradient(StageId id) const { return is_float(stages_[id].type) && active_.contains(id); }
    StageId add_stage(const std::string& name, Type type, size_t rank, std::optional<ExprList> shape = std::nullopt);
    StageId add_gradient(StageId of, size_t rank);
    Box box_of(StageId id);
    Ranges ranges_over(const Box& box, StageId named_like);
    Ranges domain_of(StageId id);
    Expr read(StageId id, const ExprList& subscripts) {
        return exprs_.make({Op::Read, stages_[id].type, id, subscripts});
    }
    void emit(Statement statement) { block_->push_back(std::move(statement)); }
    /// Emits `to[v...] = from[before..., v...]`, in the type of `to`.
    void emit_copy(StageId to, StageId from, const ExprList& before = {});
    Block collect(FunctionRef<void()> emit_statements);

    // forward.cpp
    void drop_partial_results();
    void forward(StageId first, StageId end);
    void forward_stage(StageId id);
    Expr lift(StageId served, const std::string& name, Expr value, const ExprList& variables);
    Expr known(StageId stage, Expr expr, const ExprList& variables);

    // sweep.cpp
    void sweep(Sweep& state, Expr root, Adjoint adjoint, const Ranges& domain);
    Adjoint through_call(const graph::Node& call, size_t argument, const ExprList& arguments, Adjoint adjoint);
    void sweep_reduction(Sweep& state, Expr reduce, Adjoint adjoint, Ranges domain);
    Adjoint stored(const Sweep& state, Adjoint adjoint, const Ranges& domain, Expr below);
    /// Sweeps, and hands each contribution to its stage.
    void pass_back(StageId stage, Expr root, Adjoint adjoint, const Ranges& domain);

    // totals.cpp
    /// Passes back the gradients of the stages from `end` down to `first`.
    void backward(StageId first, StageId end);
    void backward_stage(StageId id);
    void backward_extension(StageId id);
    /// Emits the sum of a stage's contributions as the stage `into`, and returns that.
    StageId total_of(StageId id, const Box& box, std::optional<StageId> into = std::nullopt);
    bool is_tap(const Contribution& contribution, const Box& box);
    Contribution as_one(const std::vector<Contribution>& taps, const Box& box);
    void scatter(StageId into, Contribution contribution);
    /// Gives a stage the elements of `from` within a box.
    void contribute_all(StageId to, StageId from, const Box& box);
    std::optional<Box> reach_of(const Contribution& contribution);

    // updates.cpp
    void restate_update(StageId id);
    void keep_history(StageId id);
    void backward_update(StageId id, StageId total);
    void backward_assignment(StageId id, StageId total);
    void backward_recurrence(StageId id, StageId total);
    Expr settled(Expr value, const Ranges& domain);
    void backward_winners(StageId id, StageId total);

    // loops.cpp
    void forward_loop(uint32_t number);
    void backward_loop(uint32_t number);
    std::vector<StageId> start_state(uint32_t number);
    void emit_turn(uint32_t number, const std::vector<StageId>& state, std::optional<Sym> turn);
    void emit_turns(uint32_t number, const std::vector<StageId>& state, FunctionRef<void()> at_each_turn);
    void emit_turns_backwards(uint32_t number, FunctionRef<void()> reverse_turn);
    void emit_for(const char* name, Sym begin, Sym end, bool reversed, FunctionRef<void(Sym)> emit_body);
    Sym emit_let(const char* name, Sym value);
    Expr condition_of(uint32_t number);
    void accumulate(StageId id, StageId into, const Box& box);

    // calls.cpp
    void forward_call(const KernelCall& call);
    void backward_call(const KernelCall& call, StageId stage);
    Statement::Argument argument_for(StageId array, StageId shaped_like);

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    graph::Exprs& exprs_;
    PlainEntry plain_;
    std::deque<Stage> stages_;  ///< As checked, but for their variables, which are indices. Then the new ones.
    std::unordered_set<StageId> active_;
    std::unordered_map<Expr, bool> active_parts_;
    std::unordered_set<Expr> idle_extrema_;
    /// By a `fn` and one of its arguments: the copy of that `fn` which stands for its derivative.
    std::map<std::pair<uint64_t, size_t>, uint64_t> slopes_;
    std::unordered_map<Expr, StageId> scalars_;       ///< What takes the gradient of each wanted scalar.
    std::unordered_map<StageId, StageId> saved_;      ///< The input that holds a result of the forward pass.
    std::unordered_map<StageId, Box> boxes_;          ///< Of the new stages that have gradients themselves.
    std::unordered_map<StageId, StageId> histories_;  ///< An update with a plane for each turn, by the one it restates.
    std::unordered_map<StageId, Values> values_;
    std::map<StageId, std::vector<Contribution>> pending_;
    std::map<uint32_t, Block> bodies_;  ///< The forward statements of each loop's turn.
    int open_loops_ = 0;
    Backward made_;
    Block* block_ = &made_.body;
};

ExprList variables_of(const Ranges& ranges);

/// Whether `inner` can be shown to lie in `outer`.
bool holds(const Box& outer, const Box& inner);

}  // namespace weft::gradient
