// The stage graph: what the checker makes of a program, and all that the interpreter and the scheduler see of it.
// It is in single-assignment form. An update is a stage of its own, and a stage reads only earlier ones (an update
// also reads itself). Calls of other pipelines are already expanded, and a `kernel` entry is a single launch.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "bundle/description.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/generic.h"
#include "compiler/ir/kernel.h"
#include "support/sources.h"

namespace weft::graph {

using bundle::Role;

// A "signature expression" is what a plan can compute: integer and bool operations on constants, dimensions and scalar
// parameters, and comparisons of float parameters and constants. It is evaluated without overflow.

struct Extent {
    Expr value = 0;  ///< A signature expression of any integer type.
    std::string text;
};

struct Parameter {
    std::string name;
    Role role = Role::Scalar;
    Type type = Type::I32;
    std::vector<Extent> shape;
    Location location;
    /// For `Output` and `InOut`: the stage whose values, over `shape`, the array holds after the run.
    std::optional<StageId> result;
    float scale = 0;  ///< These two are as in `bundle::Parameter`. Only an imported model sets them.
    int32_t zero_point = 0;
};

struct Dimension {
    std::string name;
    uint32_t parameter = 0;
    uint32_t axis = 0;
};

/// Checked before any work starts: a `where` condition, or what a called entry asks of its arguments.
struct Requirement {
    Expr condition = 0;   ///< A signature expression, as are `values`.
    std::string message;  ///< As in `bundle::Check`.
    ExprList values;
    Location location;
};

enum class StageKind : uint8_t {
    Input,     ///< What array `parameter` holds before the run. For an output, only a `kernel` entry has one.
    Table,     ///< `data`, in row-major order; or `stored`.
    Pure,      ///< stage[variables...] = value.
    Update,    ///< `source`, after stage[site...] = value for each point of `loops`, for all values of `variables`.
    Extend,    ///< `source` cut to `shape`, and continued by `border`.
    Launched,  ///< What launch number `launch` leaves in a buffer that started as `source`.
    Carried,   ///< In the body of loop number `loop`: `source` at the first turn, and then what the turn before left.
    Looped,    ///< After that loop: what its last turn left in `source`, or without a turn what `carried` started as.
    // Only transforms make these.
    Stepped,  ///< `source`, after `steps` have run in order for each point of `loops`. `variables` are as an update's.
    Blank,    ///< Memory that steps will fill.
};

enum class Border : uint8_t { Edge, Mirror, Wrap, With, Reflect };

/// An array of a weights file. The compiler knows its type and shape, and never its values.
struct Stored {
    std::string file;
    std::string name;
    std::vector<uint32_t> shape;  ///< As the file has it.
    std::vector<uint32_t> axes;   ///< This and `block` are as in `bundle::Constant`.
    uint32_t block = 0;
};

struct Stage {
    StageKind kind = StageKind::Pure;
    std::string name;  ///< As the user would write it: "level[2]". A stage's updates share its name.
    Type type = Type::F32;
    uint32_t rank = 0;
    Location location;

    /// Signature expressions, where the stage has a shape: inputs, tables, outputs, cuts, and updates of any of them.
    /// An update must read and write its own stage inside it.
    std::optional<ExprList> shape;
    /// Reading outside `shape` is refused. Not so for `Extend`, or for a pipeline's own outputs.
    bool bounded = false;

    /// `Pure`: one for each axis. `Update`: the free ones, each standing alone in a place of `site`, and in the
    /// first such place of every read of the stage itself.
    ExprList variables;
    /// In an `Update`, a read of the stage's own id sees the values so far: `a[i] += b` is a[i] = a[i] + b.
    /// For `Border::With`, the value outside.
    Expr value = 0;
    ExprList site;
    std::vector<Range> loops;    ///< Outermost first.
    uint32_t computed_axes = 0;  ///< A bit for each place that is not free, even if it is simplified to a variable.

    /// If it holds a sum of 8- or 16-bit integers in 32 bits: the type of the terms, for which its elements may stand.
    std::optional<Type> stands_for;

    StageId source = 0;
    std::vector<StageId> steps;
    Border border = Border::Edge;
    uint32_t parameter = 0;
    uint32_t launch = 0;
    uint32_t loop = 0;
    StageId carried = 0;
    /// An `Update` skips the steps where this is false. `value` then changes nothing, but `site` may lie outside.
    std::optional<Expr> filter;
    std::vector<uint64_t> data;  ///< Each element's `Scalar::bits`.
    std::optional<Stored> stored;
};

/// Of a stage that is `stored`.
inline bundle::Constant constant_of(const Stage& stage) {
    const auto& [file, name, shape, axes, block] = *stage.stored;
    return {file, name, static_cast<bundle::ElementType>(stage.type), shape, axes, block};
}

/// What stands behind one buffer of a launched kernel.
struct Binding {
    std::optional<StageId> before;  ///< `Global`: its contents, a stage with a shape.
    std::optional<StageId> after;   ///< `Global` and written: the `Launched` stage.
    std::optional<Expr> elements;   ///< `Shared` with a `size_parameter`: a signature expression.
};

/// A hand-written kernel at work. All its `before` stages come ahead of all its `after` stages.
struct Launch {
    ir::Kernel kernel;
    std::array<Expr, 3> grid = {};  ///< Signature expressions.
    ExprList arguments;             ///< For each of the kernel's parameters: an expression with no variable or read.
    std::vector<Binding> bindings;  ///< For each of the kernel's buffers.
    Location location;
};

/// Statements that run `count` times; an `if` is a loop of at most one turn. Its `Carried` stages stand together before
/// its body, and its `Looped` stages together after it. All of those have shapes, and nothing else leaves the body.
struct Loop {
    std::string name;                ///< Of its variable.
    Expr count = 0;                  ///< A signature expression, which may hold the turns of the loops around it.
    std::optional<Expr> condition;   ///< Likewise. Of an `if`, whose `count` is 1 where it holds.
    std::optional<uint32_t> parent;  ///< The loop that it stands in, which comes earlier in the list.
    std::vector<StageId> results;    ///< The `Looped` stages. Never none.
    /// Whether the last of those is an `i32` with no axes, and no turn starts once that is 0.
    bool is_gated = false;
    uint32_t first_launch = 0;  ///< The body's launches.
    uint32_t end_launch = 0;
    Location location;
};

/// A `fn` that loops.
struct Function {
    ir::Kernel code;
    /// What stands behind each of its `Global` buffers: a `Launched` stage, so that it is stored whole.
    std::vector<StageId> arrays;
};

/// Code made elsewhere, which takes the place of a `kernel` entry's body on the devices that load its format.
struct Foreign {
    bundle::Format format = bundle::Format::Ptx;
    std::string bytes;
    std::string symbol;
    Location location;
};

struct Entry {
    std::string name;
    uint32_t version = 1;
    Location location;
    std::vector<Parameter> parameters;  ///< As written: the inputs, then the outputs.
    std::vector<Dimension> dimensions;
    std::vector<Requirement> requirements;
    Exprs exprs;
    std::vector<Stage> stages;
    std::vector<Launch> launches;
    std::vector<Loop> loops;
    std::vector<Function> functions;  ///< For `call`.
    std::vector<Foreign> foreign;     ///< At most one of each format.
    bool has_body = true;             ///< If not, only `foreign` can run.
};

struct Program {
    Sources sources;
    std::vector<Entry> entries;     ///< Those of the main file.
    std::vector<Generic> generics;  ///< Likewise.
};

}  // namespace weft::graph
