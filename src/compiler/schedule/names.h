#pragma once

#include <map>
#include <string>

#include "compiler/bounds/pipeline.h"

namespace weft {

/// What schedules call the stages. Those of the source are `name`, `name#2`, ... in the order written, whatever the
/// shape and the target. One that the compiler adds has a suffix after the name of the stage that it serves.
class StageNames {
  public:
    StageNames(Pipeline& pipeline, const graph::Entry& written);

    /// Empty for a stage that has no definition: an input, a table or a kernel's result.
    const std::string& operator[](StageId id) const { return names_[id]; }
    const std::map<std::string, StageId>& all() const { return stages_; }

    /// Whether the compiler may add a stage of this name, though perhaps not for this shape or target.
    bool may_be_added(std::string name) const;

  private:
    std::vector<std::string> names_;
    std::map<std::string, StageId> stages_;
};

/// The variable on a free axis, or the axis's number where that would be ambiguous.
std::string axis_name(Pipeline& pipeline, StageId id, size_t axis);

}  // namespace weft
