// Questions about the structure of a stage's expressions, on which schedules are chosen.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"

namespace weft {

/// Arguments beyond this size in all do not stay in the last cache, so an output gains nothing by passing through it.
constexpr double kStreamingBytes = 48 << 20;

using Point = Syms;

/// The points of a block, row by row.
std::vector<Point> points_in(const Point& first, const std::vector<int>& block);

/// The points of any one block of a stage.
std::vector<Point> typical_block(Pipeline& pipeline, const Stage& stage, const std::vector<int>& block);

/// An expression of a stage, with its variables at `point`.
Expr at_point(Pipeline& pipeline, const Stage& stage, Expr expr, const Point& point);

/// The reductions that stand inside no other, and in no guarded arm.
ExprList outer_reductions(const Pipeline& pipeline, const ExprList& roots);

/// Whether a reduction's memory lies along its innermost range rather than along the pure stage's rows.
bool reads_along_reduction(Pipeline& pipeline, const Machine& machine, StageId id, Expr reduce);

/// Whether `variable` picks at most a channel of what the reductions read.
bool reads_same_memory_along(Pipeline& pipeline, const ExprList& reductions, Expr variable);

/// Where lanes along `axis` would read down a column: the stage's axis that runs along that array's rows.
std::optional<size_t> transposed_axis(Pipeline& pipeline, const Stage& stage, size_t axis);

/// The least count of neighbouring values of `variable` after which its small divisions and remainders repeat.
int period_of(Pipeline& pipeline, const ExprList& roots, Expr variable, int longest);

/// Whether each row of a stage starts where the widest access can. Only an argument's may not.
bool has_aligned_rows(Pipeline& pipeline, const Machine& machine, StageId id);

/// Whether the stage is a result that would only push the rest of the data out of the caches.
bool suits_streaming(Pipeline& pipeline, StageId id);

/// Returns how far a subscript moves for one step of a variable, away from any border.
int64_t slope_of(Pipeline& pipeline, Expr subscript, Expr variable);

/// In simple instructions.
double cost_of_operation(const Pipeline& pipeline, const graph::Node& node);

/// Whether neighbours along `axis` reduce over different ranges, and so would share no loop.
bool has_own_ranges(Pipeline& pipeline, const Stage& stage, const ExprList& reductions, size_t axis);

/// From memory that is close by.
double cost_of_read(Pipeline& pipeline, const Machine& machine, Expr read);

/// Whether a read moves along its row by a fraction, as in `5 * x / 3`.
bool is_resampled(Pipeline& pipeline, Expr read);

struct Work {
    double cost = 0;  ///< Of one element, in the machine's units, with every read a plain load.
    int64_t nodes = 0;
    int64_t reductions = 0;
    int64_t chosen_reads = 0;  ///< Those that a `select` takes or leaves.
    int64_t reads = 0;
    int64_t gathers = 0;      ///< Reads whose place depends on data.
    int narrowest_bytes = 8;  ///< Among the values read and the result.
    int widest_bytes = 1;     ///< Among all the values.
};

Work measure_work(Pipeline& pipeline, const Machine& machine, StageId id, Expr value);

/// Of a whole block, in which what the elements share counts once.
Work measure_block(Pipeline& pipeline, const Machine& machine, StageId id, Expr value, const std::vector<int>& block);

/// The last axis, unless that is a few channels.
std::optional<size_t> row_axis(const Box& box);
inline std::optional<size_t> row_axis(Pipeline& pipeline, StageId id) { return row_axis(pipeline.region(id).box); }

}  // namespace weft
