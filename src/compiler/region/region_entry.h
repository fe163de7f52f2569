// An entry that computes a box of each output from a box of each input, with the values that the whole call gives.
// It is an ordinary pipeline with more scalars, so the scheduler and the targets know nothing of regions.
#pragma once

#include "bundle/description.h"
#include "compiler/bounds/pipeline.h"

namespace weft::region {

/// Turns a pipeline that has just been normalised into that entry. Its dimensions are still those of the whole arrays.
void cut(Pipeline& pipeline, const graph::Entry& whole);

/// The entry's name and family, which also answers the bounds query.
bundle::Entry make_entry(const Sources& sources, const graph::Entry& whole);

/// No argument has the whole arrays' shapes, so each plan of the entry must take them from its scalars.
void take_dimensions_from_scalars(std::vector<bundle::PlanStep>& plan, const graph::Entry& whole);

}  // namespace weft::region
