#include "compiler/schedule_permissions.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/schedule/names.h"

namespace weft {
namespace {

void add_lines(const std::vector<ast::ScheduleLine>& lines, const StageNames& names,
               transforms::Permissions& permissions) {
    for (const ast::ScheduleLine& line : lines) {
        add_lines(line.inner, names, permissions);
        permissions.names.insert(line.stage.text);
        const auto found = names.all().find(line.stage.text);
        if (found == names.all().end()) continue;
        permissions.named.insert(found->second);
        if (line.kind == ast::ScheduleLine::Kind::First) permissions.delayed.insert(found->second);
        const auto is_depth = [](const ast::Directive& directive) { return directive.word.text == "depth"; };
        if (line.kind != ast::ScheduleLine::Kind::Compute || std::ranges::any_of(line.directives, is_depth))
            permissions.fixed.insert(found->second);
    }
}

}  // namespace

transforms::Permissions permissions_of(Pipeline& pipeline, const graph::Entry& written, const ast::Schedule* block) {
    if (block == nullptr) return {};
    transforms::Permissions permissions{.is_exact = block->exact};
    add_lines(block->lines, StageNames(pipeline, written), permissions);
    for (const StageId id : pipeline.order) {
        const auto is_fixed = [&](const Access& access) {
            return permissions.fixed.contains(pipeline[access.read].stage());
        };
        if (std::ranges::any_of(accesses_of(pipeline, pipeline.stage(id)), is_fixed)) permissions.fixed.insert(id);
    }
    return permissions;
}

}  // namespace weft
