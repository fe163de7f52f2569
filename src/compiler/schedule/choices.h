// What a written schedule fixes, in terms of one variant's stages. The scheduler chooses the rest around it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// One line of a schedule.
struct Choice {
    enum class Place : uint8_t { Whole, First, Kept, Inlined, With };

    Place place = Place::Whole;
    Location location;
    Group values;                 ///< What its directives say, and plain loops for the rest.
    std::set<std::string> words;  ///< Of its directives.

    bool says(const char* word) const { return words.contains(word); }
};

struct Choices {
    static constexpr StageId kEveryGroup = UINT32_MAX;
    /// Beyond this many operations, one element's code takes minutes to compile.
    static constexpr double kMostNodes = 20000;

    std::map<StageId, Choice> stored;                     ///< `compute`, `first` and `with`.
    std::map<std::pair<StageId, StageId>, Choice> local;  ///< `keep` and `inline`, by group's head and stage.
    std::map<StageId, std::vector<StageId>> earlier;      ///< Each head's `first` lines.
    std::map<StageId, std::vector<StageId>> siblings;     ///< Each head's `with` lines.
    /// The stages in `local`, and those through which their groups read them.
    std::map<StageId, Location> never_stored;

    bool empty() const { return stored.empty() && local.empty(); }
    const Choice* find_local(StageId head, StageId id) const;
    bool says_depth(StageId head, StageId id) const;
    /// A stage that is stored by another's tiles has none of its own to keep stages in.
    bool is_guest(StageId id) const;
    /// Whether anything is said of its head or its members.
    bool touches(const Group& group) const;

    /// Puts what is fixed into a group that the scheduler drew up, and fits what is not to it.
    void adjust(Pipeline& pipeline, const Machine& machine, Group& group) const;
    void adjust_member(Pipeline& pipeline, const Group& group, Loops& member) const;

    /// Moves the groups of the `first` lines into those of their heads.
    void join_firsts(Schedule& schedule) const;
    /// Likewise for the `with` lines. Throws an `Error` for one that cannot be followed.
    void join_siblings(Pipeline& pipeline, Schedule& schedule) const;
};

/// The error for code that grows without bound as `id` is inlined.
Error too_much_inlining(Pipeline& pipeline, StageId id, Location location);

/// The stages that `reader` reads, directly or through pure stages that are not among `roots`.
std::set<StageId> stages_behind(Pipeline& pipeline, StageId reader, const std::set<StageId>& roots);

}  // namespace weft
