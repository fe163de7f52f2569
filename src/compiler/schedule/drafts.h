// A group while its stages are being placed, and how often it reads a stage that has no place yet.
#pragma once

#include <map>
#include <vector>

#include "compiler/bounds/accesses.h"
#include "compiler/schedule/shared_slots.h"
#include "compiler/schedule/tiling.h"

namespace weft {

/// A stored stage, as one group computes it.
struct Reader {
    Loops loops;
    Box box;            ///< In one tile.
    double points = 0;  ///< Over all tiles.
    double nodes = 0;   ///< In one block of its code so far.
};

struct Demand {
    size_t reader = 0;
    Access access;  ///< In the reader's variables.
    int depth = 0;  ///< Of the inlining that led here.
    /// In how many loops of that code it stands. Each has its own copy, however few its trips.
    double copies = 1;
};

struct Draft {
    Group group;
    Tiling tiling;
    double tiles = 1;
    SharedSlots slots;
    std::vector<Reader> readers;  ///< The head, then the members from the last one back.
};

class ReadCounter {
  public:
    explicit ReadCounter(Pipeline& pipeline) : pipeline_(pipeline) {}

    /// How many distinct elements one block of each reader asks for, each weighted by its trips or by 1.
    std::map<size_t, double> per_block(const Draft& draft, const std::vector<Demand>& demands, bool with_trips);
    double in_all(const Draft& draft, const std::vector<Demand>& demands);

  private:
    double staged_reads(const Draft& draft, const Demand& demand);
    std::vector<index::Substitution>& points_of_block(const Loops& loops);

    Pipeline& pipeline_;
    std::map<std::pair<StageId, std::vector<int>>, std::vector<index::Substitution>> blocks_;
};

}  // namespace weft
