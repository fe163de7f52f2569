#include <fmt/core.h>

#include "compiler/syntax/schedule.h"

namespace weft::syntax {
namespace {

constexpr const char* kIndent = "    ";

std::string format(const ast::SizeCondition& condition) {
    const auto& [size, low, high] = condition;
    if (low == high) return fmt::format("{} == {}", size.text, low);
    if (low == INT64_MIN) return fmt::format("{} <= {}", size.text, high);
    if (high == INT64_MAX) return fmt::format("{} >= {}", size.text, low);
    return fmt::format("{0} >= {1}, {0} <= {2}", size.text, low, high);
}

}  // namespace

std::string_view word_of(ast::ScheduleLine::Kind kind) {
    constexpr std::string_view kWords[] = {"compute", "first", "keep", "inline", "with"};
    return kWords[static_cast<size_t>(kind)];
}

std::string format(const ast::Directive& directive) {
    std::string list;
    for (const auto& [first, second] : directive.arguments) {
        list +=
            fmt::format("{}{}{}{}", list.empty() ? "" : ", ", first.text, second.text.empty() ? "" : " ", second.text);
    }
    return fmt::format("{}({})", directive.word.text, list);
}

std::string format(const ast::ScheduleLine& line, const std::string& indent) {
    std::string text = fmt::format("{}{} {}", indent, word_of(line.kind), line.stage.text);
    for (const ast::Directive& directive : line.directives) text += " " + format(directive);
    if (line.inner.empty()) return text + "\n";
    text += " {\n";
    for (const ast::ScheduleLine& inner : line.inner) text += format(inner, indent + kIndent);
    return text + indent + "}\n";
}

std::string format(const ast::Schedule& schedule) {
    std::string text = schedule.exact ? "exact schedule" : "schedule";
    if (!schedule.entry.text.empty()) text += " " + schedule.entry.text;
    for (size_t i = 0; i < schedule.targets.size(); ++i) text += (i == 0 ? " for " : ", ") + schedule.targets[i].text;
    for (size_t i = 0; i < schedule.conditions.size(); ++i)
        text += (i == 0 ? " where " : ", ") + format(schedule.conditions[i]);
    text += " {\n";
    for (const ast::ScheduleLine& line : schedule.lines) text += format(line, kIndent);
    return text + "}\n";
}

}  // namespace weft::syntax
