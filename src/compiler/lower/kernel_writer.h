#pragma once

#include <map>
#include <set>

#include "compiler/ir/builder.h"
#include "compiler/lower/lowering.h"

namespace weft::lower {

/// Lanes or threads that share a reduction. Each takes `run` neighbouring terms at a time.
struct Team {
    Sym member;
    int size = 1;
    int run = 1;
    /// Joins what the members hold, giving each the total.
    FunctionRef<ir::Value(Op subgroup_op, ir::Value)> join;
};

/// Returns `sum` (`add` or `sub`) of the product of `factors` and `other`, rounded once. `position` is the product's.
ir::Value fuse(ir::Builder& builder, Op sum, size_t position, ir::Values factors, ir::Value other);

Op subgroup_op_of(graph::Reduction reduction);

/// Writes one kernel and its dispatch: turns expressions into instructions, each once in a scope, and finds the
/// buffers and parameters that they need.
class KernelWriter {
  public:
    KernelWriter(Lowering& lowering, std::string label);

    Lowering& lowering;
    Pipeline& pipeline;
    ir::Kernel kernel;
    ir::Builder builder;
    std::vector<StageId> siblings;  ///< Of the group that it is for.
    /// The turns of loops that the kernel counts itself, though the plan knows of them.
    std::set<Expr> own_turns;
    std::map<Type, ir::BufferId> team_parts;  ///< Where teams smaller than the group meet: an element for each thread.

    /// Forgets, when it ends, the values made since it began. Every region needs one; so does a statement whose
    /// loads a store may outdate.
    class Scope {
      public:
        explicit Scope(KernelWriter& writer) : writer_(writer), kept_(writer.made_.size()) {}
        ~Scope();
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;

      private:
        KernelWriter& writer_;
        size_t kept_;
    };

    ir::Value value(Expr expr);
    /// Reductions over equal ranges share one loop.
    ir::Values values(const ExprList& exprs, const Team* team = nullptr);
    /// Joins the value of `term` to a reduction's total, fusing a product that is marked for it.
    ir::Value accumulate(Op combiner, ir::Value total, Expr term, FunctionRef<ir::Value(Expr)> value_of);
    /// Emits a scalar operation on the values that `value_of` gives, fusing a product that is marked for it.
    ir::Value operation(const graph::Node& node, FunctionRef<ir::Value(Expr)> value_of);
    /// Returns the expressions whose values `accumulate` needs for a term.
    ExprList parts_of_term(Expr term) const;
    /// Zero unless `guard`.
    ir::Value load(const graph::Node& read, ir::Value guard);
    /// An index that is known to fit i32, as one.
    ir::Value coordinate(Sym index) { return integer(index, Width::Coordinate); }
    /// A sum of coordinates times strides, as an `index`.
    ir::Value offset(Sym index) { return integer(index, Width::Offset); }
    /// An end of a loop or a tile, which may leave i32 on the way where arrays are huge.
    ir::Value bound(Sym index);
    /// Whether each of these bounds is at least 0.
    ir::Value all_hold(const Syms& conditions);

    void define(Expr expr, ir::Value value);
    Sym bind(std::string name, ir::Value value, index::Interval range = index::Interval::of(Type::I32));
    /// A variable in place of a bound, which keeps what is built on it small.
    Sym let(std::string name, Sym index);

    /// `begin`, `begin + step`, ... below `end`.
    void loop(const std::string& name, Sym begin, Sym end, int64_t step, FunctionRef<void(Sym)> body);
    /// As `loop`, passing values from each turn to the next.
    ir::Values carry(Sym begin, Sym end, int64_t step, const ir::Values& initial,
                     FunctionRef<ir::Values(Sym, const ir::Values&)> body);
    void when(ir::Value condition, FunctionRef<void()> then);
    void branch(ir::Value condition, FunctionRef<void()> then, FunctionRef<void()> otherwise);
    void lanes(int width, Sym count, FunctionRef<void(Sym lane)> body);
    /// What `body` returns must be the same in every lane.
    ir::Values lanes_yielding(int width, Sym count, FunctionRef<ir::Values(Sym lane)> body);

    /// Call it before the first load from the stage.
    ir::BufferId will_write(StageId id);
    ir::BufferId buffer_of(StageId id);
    /// Puts a stage in the group's memory, hiding any global array that it has.
    /// With `spent`, it takes over the buffer of a stage that is no longer read. Both sizes must then be constant.
    ir::BufferId keep(StageId id, Storage storage, std::optional<ir::BufferId> spent = std::nullopt);
    /// Gives each of two arrays the other's memory.
    void swap_arrays(StageId one, StageId other);
    ir::BufferId add_shared(std::string name, Type type, Sym elements);
    const Storage& storage_of(StageId id);
    void store(StageId id, const Syms& at, ir::Value value, uint8_t flags = 0);

    void prefetch(StageId id, ir::Value offset) {
        builder.emit({.op = Op::Prefetch, .immediate = buffer_of(id), .operands = {offset}}, {});
    }

    /// Copies a hand-written kernel or function in. `buffers` holds those that the caller has placed, and gains the
    /// rest.
    ir::Values inline_code(const ir::Kernel& code, const ir::Values& arguments,
                           std::vector<std::optional<ir::BufferId>>& buffers,
                           FunctionRef<ir::Value(const ir::Instruction&)> parameter_or_stride);

    /// Adds a buffer for a gate's two `i32`s.
    ir::BufferId add_gate(uint32_t scratch, bool is_written);

    /// Whether the plan can compute it.
    bool is_planned(Expr expr);
    uint32_t parameter_for(Expr expr, Type type);

    /// Adds the kernel and its dispatch to the variant.
    void finish(const std::array<Sym, 3>& grid);

  private:
    enum class Width : uint8_t { Value, Coordinate, Offset, Bound };
    struct Placed {
        ir::BufferId buffer = 0;
        Storage storage;
    };

    std::optional<ir::Value> recall(Expr expr, Width width) const;
    ir::Value remember(Expr expr, Width width, ir::Value value);
    ir::Value compute(Expr expr);
    bool fuses(Expr product) const;
    ir::Value guarded(const graph::Node& node);
    ir::Value integer(Sym index, Width width);
    ir::Value atom(Expr expr, Width width);
    Placed& place(StageId id);
    ir::Value call(const graph::Node& node);
    std::optional<ir::Value> skipped_term(const graph::Node& select);
    void close_behind_gate();

    std::unordered_map<uint64_t, ir::Value> memo_;
    std::vector<uint64_t> made_;
    index::Substitution regrouped_;  ///< Cheaper forms of what `values` is writing.
    std::unordered_map<StageId, Placed> placed_;
    std::unordered_map<uint64_t, uint32_t> parameters_;
    std::unordered_map<uint64_t, std::vector<std::optional<ir::BufferId>>> function_buffers_;
    bundle::Dispatch dispatch_;
    bool is_small_ = true;
};

}  // namespace weft::lower
