// Reads whose data pick one of a few planes. On the CPU, loading each and choosing is quicker than gathering.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// A read whose data pick one of a few rows of a stage, all of which exist.
struct ChoiceOfPlanes {
    size_t axis = 0;
    Sym selector;  ///< The subscript, less a constant.
    index::Interval values;
};

std::optional<ChoiceOfPlanes> as_choice_of_planes(Pipeline& pipeline, Expr read);

/// The axis of a read whose place depends on data, if there is just one, and it comes before the rows.
std::optional<size_t> chosen_plane_axis(Pipeline& pipeline, Expr read);

/// Replaces each such read by selects among plain reads.
Expr select_planes(Pipeline& pipeline, Expr root);

}  // namespace weft
