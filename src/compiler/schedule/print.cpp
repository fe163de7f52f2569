#include "compiler/schedule/text.h"
#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

using Kind = ast::ScheduleLine::Kind;

class Speller {
  public:
    Speller(Pipeline& pipeline, const Machine& machine, const StageNames& names)
        : pipeline_(pipeline), machine_(machine), names_(names) {}

    ast::ScheduleLine spell(const Group& group) {
        const StageId head = group.head.stage;
        ast::ScheduleLine line{Kind::Compute, {names_[head]}};
        add_sizes(line, "tile", head, group.tile, int64_t{0});
        if (group.slide_axis)
            line.directives.push_back({{"slide"}, {sized(head, *group.slide_axis, group.slide_rows)}});
        if (const auto axis = group.fused_axis)
            line.directives.push_back({{"fuse"}, {sized(head, *axis, group.tile[*axis])}});
        if (machine_.is_gpu) add_count(line, "threads", group.threads);
        add_loops(line, group.head);
        for (const Loops& version : group.earlier) line.inner.push_back(spell(Kind::First, version));
        for (const StageId sibling : group.siblings) line.inner.push_back({Kind::With, {names_[sibling]}});
        for (const Loops& member : group.members) line.inner.push_back(spell(Kind::Keep, member));
        return line;
    }

  private:
    ast::ScheduleLine spell(Kind kind, const Loops& loops) {
        ast::ScheduleLine line{kind, {names_[loops.stage]}};
        add_loops(line, loops);
        return line;
    }

    ast::ScheduleArgument sized(StageId id, size_t axis, int64_t size) {
        return {{axis_name(pipeline_, id, axis)}, {std::to_string(size)}};
    }

    static void add_count(ast::ScheduleLine& line, const char* word, int count) {
        line.directives.push_back({{word}, {ast::ScheduleArgument{{std::to_string(count)}}}});
    }

    template <typename Size>
    void add_sizes(ast::ScheduleLine& line, const char* word, StageId id, const std::vector<Size>& sizes, Size unsaid) {
        ast::Directive directive{{word}};
        for (size_t axis = 0; axis < sizes.size(); ++axis) {
            if (sizes[axis] != unsaid) directive.arguments.push_back(sized(id, axis, sizes[axis]));
        }
        if (!directive.arguments.empty()) line.directives.push_back(std::move(directive));
    }

    void add_loops(ast::ScheduleLine& line, const Loops& loops) {
        if (loops.vector_axis)
            line.directives.push_back({{"vector"}, {sized(loops.stage, *loops.vector_axis, loops.lanes)}});
        if (loops.is_teamed()) add_count(line, "team", loops.lanes);
        if (loops.run > 1) add_count(line, "run", loops.run);
        if (loops.is_product()) add_count(line, "depth", loops.depth);
        add_sizes(line, "block", loops.stage, loops.block, 1);
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const StageNames& names_;
};

}  // namespace

ast::ScheduleLine spell_group(Pipeline& pipeline, const Machine& machine, const StageNames& names, const Group& group) {
    return Speller(pipeline, machine, names).spell(group);
}

std::vector<ast::ScheduleLine> spell_schedule(Pipeline& pipeline, const Machine& machine, const StageNames& names,
                                              const Schedule& schedule) {
    std::vector<ast::ScheduleLine> lines;
    for (const Group& group : schedule.groups) lines.push_back(spell_group(pipeline, machine, names, group));
    std::set<StageId> placed = roots_of(pipeline, schedule);
    for (const Group& group : schedule.groups) {
        for (const Loops& member : group.members) placed.insert(member.stage);
    }
    for (const StageId id : pipeline.order) {
        if (pipeline.optional_stages.contains(id) && !placed.contains(id)) lines.push_back({Kind::Inline, {names[id]}});
    }
    return lines;
}

}  // namespace weft
