#include "compiler/transform/ordering.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"

namespace weft::transforms {

std::set<StageId> producers_of(Pipeline& pipeline, StageId id) {
    // The steps of a loop stand or fall together.
    if (pipeline.steps.contains(id)) id = pipeline.steps.at(id).stepped;
    std::vector<StageId> together = pipeline.stage(id).steps;
    together.push_back(id);
    std::set<StageId> producers(together.begin(), together.end());
    if (is_in_place(pipeline.stage(id))) producers.insert(pipeline.stage(id).source);
    for (const StageId one : together) {
        for (const Access& access : accesses_of(pipeline, pipeline.stage(one)))
            producers.insert(pipeline[access.read].stage());
    }
    return producers;
}

std::vector<StageId> live_stages(Pipeline& pipeline) {
    std::set<StageId> needed;
    std::vector<StageId> waiting;
    for (const graph::Parameter& parameter : pipeline.entry.parameters) {
        if (parameter.result) waiting.push_back(*parameter.result);
    }
    while (!waiting.empty()) {
        const StageId id = waiting.back();
        waiting.pop_back();
        if (needed.insert(id).second) std::ranges::copy(producers_of(pipeline, id), std::back_inserter(waiting));
    }
    std::vector<StageId> live = pipeline.order;
    std::erase_if(live, [&](StageId id) { return !needed.contains(id) && !is_given(pipeline.stage(id)); });
    return live;
}

std::set<StageId> with_dependents(Pipeline& pipeline, std::set<StageId> sources, std::span<const StageId> stages) {
    const auto is_source = [&](StageId producer) { return sources.contains(producer); };
    for (const StageId id : stages) {
        if (std::ranges::any_of(producers_of(pipeline, id), is_source)) sources.insert(id);
    }
    return sources;
}

}  // namespace weft::transforms
