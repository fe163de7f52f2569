#pragma once

#include "compiler/compile.h"
#include "compiler/syntax/schedule.h"

namespace weft {

/// The schedule blocks that a compilation is given: those of `CompileOptions::schedule`, then the source's.
class ScheduleBook {
  public:
    /// Refuses a block for an unknown entry, target or size, and one that an earlier block hides.
    static Result<ScheduleBook> open(const graph::Program& program, const CompileOptions& options);

    /// The program's files and then the schedule's, to render errors with.
    const Sources& sources() const { return sources_; }
    const std::vector<ast::Schedule>& blocks() const { return blocks_; }
    static bool is_from_file(const ast::Schedule& block) { return block.location.file != 0; }

    /// The first block whose conditions hold for every call that the variant serves, or null.
    const ast::Schedule* find(const graph::Entry& entry, const Target& target, const ShapeProfile& profile) const;

  private:
    Sources sources_;
    std::vector<ast::Schedule> blocks_;
};

bool is_for(const ast::Schedule& block, const graph::Entry& entry);

/// The widest profile for which the block's conditions hold.
ShapeProfile profile_of(const ast::Schedule& block, const graph::Entry& entry);

/// The head of an exact block for this one variant.
ast::Schedule block_for(const graph::Entry& entry, const Target& target, const ShapeProfile& profile);

}  // namespace weft
