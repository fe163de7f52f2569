#include "compiler/list_changes.h"

#include <algorithm>

#include "compiler/schedule/candidates.h"
#include "compiler/schedule/text.h"

namespace weft {
namespace {

using ast::Directive;
using Line = ast::ScheduleLine;

const Directive* find_directive(const Line& line, const std::string& word) {
    const auto found = std::ranges::find(line.directives, word, [](const Directive& one) { return one.word.text; });
    return found == line.directives.end() ? nullptr : &*found;
}

bool is_alike(const Directive& a, const Directive& b) {
    return std::ranges::equal(a.arguments, b.arguments, [](const auto& x, const auto& y) {
        return x.first.text == y.first.text && x.second.text == y.second.text;
    });
}

/// Returns the directives that turn `before` into `after`. One that is dropped is spelt in its plain form.
Line difference(const Line& before, const Line& after) {
    Line line{after.kind, after.stage};
    for (const Directive& directive : after.directives) {
        const Directive* old = find_directive(before, directive.word.text);
        if (old == nullptr || !is_alike(*old, directive)) line.directives.push_back(directive);
    }
    for (const Directive& old : before.directives) {
        const std::string& word = old.word.text;
        if (find_directive(after, word) != nullptr || word == "vector") continue;
        line.directives.push_back({{word}});
        if (old.arguments[0].second.text.empty()) line.directives.back().arguments.push_back({{"1"}});
    }
    return line;
}

}  // namespace

std::vector<Outline::Change> list_changes(Pipeline& pipeline, const Machine& machine, const StageNames& names,
                                          const Group& group, const Layout& layout, const std::set<StageId>& roots,
                                          const std::vector<bool>& forced) {
    const std::string& head = names[group.head.stage];
    std::vector<Outline::Change> changes;
    for (const auto& [id, placement] : placements_near(pipeline, machine, group, roots, forced)) {
        const Line::Kind kind = placement == Placement::Stored ? Line::Kind::Compute
                                : placement == Placement::Kept ? Line::Kind::Keep
                                                               : Line::Kind::Inline;
        changes.push_back({kind == Line::Kind::Compute || roots.contains(id) ? "" : head, {kind, {names[id]}}});
    }
    const auto spell = [&](const Group& one) { return spell_group(pipeline, machine, names, one); };
    const Line now = spell(group);
    for (const Group& other : tilings_near(pipeline, machine, group))
        changes.push_back({"", difference(now, spell(other))});

    const auto all_near = [&](const Loops& loops, const Stage& stage) {
        std::vector<Loops> near = loops_near(pipeline, machine, loops, stage);
        std::ranges::copy(other_forms(pipeline, machine, loops, stage), std::back_inserter(near));
        return near;
    };
    for (const Loops& loops : all_near(group.head, layout.head)) {
        Group other = group;
        other.head = loops;
        changes.push_back({"", difference(now, spell(other))});
    }
    // A group with only that member spells its line.
    const auto spell_member = [&](const Loops& loops) {
        return spell({.head = group.head, .members = {loops}}).inner[0];
    };
    for (const Kept& kept : layout.members) {
        for (const Loops& loops : all_near(kept.loops, expanded_stage(pipeline, kept)))
            changes.push_back({head, difference(spell_member(kept.loops), spell_member(loops))});
    }
    return changes;
}

}  // namespace weft
