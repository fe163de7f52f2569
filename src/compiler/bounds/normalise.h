#pragma once

#include <map>
#include <memory>

#include "compiler/bounds/pipeline.h"
#include "compiler/graph/shape_profile.h"

namespace weft {

// The guesses for a dimension and for an integer argument that no profile fixes.
constexpr int64_t kLikelyExtent = 1024;
constexpr int64_t kLikelyScalar = 4;

/// What some dimensions are multiples of, by name.
using Multiples = std::map<std::string, int64_t>;

/// Brings an entry into the form that `Pipeline` describes, with what `profile` fixes folded in. No regions yet.
std::unique_ptr<Pipeline> normalise(const graph::Entry& entry, const ShapeProfile& profile,
                                    const Multiples& multiples = {});

/// The expression of the dimension or integer scalar parameter that has this name.
std::optional<Expr> find_size(graph::Entry& entry, const std::string& name);

}  // namespace weft
