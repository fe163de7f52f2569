// What a written schedule leaves the transforms free to do. It was written for the stages that it names, so it must
// still find them, whatever the compiler has learnt since.
#pragma once

#include <set>
#include <string>

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

struct Permissions {
    std::set<std::string> names;  ///< Of all the stages in the schedule.
    std::set<StageId> named;
    /// The stages whose reads must stay as they are: those that the schedule keeps, inlines or gives a depth, and all
    /// that read them.
    std::set<StageId> fixed;
    std::set<StageId> delayed;  ///< Those of `first` lines, which are computed in a later version's tiles.
    bool is_exact = false;

    /// Whether part of a stage's work may move to a new stage, whose name has this suffix.
    bool may_add(Pipeline& pipeline, StageId id, const std::string& suffix) const {
        return asks_for(pipeline, id, suffix) || (!is_exact && !fixed.contains(id));
    }

    /// As `may_add`, where the stage is also left with other loops, or none.
    bool may_replace(Pipeline& pipeline, StageId id, const std::string& suffix) const {
        return asks_for(pipeline, id, suffix) || (may_add(pipeline, id, suffix) && !named.contains(id));
    }

  private:
    bool asks_for(Pipeline& pipeline, StageId id, const std::string& suffix) const {
        std::string name = pipeline.stage(id).name + suffix;
        std::erase(name, ' ');
        const auto first = names.lower_bound(name);
        return first != names.end() && first->starts_with(name);
    }
};

}  // namespace weft::transforms
