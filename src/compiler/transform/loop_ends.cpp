#include "compiler/transform/loop_ends.h"

#include <algorithm>
#include <set>
#include <span>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"

namespace weft::transforms {
namespace {

class Closer {
  public:
    Closer(Pipeline& pipeline, uint32_t number)
        : pipeline_(pipeline), number_(number), loop_(pipeline.entry.loops[number]) {}

    void run() {
        // The gate's own kernels read its two versions where they are.
        const auto results = std::span(loop_.results).first(loop_.results.size() - (loop_.is_gated ? 1 : 0));
        for (const StageId result : results) give_own_array(result);
        for (const StageId result : results) hand_on(result);
    }

  private:
    auto place_of(StageId id) { return std::ranges::find(pipeline_.order, id); }

    bool is_handed_on(StageId result) {
        return pipeline_.owner_of(pipeline_.stage(result).source) == pipeline_.owner_of(result);
    }

    /// Adds a copy of a result's last version at the end of the body, and makes that the last.
    StageId copy_last(StageId result) {
        const StageId copy =
            pipeline_.add_copy(pipeline_.stage(result).source, pipeline_.region(result), loop_.results[0]);
        return pipeline_.stage(result).source = copy;
    }

    /// Sees that the last version is in the carried array, or in a whole array of the body that serves no other.
    void give_own_array(StageId result) {
        if (is_handed_on(result)) return;
        const StageId owner = pipeline_.owner_of(pipeline_.stage(result).source);
        const StageKind kind = pipeline_.stage(owner).kind;
        const bool is_own = (kind == StageKind::Pure || kind == StageKind::Blank) &&
                            nests_of(pipeline_.entry, pipeline_.order)[owner] == number_ &&
                            pipeline_.region(owner).box == pipeline_.region(result).box && taken_.insert(owner).second;
        if (!is_own) copy_last(result);
    }

    /// Whether `first`, or any later stage of the body, may need what the array of `result` holds before it.
    bool is_still_read(StageId result, StageId first) {
        const StageId array = pipeline_.owner_of(result);
        std::set<StageId> readers;
        bool is_late = false;
        for (const StageId id : std::span(place_of(pipeline_.stage(result).carried) + 1, place_of(loop_.results[0]))) {
            Stage& stage = pipeline_.stage(id);
            const auto needs = [&](StageId read) {
                return readers.contains(read) || pipeline_.owner_of(read) == array;
            };
            bool reads = is_in_place(stage) && pipeline_.owner_of(id) == array;
            for (const Access& access : accesses_of(pipeline_, stage))
                reads = reads || needs(pipeline_[access.read].stage());
            if (stage.kind == StageKind::Launched) {
                for (const graph::Binding& binding : pipeline_.entry.launches[stage.launch].bindings)
                    reads = reads || (binding.before && needs(*binding.before));
            }
            is_late = is_late || id == first;
            // One thread reads a scalar, and then writes it.
            const bool is_scalar =
                id == first && stage.rank == 0 && outer_reductions(pipeline_, {stage.value}).empty() && readers.empty();
            if (is_late && reads && !is_scalar) return true;
            if (reads && stage.kind == StageKind::Pure && !is_late && !pipeline_.snapshots.contains(id))
                readers.insert(id);
        }
        return false;
    }

    void hand_on(StageId result) {
        if (is_handed_on(result)) return;
        const StageId carried = pipeline_.stage(result).carried;
        const StageId owner = pipeline_.owner_of(pipeline_.stage(result).source);
        if (!is_still_read(result, owner)) {
            pipeline_.overwrites[owner] = carried;
        } else if (pipeline_.algebra.range(loop_.count).high <= 1) {
            pipeline_.snapshots.insert(owner);
            pipeline_.overwrites[copy_last(result)] = carried;
        } else {
            const auto after = place_of(loop_.results.back()) + 1;
            const StageId back =
                pipeline_.add_copy(pipeline_.stage(result).source, pipeline_.region(result),
                                   after == pipeline_.order.end() ? std::nullopt : std::optional(*after));
            pipeline_.overwrites[back] = carried;
            pipeline_.hand_backs.insert(back);
        }
    }

    Pipeline& pipeline_;
    uint32_t number_;
    const graph::Loop& loop_;
    std::set<StageId> taken_;
};

}  // namespace

void close_loops(Pipeline& pipeline) {
    for (auto loop = static_cast<uint32_t>(pipeline.entry.loops.size()); loop-- > 0;) Closer(pipeline, loop).run();
}

}  // namespace weft::transforms
