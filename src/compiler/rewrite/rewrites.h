// Changes to the stage graph that keep its meaning and give the scheduler better stages to work with.
// Each needs the regions, and gives any stage that it adds a region.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/schedule/machine.h"

namespace weft::rewrite {

/// Tells the algebra each variable's range, which removes the clamps that can never act.
void apply_ranges(Pipeline& pipeline);

/// Gives a sum of 8- or 16-bit integers, which the language holds in 32 bits, fewer where that changes no result: where
/// its range fits, or only its low bits are ever used.
void narrow_sums(Pipeline& pipeline);

/// Decides how each stage is rounded, so that it has one value wherever it is computed: which products are fused, and
/// which functions of a few known arguments are worked out now. Nothing folds inexactly afterwards.
void fix_rounding(Pipeline& pipeline);

/// Makes a free variable of each loop of an update that runs along a whole axis, and whose steps never meet.
void free_whole_loops(Pipeline& pipeline, const Machine& machine);

/// Turns an update that visits each element once, or only accumulates into it, into a pure stage.
void purify_updates(Pipeline& pipeline, const Machine& machine);

/// Gives each part of a long scatter into few bins its own bins.
void privatise_scatters(Pipeline& pipeline, const Machine& machine);

/// Cuts a long scan of few rows into parts that run side by side, and fills in `scan_parts`.
void part_scans(Pipeline& pipeline, const Machine& machine);

/// Gives a contraction that stands inside another reduction, or beside another contraction, a stage of its own.
void lift_contractions(Pipeline& pipeline);

/// Where a product is weighted by `exp(x - max(x))`, as in attention, brings the maximum, the exponential and their
/// sums into its stage, so that one pass can compute them all.
void fuse_running_maxima(Pipeline& pipeline, const Machine& machine);

/// Copies a large product's operands whose rows are not aligned, since matrix units are fed 16 bytes at a time.
void align_operands(Pipeline& pipeline, const Machine& machine);

/// Cuts a long reduction with too few results to fill the machine into parts.
void split_reductions(Pipeline& pipeline, const Machine& machine);

/// Gives one stage the reductions that would each make a pass over the same large array, as a mean and a variance do.
void join_sibling_reductions(Pipeline& pipeline, const Machine& machine);

/// Looks up a costly function of one byte in a table of its 256 values.
void tabulate_functions_of_bytes(Pipeline& pipeline, const Machine& machine);

/// Writes out short reductions of constant length, so that their taps and weights are constants. Float sums
/// get their final grouping here.
void unroll_reductions(Pipeline& pipeline);

/// Fills in `homes`. It adds a copy wherever changing a stage in place would spoil values that are still wanted, and
/// wherever a result cannot be computed straight into its argument.
void assign_homes(Pipeline& pipeline);

/// As `free_whole_loops`, for loops along part of an axis. The update's region shrinks to that part, so it runs after
/// `assign_homes`, which copies and compares regions.
void free_partial_loops(Pipeline& pipeline, const Machine& machine);

/// Lets a recurrence take each element's first value straight from its definition, which is then computed only where
/// the recurrence does not pass. That saves a trip through memory. Runs after `assign_homes`, which compares regions.
void skip_first_passes(Pipeline& pipeline);

}  // namespace weft::rewrite
