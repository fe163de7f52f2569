#pragma once

#include "compiler/bounds/pipeline.h"
#include "support/function_ref.h"

namespace weft {

/// One read, with what surrounds it.
struct Access {
    Expr read = 0;
    std::vector<graph::Range> ranges;  ///< The loops and reductions around it, outermost first.
    Syms conditions;                   ///< It happens only if each of these is at least 0.
};

/// The distinct reads in some expressions, those in subscripts included.
std::vector<Access> accesses_in(Pipeline& pipeline, const ExprList& roots,
                                const std::vector<graph::Range>& ranges = {});

/// The reads of a `Pure` or `Update` stage.
std::vector<Access> accesses_of(Pipeline& pipeline, Stage& stage);

/// Those of them that are of the stage `id` itself.
std::vector<Access> own_accesses(Pipeline& pipeline, StageId id);

/// Returns the box that an access reads while its stage's variables cover `box`. An end that has no bound is that of
/// the stage that it reads.
Box footprint(Pipeline& pipeline, const Access& access, const Stage& reader, const Box& box);

/// An empty list of bounds counts as no box.
Box hull(const Box& a, const Box& b);

/// Returns the part of a stage that other stages and the results need. An update's region may be larger.
Box part_read_by_others(Pipeline& pipeline, StageId id);

/// By stage: how many of the other stages' reads are of it.
std::vector<int> count_reads_by_others(Pipeline& pipeline);

/// Calls `visit` once on each expression under `roots`, operands first.
void for_each_node(const Pipeline& pipeline, const ExprList& roots, FunctionRef<void(Expr)> visit);

/// Rebuilds expressions from their leaves up. `rule` sees each one after its operands, and returns its replacement.
Expr transform(Pipeline& pipeline, Expr root, index::Substitution& memo, FunctionRef<Expr(Expr)> rule);

/// `root`, with each key of `replacements` replaced whole.
Expr replace_in(Pipeline& pipeline, Expr root, index::Substitution replacements);

}  // namespace weft
