#pragma once

#include <optional>
#include <unordered_set>

#include "compiler/graph/shape_profile.h"
#include "compiler/index/spans.h"

namespace weft {

using graph::Expr;
using graph::ExprList;
using graph::Stage;
using graph::StageId;
using graph::StageKind;
using index::Bounds;
using index::Box;
using index::Sym;
using index::Syms;

/// The part of a stage that a run needs.
struct Region {
    Box box;
    /// It is needed when each of these is at least 0. Then `box` is not empty; otherwise `box` means nothing.
    Syms conditions;
};

/// A range of indices that a run may use only if it lies inside `allowed`.
struct Obligation {
    enum class Kind : uint8_t { Read, Update, Arithmetic, Steps };

    Kind kind = Kind::Read;
    StageId stage = 0;
    size_t axis = 0;
    Bounds used;
    Bounds allowed;
    Syms conditions;  ///< As a `Region`'s.
    Location location;
};

/// An entry as bounds inference, the scheduler and lowering work on it. It differs from the checker's in that:
///
///  - variables, subscripts, ranges and the stages' shapes have type `index`;
///  - nothing reads an `Extend` stage: its border is spelt out at each read;
///  - `if (inside, then, otherwise, size)` evaluates `then` only when `inside`, which implies `size > 0`.
struct Pipeline {
    /// A scan whose parts run side by side. `helper` has the running total of the parts; or, if they look back, the
    /// zeros in which they publish their own.
    struct ScanParts {
        int64_t length = 0;
        StageId helper = 0;
        bool looks_back = false;
    };

    /// A pure stage that is computed in each turn of a `Stepped` stage's loops. Its region and value may depend on
    /// their variables, and it may read that stage as it is so far.
    struct Step {
        StageId stepped = 0;
        bool is_in_place = true;         ///< Its elements are the stepped stage's. If not, it serves a later step.
        bool reads_own_element = false;  ///< So no element may be computed twice.
        ExprList site;  ///< Where each element goes, in the step's variables. Empty if that is its own place.
    };

    /// Only the latest `planes` along `axis` are held.
    struct Ring {
        size_t axis = 0;
        int64_t planes = 1;
    };

    /// How an input lies in memory, where that is fixed but not packed.
    struct View {
        InputView given;
        std::vector<int64_t> strides;  ///< Of the stage's own axes.
    };

    /// A variant serves only the calls for which `margin` is at least 0.
    struct Limit {
        Sym margin;
        std::string message;
    };

    explicit Pipeline(const graph::Entry& checked) : entry(checked), algebra(entry) {}

    graph::Entry entry;
    index::Algebra algebra;
    std::vector<std::optional<Region>> regions;  ///< For each stage; none if no output can depend on it.
    std::vector<StageId> order;                  ///< The stages that have regions, each after those that it reads.
    /// Added stages that serve their purpose only if stored whole, whatever their likely size.
    std::unordered_set<StageId> always_stored;
    /// Added stages that save work only if several readers share their elements, whatever the guessed sizes say.
    std::unordered_set<StageId> never_inlined;
    index::Substitution guesses;  ///< Likely values of the dimensions and parameters that are not fixed.
    std::unordered_map<StageId, uint32_t> homes;  ///< The stages that live in an argument, and in which.
    /// Of the stages that compute only part of their storage, and leave the rest to another version.
    std::unordered_map<StageId, Region> stored_regions;
    std::unordered_map<StageId, ScanParts> scan_parts;
    std::unordered_map<StageId, Step> steps;
    std::unordered_map<StageId, Ring> rings;  ///< By `Blank` stage.
    std::unordered_map<StageId, View> views;
    std::vector<Limit> limits;
    /// Added stages that an exact schedule must name, or they are not added.
    std::unordered_set<StageId> optional_stages;
    /// By rider: the running product or norm that finds its values, one for each row, and whose group stores them.
    std::unordered_map<StageId, StageId> riders;
    /// For an update that adds very many floats: the stage that holds what each of its totals has lost to rounding.
    std::unordered_map<StageId, StageId> remainders;
    /// The scatters that add atomically to the first of `kTiers` planes, and move totals on to the next from time to
    /// time.
    std::unordered_set<StageId> tiered_scatters;
    static constexpr int kTiers = 3;
    /// Pure stages that are written over the `Carried` stage whose next value they are.
    std::unordered_map<StageId, StageId> overwrites;
    /// Those of them that follow a loop whose turns swap two arrays, and run only after an odd number of turns.
    std::unordered_set<StageId> hand_backs;
    /// Pure stages that must be stored before a loop, or a turn, changes what they read.
    std::unordered_set<StageId> snapshots;
    std::vector<Obligation> assumptions;  ///< What the clamps of guarded reads rely on.
    bool strict_float = false;

    Stage& stage(StageId id) { return entry.stages[id]; }
    const Region& region(StageId id) const;
    /// Where its readers find values: its region, or more.
    const Region& stored_region(StageId id) const;
    const graph::Node& operator[](Expr expr) const { return entry.exprs[expr]; }
    Sym sym(Expr expr) { return algebra.sym(expr); }
    Syms syms(const ExprList& exprs);
    Sym number(int64_t value) { return algebra.number(value); }
    Expr read(StageId id, const Syms& subscripts, Location location = {});
    /// From 0 to each extent of the stage's shape.
    Box whole(StageId id);

    /// The likely value of an expression without variables: exact, where the shapes are fixed.
    int64_t estimate(Sym value);
    double estimate_points(const Box& box);

    /// Whether the stage is a step whose elements go elsewhere than their own places.
    bool is_displaced(StageId id) const { return steps.contains(id) && !steps.at(id).site.empty(); }

    /// The stage whose storage this one changes in place; or itself.
    StageId owner_of(StageId id);

    /// Adds a stage, to be computed just before `consumer` (or last).
    StageId add(Stage stage, Region region, std::optional<StageId> consumer);
    /// Adds a pure stage that serves `served`, to be computed just before it, and is named after it.
    StageId add_pure(StageId served, const std::string& suffix, Region region, ExprList variables, Expr value);
    StageId add_copy(StageId id, Region region, std::optional<StageId> consumer);
    /// New variables for a stage over `box`.
    ExprList variables_over(const Box& box, const ExprList& named_like = {});
};

/// The expressions that a stage evaluates: its value, its site, and the ends of its loops.
std::vector<Expr*> expressions_of(Stage& stage);
/// The same, as copies.
ExprList roots_of(Stage& stage);

/// Whether the stage starts from its `source` and changes that in place.
inline bool is_in_place(const Stage& stage) {
    return stage.kind == StageKind::Update || (stage.kind >= StageKind::Launched && stage.kind <= StageKind::Stepped);
}
/// Whether no work may move past the stage: it is left by a kernel, or stands at an end of a loop's body.
inline bool is_fence(const Stage& stage) {
    return stage.kind >= StageKind::Launched && stage.kind <= StageKind::Looped;
}
/// Whether the compiler knows its values, which then go into the code.
inline bool is_listed(const Stage& stage) { return stage.kind == StageKind::Table && !stage.stored; }
inline bool is_given(const Stage& stage) { return stage.kind == StageKind::Input || stage.kind == StageKind::Table; }

/// Turns an update into the pure stage `stage[variables...] = value`.
void make_pure(Stage& stage, ExprList variables, Expr value);

/// The axis on which one of a stage's free variables stands.
size_t axis_of(const Stage& stage, Expr variable);
/// Whether the axis is a variable's first place: always, in a `Pure` stage.
bool is_free(const Stage& stage, size_t axis);
/// What stands on each axis: a `Pure` stage's variables, or an update's site.
inline const ExprList& places_of(const Stage& stage) {
    return stage.kind == StageKind::Pure ? stage.variables : stage.site;
}

}  // namespace weft
