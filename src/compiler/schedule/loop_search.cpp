#include "compiler/schedule/loop_search.h"

#include <algorithm>

#include "compiler/schedule/candidates.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/tiles.h"

namespace weft {
namespace {

constexpr int64_t kMostNodes = 2000;  // In one block. Longer code takes too long to compile.
constexpr double kLeastGain = 0.04;   // Of one step down, which usually makes the code larger.
constexpr double kMostHandicap = 3;   // Of another form's plain loops, for blocks and lanes to make up.

class Descent {
  public:
    Descent(Pipeline& pipeline, const Machine& machine, CostModel& model, const Stage& stage, Extents extents)
        : pipeline_(pipeline), machine_(machine), model_(model), stage_(stage), extents_(std::move(extents)) {}

    /// Descends from the rules' loops, and from each other form that is not hopeless.
    Loops find_cheapest(const Loops& proposed) {
        nodes_ = measure_work(pipeline_, machine_, proposed.stage, stage_.value).nodes;
        if (stage_.kind != StageKind::Pure || proposed.is_product() || nodes_ > kMostNodes / 2) return proposed;
        const double first = price(proposed);
        Loops best = descend(proposed);
        for (const Loops& form : other_forms(pipeline_, machine_, proposed, stage_)) {
            // The model knows little of what strides do to the caches, so long rows keep the lanes.
            const size_t row = row_axis(pipeline_, form.stage).value_or(0);
            if (form.vector_axis.value_or(row) != row && extents_[row] >= form.lanes) continue;
            if (price(form) > kMostHandicap * first) continue;
            const Loops found = descend(form);
            if (price(found) < (1 - machine_.search_margin) * price(best)) best = found;
        }
        return price(best) < (1 - machine_.search_margin) * first ? best : proposed;
    }

  private:
    double price(const Loops& loops) {
        return nanoseconds_of(model_.usage_of(loops, stage_, extents_), *machine_.rates);
    }

    Loops descend(Loops loops) {
        for (Loops before; before != loops;) {
            before = loops;
            double least = (1 - kLeastGain) * price(before);
            for (const Loops& near : loops_near(pipeline_, machine_, before, stage_)) {
                const bool grows = block_size(near) * near.lanes > block_size(before) * before.lanes;
                const int64_t copies = block_size(near) * std::max(near.lanes * 4 / machine_.vector_bytes, 1);
                if (near.run != before.run || (grows && nodes_ * copies > kMostNodes) || price(near) >= least) continue;
                least = price(near);
                loops = near;
            }
        }
        return loops;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    CostModel& model_;
    const Stage& stage_;
    Extents extents_;
    int64_t nodes_ = 0;
};

}  // namespace

void search_loops(Pipeline& pipeline, const Machine& machine, CostModel& model, Group& group,
                  const std::set<StageId>& roots) {
    const StageId head = group.head.stage;
    if (pipeline.stage(head).kind != StageKind::Pure || group.head.is_product() || pipeline.is_displaced(head)) return;
    const Layout layout(pipeline, machine, group, roots);
    const auto cheapest = [&](const Loops& loops, const Stage& stage, const Box& box) {
        return Descent(pipeline, machine, model, stage, model.extents_of(loops.stage, layout.tiling, box))
            .find_cheapest(loops);
    };
    Group found = group;
    found.head = cheapest(group.head, layout.head, pipeline.region(head).box);  // The tiles will follow the head.
    found.members.clear();
    for (const Kept& kept : layout.members)
        found.members.push_back(cheapest(kept.loops, expanded_stage(pipeline, kept), kept.box));
    if (found == group) return;
    fit_cpu_tiles(pipeline, machine, found, roots, layout);
    const Layout fitted(pipeline, machine, found, roots);
    const double room = std::max(static_cast<double>(machine.local_bytes), layout.estimate_bytes(pipeline));
    if (fitted.estimate_bytes(pipeline) <= room &&
        model.price(found, fitted, roots).nanoseconds(machine, machine.compute_units) <
            (1 - machine.search_margin / 2) *
                model.price(group, layout, roots).nanoseconds(machine, machine.compute_units))
        group = found;
}

}  // namespace weft
