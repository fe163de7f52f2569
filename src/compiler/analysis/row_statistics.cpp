#include "compiler/analysis/row_statistics.h"

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft {

std::optional<StageId> reduction_behind(Pipeline& pipeline, StageId id) {
    constexpr size_t kFarthest = 8;
    std::vector<StageId> found = {id};
    for (size_t next = 0; next < found.size() && next < kFarthest; ++next) {
        Stage& stage = pipeline.stage(found[next]);
        if (stage.kind != StageKind::Pure) continue;
        if (!outer_reductions(pipeline, {stage.value}).empty()) return found[next];
        for (const Access& access : accesses_of(pipeline, stage)) {
            if (pipeline[access.read].operands == stage.variables) found.push_back(pipeline[access.read].stage());
        }
    }
    return std::nullopt;
}

}  // namespace weft
