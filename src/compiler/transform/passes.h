// Changes to the stage graph that keep its meaning and give the scheduler better stages to work with.
// Each needs the regions, and gives any stage that it adds a region.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/transform/transforms.h"

namespace weft::transforms {

/// Tells the algebra each variable's range, which removes the clamps that can never act.
void apply_ranges(Pipeline& pipeline);

/// Moves a reduction's mask into its range, where that leaves a short window or the terms of a scan.
void narrow_masked_ranges(Pipeline& pipeline, const Setting& setting);

/// Restates a reduction's range that moves with an axis as offsets from it.
void centre_ranges(Pipeline& pipeline);

/// In a pipeline with weights, reads through each stage that only renames, slices or transposes another.
void skip_views(Pipeline& pipeline, const Setting& setting);

/// In a pipeline with weights, makes each layer's features its last axis, and likewise in the stages that follow from
/// it. The weights get the order in which the layer reads them.
void choose_layouts(Pipeline& pipeline, const Machine& machine);

/// Gives a sum of 8- or 16-bit integers, which the language holds in 32 bits, fewer where that changes no result: where
/// its range fits, or only its low bits are ever used.
void narrow_sums(Pipeline& pipeline);

/// Decides how each stage is rounded, so that it has one value wherever it is computed: which products are fused, and
/// which functions of a few known arguments are worked out now. Nothing folds inexactly afterwards.
void fix_rounding(Pipeline& pipeline);

/// Where an update's filter tests a remainder of its last loop's variable, gives that loop a step instead.
void stride_filtered_loops(Pipeline& pipeline, const Setting& setting);

/// Makes a free variable of each loop of an update that runs along a whole axis, and whose steps never meet.
void free_whole_loops(Pipeline& pipeline, const Machine& machine);

/// Makes a reduction of an update's inner loops, where they only accumulate into one element.
void fold_accumulations(Pipeline& pipeline);

/// Turns an update of a triangle, or another part that is no box, into a pure stage that chooses between the new value
/// and the old, if no iteration needs another's result. In a loop so too for a box, if it reads the version that it
/// replaces.
void mask_updates(Pipeline& pipeline, const Setting& setting);

/// Takes a sum of products one range at a time, where the factors that depend on that range leave out another.
void factorise_sums(Pipeline& pipeline, const Setting& setting);

/// Gives a reduction or a costly function a stage of its own, if it would otherwise be repeated along an axis on which
/// it does not depend.
void hoist_reductions(Pipeline& pipeline, const Setting& setting);

/// Where a reduction's terms count only if an index equals a key, goes straight to that index: it takes the one step of
/// a range that can pass, or scatters the terms among the elements.
void follow_keys(Pipeline& pipeline, const Setting& setting);

/// Gives a resampling whose weights and places have a factor for each axis a pass for each.
void separate_resampling(Pipeline& pipeline, const Setting& setting);

/// Separates a box window into its axes, and builds a long one from windows a quarter as long.
void ladder_windows(Pipeline& pipeline, const Setting& setting);

/// On a GPU, restates a scatter that assigns, or whose type has no atomics, as one that has.
void make_scatters_atomic(Pipeline& pipeline, const Setting& setting);

/// On the CPU, cuts a scatter into parts if it packs the steps that pass a filter, and fills in `scan_parts`.
void part_compactions(Pipeline& pipeline, const Setting& setting);

/// Gives a reduction over a range that grows along an axis a scan, whose elements are its results.
void scan_prefixes(Pipeline& pipeline, const Setting& setting);

/// On a GPU, cuts a long linear recurrence along few rows into parts that run side by side.
void part_linear_scans(Pipeline& pipeline, const Setting& setting);

/// Restates a scan that runs backwards along few rows as a scan of the reversed rows.
void turn_scans_forwards(Pipeline& pipeline, const Setting& setting);

/// Computes a very large product that is only reduced further a strip at a time, and with it the stages that do so.
void stream_products(Pipeline& pipeline, const Setting& setting);

/// In a loop, stores what a small update needs of the version that it replaces, so that it can change that in place.
void store_old_reads(Pipeline& pipeline);

/// Defines an update's elements a plane or a wavefront at a time, from the few before, in memory of their own. That is
/// a ring if only the last are read.
void define_by_planes(Pipeline& pipeline, const Setting& setting);

/// Keeps only the loops of an update that carry a dependence, and makes the rest the axes of steps.
void make_steps(Pipeline& pipeline, const Setting& setting);

/// Where each turn reduces over all those before it, reduces the terms that are final for many turns at once.
void reduce_ahead(Pipeline& pipeline, const Setting& setting);

/// Turns an update that visits each element once, or only accumulates into it, into a pure stage.
void purify_updates(Pipeline& pipeline, const Machine& machine);

/// Gives each part of a long scatter into few bins its own bins.
void privatise_scatters(Pipeline& pipeline, const Machine& machine);

/// Cuts a long scan of few rows into parts that run side by side, and fills in `scan_parts`.
void part_scans(Pipeline& pipeline, const Machine& machine);

/// Splits an axis that is read through a quotient into groups and their members, if that makes a large product.
void split_grouped_axes(Pipeline& pipeline, const Setting& setting);

/// Gives a contraction that stands inside another reduction, or beside another contraction, a stage of its own.
void lift_contractions(Pipeline& pipeline);

/// On the CPU, gives a convolution whose filters were not loaded a copy of them in blocks, a padded copy of its data,
/// and a result with its features last. So its product reads both operands where they lie.
void arrange_convolutions(Pipeline& pipeline, const Setting& setting);

/// Where a product is weighted by `exp(x - max(x))`, as in attention, brings the maximum, the exponential and their
/// sums into its stage, so that one pass can compute them all.
void fuse_running_maxima(Pipeline& pipeline, const Setting& setting);

/// On a GPU, has a result's group store those statistics of its rows that later reductions across the rows read. The
/// group can then keep them, and take each row from memory once.
void share_row_statistics(Pipeline& pipeline, const Setting& setting);

/// Makes a product of a sum whose range moves with its rows or columns, by cutting those into blocks.
void block_moving_ranges(Pipeline& pipeline, const Setting& setting);

/// Matrix units are fed whole steps, 16 bytes at a time. Gives a large product an inner range that fills the steps, and
/// copies each operand that has no aligned runs, with that range last.
void align_operands(Pipeline& pipeline, const Setting& setting);

/// Cuts a long reduction with too few results to fill the machine into parts.
void split_reductions(Pipeline& pipeline, const Setting& setting);

/// Gives one stage the reductions that would each make a pass over the same large array, as a mean and a variance do.
void join_sibling_reductions(Pipeline& pipeline, const Machine& machine);

/// Looks up a costly function of one byte in a table of its 256 values.
void tabulate_functions_of_bytes(Pipeline& pipeline, const Machine& machine);

/// Writes out short reductions of constant length, so that their taps and weights are constants. Float sums
/// get their final grouping here.
void unroll_reductions(Pipeline& pipeline, const Machine& machine);

/// Fills in `homes`. It adds a copy wherever changing a stage in place would spoil values that are still wanted, and
/// wherever a result cannot be computed straight into its argument.
void assign_homes(Pipeline& pipeline, const Setting& setting);

/// As `free_whole_loops`, for loops along part of an axis. The update's region shrinks to that part, so it runs after
/// `assign_homes`, which copies and compares regions.
void free_partial_loops(Pipeline& pipeline, const Machine& machine);

/// Lets a recurrence take each element's first value straight from its definition, which is then computed only where
/// the recurrence does not pass. That saves a trip through memory. Runs after `assign_homes`, which compares regions.
void skip_first_passes(Pipeline& pipeline);

}  // namespace weft::transforms
