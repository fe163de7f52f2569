// The instructions that one block of a stage is likely to become on a CPU.
#pragma once

#include "compiler/analysis/shape_of_work.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// The elements that one lane or thread computes together.
struct BlockCode {
    ExprList values;
    ExprList places;         ///< A read of each element that is stored.
    ExprList counters;       ///< For each axis, the variable that counts blocks along it.
    bool is_flat = false;    ///< Every access treats the channels alike, so they need no shuffles.
    std::vector<int> block;  ///< As in `Loops`.

    BlockCode(Pipeline& pipeline, StageId id, Expr value, const std::vector<int>& sizes);
};

struct BlockUsage {
    Usage each;     ///< For one vector of blocks, or one team's block.
    Usage per_row;  ///< What all the vectors of a row share.
    /// The bytes that one vector loads from distinct rows of memory. They come from the first cache if a row's fit it.
    double streamed_bytes = 0;
    size_t nodes = 0;
};

BlockUsage count_instructions(Pipeline& pipeline, const Machine& machine, const BlockCode& code, const Loops& loops);

bool uses_divider(const Pipeline& pipeline, const graph::Node& node);

}  // namespace weft
