#include "tune/moves.h"

#include <algorithm>

namespace weft::tools {
namespace {

using ast::Directive;
using Line = ast::ScheduleLine;
using Kind = Line::Kind;

const Directive* find_directive(const Line& line, std::string_view word) {
    const auto found = std::find_if(line.directives.begin(), line.directives.end(),
                                    [&](const Directive& directive) { return directive.word.text == word; });
    return found == line.directives.end() ? nullptr : &*found;
}

Directive count(const char* word, int64_t value) { return {{word}, {ast::ScheduleArgument{{std::to_string(value)}}}}; }

/// Whether a directive has no more to say once another is given.
bool replaces(const std::string& given, const std::string& old) {
    return given == old || (given == "team" && (old == "vector" || old == "threads" || old == "block")) ||
           (given == "vector" && old == "team");
}

/// Changes the stage's line if it is of the same kind, and otherwise replaces it.
Line& merge(std::vector<Line>& lines, const Line& line) {
    const auto same_stage = [&](const Line& other) { return other.stage.text == line.stage.text; };
    std::erase_if(lines, [&](const Line& other) { return same_stage(other) && other.kind != line.kind; });
    const auto found = std::find_if(lines.begin(), lines.end(), same_stage);
    if (found == lines.end()) return lines.emplace_back(line);
    for (const Directive& given : line.directives) {
        std::erase_if(found->directives,
                      [&](const Directive& old) { return replaces(given.word.text, old.word.text); });
        found->directives.push_back(given);
    }
    return *found;
}

}  // namespace

std::string describe(const Move& move) {
    std::string text = syntax::format(move.line, "");
    std::erase(text, '\n');
    return move.group.empty() ? text : text + " in " + move.group;
}

void make_move(const Move& move, ast::Schedule& block) {
    if (!move.group.empty()) {
        merge(merge(block.lines, {Kind::Compute, {move.group}}).inner, move.line);
        return;
    }
    for (Line& other : block.lines)
        std::erase_if(other.inner, [&](const Line& inner) { return inner.stage.text == move.line.stage.text; });
    merge(block.lines, move.line);
}

ast::Schedule spelt_out(const Outline& outline, bool is_gpu) {
    const auto complete = [&](Line& line) {
        std::vector<Directive> plain = {{{"block"}}, count("run", 1), count("depth", 1)};
        if (find_directive(line, "team") == nullptr) plain.push_back(is_gpu ? count("team", 1) : Directive{{"vector"}});
        if (line.kind == Kind::Compute) plain.push_back({{"tile"}});
        if (line.kind == Kind::Compute && !is_gpu) plain.push_back({{"slide"}});
        for (const Directive& directive : plain) {
            if (find_directive(line, directive.word.text) == nullptr) line.directives.push_back(directive);
        }
    };
    ast::Schedule block = outline.schedule;
    block.exact = false;
    for (const Outline::Dispatch& dispatch : outline.dispatches) {
        if (!dispatch.line) continue;
        Line& line = block.lines[*dispatch.line];
        complete(line);
        std::for_each(line.inner.begin(), line.inner.end(), complete);
        for (const size_t stage : dispatch.inlined) line.inner.push_back({Kind::Inline, {outline.stages[stage].name}});
    }
    return block;
}

}  // namespace weft::tools
