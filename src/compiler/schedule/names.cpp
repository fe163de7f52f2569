#include "compiler/schedule/names.h"

#include <algorithm>

namespace weft {

std::unordered_map<StageId, std::string> schedule_names(Pipeline& pipeline) {
    std::unordered_map<StageId, std::string> names;
    std::unordered_map<std::string, int> counts;
    for (const StageId id : pipeline.order) {
        if (expressions_of(pipeline.stage(id)).empty()) continue;
        std::string name = pipeline.stage(id).name;
        std::erase(name, ' ');
        const int count = ++counts[name];
        names[id] = count == 1 ? name : name + "#" + std::to_string(count);
    }
    return names;
}

std::string axis_name(Pipeline& pipeline, StageId id, size_t axis) {
    const Stage& stage = pipeline.stage(id);
    if (!is_free(stage, axis)) return std::to_string(axis);
    const std::string& name = pipeline.entry.exprs.name_of(places_of(stage)[axis]);
    const auto has_name = [&](Expr variable) { return pipeline.entry.exprs.name_of(variable) == name; };
    return std::count_if(stage.variables.begin(), stage.variables.end(), has_name) == 1 ? name : std::to_string(axis);
}

}  // namespace weft
