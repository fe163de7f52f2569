#pragma once

#include <optional>

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"

namespace weft {

/// An update `stage[..., i] = stage[..., i - 1] op term for i in a..b`, with every other axis free, whose terms may be
/// joined in any order. Of the stage, `term` reads at most the element that it is for.
struct Scan {
    graph::Reduction reduction = graph::Reduction::Sum;
    Op op = Op::Add;
    Expr term = 0;
    Expr variable = 0;
    Bounds range;

    /// Parts start at multiples of this, where memory is aligned.
    static constexpr int64_t kAlignment = 32;
    bool rounds(const Pipeline& pipeline) const { return op == Op::Add && is_float(pipeline[term].type); }
    Sym count_parts(int64_t length) const {
        return max(ceil_div(range.high + 1 - origin(), length), range.low.algebra->number(1));
    }
    Bounds part(Sym number, int64_t length) const;
    Sym origin() const { return range.low / kAlignment * kAlignment; }
};

/// Returns the axis along which a float update adds each term to the element one step before, in either direction.
std::optional<size_t> find_summed_axis(Pipeline& pipeline, StageId id, const Stage& update);

/// `update` is the stage `id`, with or without its inlined producers expanded.
std::optional<Scan> as_scan(Pipeline& pipeline, StageId id, const Stage& update);

/// Whether an update packs the steps that pass a filter, in parts. Its site reads how many pass before each part, to
/// which lowering adds those that have passed within it. No schedule has a say in its loops.
bool is_compaction(Pipeline& pipeline, StageId id);

bool can_team_scan(const Machine& machine, const Scan& scan);
/// The neighbours that a GPU's thread scans alone. An odd number keeps the threads in different banks.
int longest_scan_run(int bytes);

}  // namespace weft
