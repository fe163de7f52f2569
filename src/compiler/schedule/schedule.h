// A schedule is plain data: which stages are stored, where, and in what loops. A stage that it does not name is
// inlined, and so is one that it keeps only in other groups.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/graph/expr.h"

namespace weft {

/// How one stage's elements are shared among lanes or threads.
struct Loops {
    graph::StageId stage = 0;
    /// For each axis, how many neighbours one lane or thread computes together, in registers.
    std::vector<int> block;
    /// CPU: the axis along which `lanes` SIMD lanes run.
    std::optional<size_t> vector_axis;
    /// With no vector axis, more than 1 lane makes a team (on a GPU, the whole group) that shares each reduction.
    int lanes = 1;
    /// Steps of a team's reduction, or of an update's innermost loop, that one lane takes together.
    int run = 1;
    /// More than 1 makes the stage a product: the operands of this many of its terms are staged in panels at a time.
    int depth = 1;

    bool is_product() const { return depth > 1; }
    bool is_teamed() const { return !vector_axis && lanes > 1; }
    bool operator==(const Loops&) const = default;
};

/// One dispatch. It computes its head, and any siblings, into global memory, a tile at a time.
struct Group {
    Loops head;
    std::vector<int64_t> tile;  ///< For each axis of the head; 0 takes all of it.
    /// CPU: the axis along which a tile is worked through one step at a time, its members living in ring buffers.
    std::optional<size_t> slide_axis;
    int slide_rows = 1;  ///< Of the head, in one step.
    int threads = 1;     ///< GPU: in each group.
    /// The stages that each tile computes for itself, into memory of its own. Each comes after those that it reads.
    std::vector<Loops> members;
    /// CPU: the versions of the head that come just before it, computed in place over the same tile.
    std::vector<Loops> earlier;
    /// Further stages over the head's region that it stores too, element by element in the head's own loops. A rider
    /// lacks the last axis.
    std::vector<graph::StageId> siblings;
    /// CPU: the axis along which its tiles may join those of the groups next to it in a band.
    std::optional<size_t> fused_axis;

    bool operator==(const Group&) const = default;
};

/// Where a pure stage is computed.
enum class Placement : uint8_t { Stored, Kept, Inlined };

struct Schedule {
    std::vector<Group> groups;
};

}  // namespace weft
