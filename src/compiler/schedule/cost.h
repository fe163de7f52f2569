// The one function that prices a group, whoever proposed it.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "compiler/analysis/interior.h"
#include "compiler/analysis/product.h"
#include "compiler/schedule/instructions.h"
#include "compiler/schedule/tiling.h"
#include "compiler/schedule/warps.h"

namespace weft {

struct Price {
    Usage usage;
    double busy_units = 1;  ///< The most cores or multiprocessors that can share it.

    /// Returns the likely time on a device with so many of those.
    double nanoseconds(const Machine& machine, double compute_units) const;
    /// Returns the part of that which they cannot share.
    double starting_nanoseconds(const Machine& machine) const;
};

/// The likely extent of a box along each axis.
using Extents = std::vector<double>;

/// Remembers what it has counted, since candidates have most of their stages in common.
class CostModel {
  public:
    CostModel(Pipeline& pipeline, const Machine& machine) : pipeline_(pipeline), machine_(machine) {}

    Price price(const Group& group, const Layout& layout, const std::set<StageId>& roots);

    /// A GPU's group: its threads, the stages that they share, and the most registers that any stage has asked of one.
    struct Crew {
        int threads = 1;
        std::set<StageId> shared;
        double registers = 0;
    };

    /// Of computing one box of an expanded stage from memory that is close by. A GPU needs a `crew`.
    Usage usage_of(const Loops& loops, const Stage& stage, const Extents& extents, Crew* crew = nullptr);

    /// Returns the size of the part of a stage's region that one tile has in `box`.
    Extents extents_of(StageId id, const Tiling& tiling, const Box& box);

    /// The expressions that it has gone through so far: a measure of its own time that is the same at every run.
    size_t effort() const { return effort_; }

  private:
    const BlockCode& code_of(const Loops& loops, Expr value);
    const ThreadUsage& count_for_thread(const Loops& loops, Expr value);
    const BlockUsage& count(const Loops& loops, Expr value);
    const Interior& interior_of(StageId id, Expr value);
    Usage usage_of_vectors(const Loops& loops, Expr value, const Extents& extents);
    Usage usage_of_blocks(const Loops& loops, Expr value, const Extents& extents);
    Usage usage_of_threads(const Loops& loops, Expr value, const Extents& extents, Crew& crew);
    Usage usage_of_product(const Loops& loops, const Stage& stage, const Product& product, const Extents& extents);
    Usage usage_of_update(const Loops& loops, const Stage& stage, const Extents& extents);
    double far_bytes(double streamed, double repeats) const;

    Pipeline& pipeline_;
    const Machine& machine_;
    size_t effort_ = 0;
    std::map<std::pair<StageId, Expr>, Interior> interiors_;
    std::map<std::tuple<StageId, Expr, std::vector<int>>, BlockCode> codes_;
    std::map<std::tuple<const BlockCode*, std::optional<size_t>, int, int>, BlockUsage> counts_;
    std::map<std::tuple<const BlockCode*, int, int>, ThreadUsage> thread_counts_;
};

/// By stored stage: the least bytes that a group must move to or from global memory, in all its turns.
std::map<StageId, double> traffic_of(Pipeline& pipeline, const Group& group, const Layout& layout,
                                     const std::set<StageId>& roots);

}  // namespace weft
