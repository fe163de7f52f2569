// Statements to structured SSA. lowering.cpp has declarations, assignments and calls; lowering_control.cpp branches
// and loops; lowering_memory.cpp arrays, and what threads do together; lowering_views.cpp the arrays that fns take;
// lowering_tiles.cpp tiles.
#pragma once

#include <map>

#include "compiler/check/evaluator.h"
#include "compiler/check/kernel/body.h"
#include "compiler/check/kernel/convergence.h"
#include "compiler/check/kernel/launch.h"
#include "compiler/check/kernel/tile_group.h"
#include "compiler/ir/builder.h"

namespace weft::check {

class Lowering : Evaluator {
  public:
    /// With no `launch`, the code is a scalar function.
    Lowering(Context& context, Scope& scope, ir::Kernel& code, LaunchBuilder* launch);

    void kernel(const ast::Routine& routine, const std::vector<BoundArray>& arrays);
    /// The code's body takes the fn's arguments and yields its result.
    void function(const Symbol& function, const Types& types, Location call, const std::vector<HeldArray>& held);

    std::map<ir::Value, LoweredFunction::TableRead> table_reads;

  private:
    /// The hidden variables by which a kernel or an inlined `fn` leaves its blocks early.
    enum Flag : uint8_t {
        Skipping,  ///< Nothing more runs in this turn of the innermost loop, or outside a loop in this routine.
        Leaving,   ///< The innermost loop has no further turn.
        Returned,
        Outcome,  ///< What a `fn` returns. A tuple's further items follow.
    };

    struct Frame {
        const ast::Routine* routine = nullptr;
        size_t first_flag = 0;
        std::optional<ast::Statement::Kind> loop;  ///< The innermost.
        Scope* types = nullptr;                    ///< Where the routine's type parameters are.
        size_t outcomes = 0;
    };

    /// An extent: `constant`, unless a parameter carries it.
    struct Length {
        int64_t constant = 0;
        std::optional<uint32_t> parameter;
        std::optional<Id> argument;  ///< Of a function's code.
    };

    struct Array {
        std::vector<Length> shape;
        bool writable = false;
        const Table* table = nullptr;
        std::optional<size_t> stands_in_for;  ///< The number of a `fn`'s array argument, which has no memory here.
    };

    /// An array as a `fn` sees it.
    struct View {
        ir::BufferId buffer = 0;
        Ids offsets;                             ///< For each axis of the buffer.
        std::vector<size_t> axes;                ///< Those that it keeps.
        std::vector<std::optional<Id>> extents;  ///< For each of those, where a slice ends before the buffer does.
        std::optional<graph::Border> border;
        std::optional<Id> outside;
    };

    struct Element {
        ir::BufferId buffer = 0;
        Id offset = 0;
        Id guard = 0;
        Ids subscripts;
    };

    /// One arm of a branch, and the variables as it leaves them.
    struct Arm {
        ir::Region region;
        Ids variables;
    };

    struct NamedTile {
        Tile tile;
        bool is_variable = false;  ///< Its slots are then the numbers of variables.
    };
    using TileCalls = std::map<const ast::Expression*, Tile>;
    /// Which element an expression of tiles is being checked for.
    struct InTile {
        TileGroup::Slot slot;
        const TileCalls* calls = nullptr;
        bool is_repeated = false;
    };
    /// Where a tile lies in an array.
    struct TileWindow {
        ir::BufferId buffer = 0;
        Ids corner;
        Id is_inside = 0;
    };

    Id emit(Op op, Type type, Ids operands, Location location) override;
    Id emit_fusible(Type type, Ids factors, Location location) override;
    Id constant(Scalar value) override { return builder_.constant(value); }
    Type type_of(Id id) const override { return builder_.type_of(id); }
    Id named_scalar(const Symbol& symbol, const ast::Expression& name) override;
    Value read(const ast::Expression& index) override;
    Id table_element(const Table& table, Id subscript, Location location) override;
    std::optional<Scalar> constant_of(Id id) const override { return builder_.constant_of(id); }
    ArrayArgument array_argument(const ast::Expression& expression) override;
    Ids call_function(const FunctionCall& call) override;
    void name_in_block(const ast::Statement& statement) override { simple_statement(statement); }
    Id thread_value(const Builtin& builtin, const ast::Expression& name, std::optional<uint32_t> axis) override;
    std::optional<Id> cooperate(const Builtin& builtin, const ast::Expression& call) override;
    Id logical(Op op, Id left, const ast::Expression& right) override;

    Ids routine_body(const ast::Routine& routine);
    void recover_from_mistakes(const ast::Statement& statement);
    void simple_statement(const ast::Statement& statement);
    void declaration(const ast::Statement& statement);
    void assignment(const ast::Statement& statement);
    void assign(const ast::Statement& statement, const ast::Expression& target, FunctionRef<Value()> given);
    void call_statement(const ast::Expression& expression);
    void new_variable(const ast::Name& name, Id initial);
    bool may_touch_memory(const ast::Expression& expression);
    Id& flag(Flag which) { return variables_[frame_.first_flag + which]; }

    void block(const ast::Block& statements);
    void sequence(std::span<const ast::Statement> statements);
    void statement(const ast::Statement& statement);
    void exit(const ast::Statement& statement);
    void if_statement(const ast::Statement& statement, std::span<const ast::Statement> rest);
    void unrolled_loop(const ast::Statement& statement);
    void loop(const ast::Statement& statement);
    void counted_loop(const ast::Statement& statement, const std::vector<size_t>& carried, bool leaves);
    /// A `while` over the carried variables.
    void tested_loop(const ast::Statement& statement, const std::vector<size_t>& carried, FunctionRef<Id()> test,
                     FunctionRef<void()> body);
    void turn(const ast::Statement& loop);
    void unless_skipping(Location location, size_t first_exit, FunctionRef<void()> body);
    void branch(Id condition, Location location, FunctionRef<void()> then, FunctionRef<void()> otherwise);
    Arm arm(FunctionRef<void()> body);
    void join(Id condition, Location location, Arm& then, Arm& otherwise);
    Id choose(Id condition, Id then, Id otherwise);
    /// `left op right()`, where `right` runs only if it matters.
    Id short_circuit(Op op, Id left, Location location, FunctionRef<Id()> right);
    Ids gather(const std::vector<size_t>& which) const;
    void scatter(const std::vector<size_t>& which, const Ids& values);

    void bind_array(const ast::Name& name, ir::BufferId buffer, Array array);
    ir::BufferId new_buffer(const std::string& name, Type type, ir::Space space, int64_t size);
    Length length_of(Expr extent, const std::string& name);
    Id length_value(Length length);
    void shared_array(const ast::Statement& statement);
    void private_array(const ast::Statement& statement);
    ir::BufferId buffer_named(const ast::Expression& name);
    ir::BufferId writable_if(bool for_writing, const ast::Expression& index);
    Id offset_of(ir::BufferId buffer, const Ids& subscripts);
    ir::BufferId buffer_of(const Table& table);
    Element element(const ast::Expression& index, bool for_writing);
    Element element_at(ir::BufferId buffer, Ids subscripts, Location location);
    Id load(const Element& at);

    View whole_view(ir::BufferId buffer);
    View view_of(const ast::Expression& expression);
    ArrayArgument add_view(View view, const std::string& name);
    ArrayArgument take_array(const ast::Parameter& parameter, Type type, size_t number, const HeldArray* held,
                             Ids& arguments);
    Id fold_inside(Id position, Id extent, graph::Border border);
    Id read_view(const View& view, const Ids& subscripts, Location location);
    Id atomic(const Builtin& builtin, const ast::Expression& call);
    Id subgroup(const Builtin& builtin, const ast::Expression& call);
    void print(const ast::Expression& call);

    bool mentions_tiles(const ast::Expression& expression);
    TileShape prepare_tiles(const ast::Expression& expression, TileCalls& calls);
    /// Stretched to `wanted`. `settle` gives each slot's value its type.
    Tile tile_of(const ast::Expression& expression, std::optional<TileShape> wanted,
                 FunctionRef<Id(const Value&, size_t slot)> settle);
    Tile tile_of(const ast::Expression& expression, std::optional<TileShape> wanted);
    void require_room(TileShape shape, Location location);
    void require_tile_group(const Builtin& builtin, const ast::Expression& call);
    [[noreturn]] static void refuse_in_tile(const ast::Expression& call);
    Id tile_element(const Symbol& symbol, const ast::Expression& name);
    void tile_declaration(const ast::Statement& statement);
    void tile_assignment(const ast::Statement& statement, Tile places);
    TileShape tile_shape(const ast::Expression* rows, const ast::Expression* columns);
    TileWindow tile_window(const ast::Expression& call, TileShape shape, bool for_writing);
    Element in_window(const TileWindow& window, ir::Term row, ir::Term column, bool is_inside);
    Tile tile_load(const ast::Expression& call);
    void tile_store(const ast::Expression& call);
    Tile tile_product(const ast::Expression& call);
    Tile tile_reduction(const Builtin& builtin, const ast::Expression& call);
    Tile tile_call(const Builtin& builtin, const ast::Expression& call);
    std::optional<Id> tile_builtin(const Builtin& builtin, const ast::Expression& call);

    ir::Kernel& code_;
    ir::Builder builder_;
    LaunchBuilder* launch_;
    Id yes_;
    Id no_;
    Ids variables_;  ///< The current value of each `var` in scope, and of each frame's flags.
    Frame frame_;
    Exits exits_;
    std::map<ir::BufferId, Array> arrays_;
    std::map<const Table*, ir::BufferId> tables_;
    std::vector<View> views_;
    int unfinished_ = 0;  ///< The regions and calls that have been begun, and not ended.
    TileGroup tile_group_{builder_};
    std::vector<NamedTile> named_tiles_;
    std::optional<InTile> in_tile_;
};

}  // namespace weft::check
