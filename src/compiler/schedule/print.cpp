#include <fmt/core.h>

#include "compiler/schedule/names.h"
#include "compiler/schedule/text.h"

namespace weft {
namespace {

template <typename Size>
std::string sizes(Pipeline& pipeline, const char* word, StageId id, const std::vector<Size>& values, Size unsaid) {
    std::string list;
    for (size_t axis = 0; axis < values.size(); ++axis) {
        if (values[axis] != unsaid)
            list += fmt::format("{}{} {}", list.empty() ? "" : ", ", axis_name(pipeline, id, axis), values[axis]);
    }
    return list.empty() ? list : fmt::format(" {}({})", word, list);
}

std::string describe(Pipeline& pipeline, const Loops& loops) {
    std::string text;
    if (loops.vector_axis)
        text += fmt::format(" vector({} {})", axis_name(pipeline, loops.stage, *loops.vector_axis), loops.lanes);
    if (loops.is_teamed()) text += fmt::format(" team({})", loops.lanes);
    if (loops.run > 1) text += fmt::format(" run({})", loops.run);
    return text + sizes(pipeline, "block", loops.stage, loops.block, 1);
}

}  // namespace

std::string print_schedule(Pipeline& pipeline, const Machine& machine, const Schedule& schedule) {
    auto names = schedule_names(pipeline);
    std::string text;
    for (const Group& group : schedule.groups) {
        const StageId head = group.head.stage;
        text += "compute " + names[head] + sizes(pipeline, "tile", head, group.tile, int64_t{0});
        if (group.slide_axis)
            text += fmt::format(" slide({} {})", axis_name(pipeline, head, *group.slide_axis), group.slide_rows);
        if (machine.is_gpu) text += fmt::format(" threads({})", group.threads);
        const bool is_alone = group.members.empty() && group.earlier.empty();
        text += describe(pipeline, group.head) + (is_alone ? "\n" : " {\n");
        for (const Loops& version : group.earlier)
            text += fmt::format("    first {}{}\n", names[version.stage], describe(pipeline, version));
        for (const Loops& member : group.members)
            text += fmt::format("    keep {}{}\n", names[member.stage], describe(pipeline, member));
        if (!is_alone) text += "}\n";
    }
    return text;
}

}  // namespace weft
