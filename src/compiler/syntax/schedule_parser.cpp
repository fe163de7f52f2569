#include "compiler/syntax/schedule_parser.h"

#include <fmt/core.h>

#include <charconv>

#include "compiler/syntax/fail.h"
#include "compiler/syntax/spelling.h"

namespace weft::syntax {
namespace {

using Kind = ast::ScheduleLine::Kind;

bool is_word(const Token& token) { return token.kind == Token::Kind::Name || token.kind == Token::Kind::Keyword; }

}  // namespace

std::vector<ast::Schedule> ScheduleParser::schedule_file() {
    std::vector<ast::Schedule> blocks;
    const bool is_bare = !at_schedule();
    if (is_bare) blocks.push_back({.location = peek().location});
    while (peek().kind != Token::Kind::End) {
        if (accept(";")) continue;
        if (is_bare) {
            blocks[0].lines.push_back(line(false));
        } else {
            if (!at_schedule()) expected("'schedule'");
            blocks.push_back(schedule());
        }
    }
    return blocks;
}

ast::Schedule ScheduleParser::schedule() {
    ast::Schedule result{.location = peek().location};
    result.exact = accept("exact");
    expect("schedule");
    if (peek().kind == Token::Kind::Name) result.entry = name();
    if (accept("for")) {
        do {
            result.targets.push_back(compound_name("a target"));
        } while (accept(",") && !at("{") && !at("where"));
    }
    if (accept("where")) {
        do {
            result.conditions.push_back(condition());
        } while (accept(",") && !at("{"));
    }
    result.lines = lines_in_braces(false);
    return result;
}

/// Tokens that touch, or stand in brackets: `level[2]`, `counts#2`, `blur.rows`, `cpu:x86-64-v3`.
ast::Name ScheduleParser::compound_name(std::string_view what) {
    if (!is_word(peek())) expected(what);
    ast::Name result{.location = peek().location};
    for (int depth = 0;;) {
        depth += at("[") || at("(") ? 1 : at("]") || at(")") ? -1 : 0;
        const std::string_view text = take().text;
        result.text += text;
        const bool ends = at("{") || at("}") || at(";") || peek().kind == Token::Kind::End;
        if (ends || (depth <= 0 && (at(",") || text.end() != peek().text.begin()))) return result;
    }
}

ast::SizeCondition ScheduleParser::condition() {
    constexpr const char* kForm = "a schedule's condition compares a size with a number: 'H == 1080', 'W >= 64'";
    ast::SizeCondition result{name()};
    if (!at("==") && !at("<=") && !at(">=") && !at("<") && !at(">")) expected("a comparison", kForm);
    const std::string_view comparison = take().text;
    const int64_t sign = accept("-") ? -1 : 1;
    const std::string_view digits = peek().text;
    int64_t value = 0;
    const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (problem != std::errc() || end != digits.data() + digits.size()) expected("a whole number", kForm);
    if (comparison == ">" && value == INT64_MAX) expected("a smaller number");
    take();
    if (comparison[0] != '<') result.low = sign * value + (comparison == ">" ? 1 : 0);
    if (comparison[0] != '>') result.high = sign * value - (comparison == "<" ? 1 : 0);
    return result;
}

std::vector<ast::ScheduleLine> ScheduleParser::lines_in_braces(bool in_group) {
    const Location opening = peek().location;
    expect("{");
    std::vector<ast::ScheduleLine> lines;
    while (!accept("}")) {
        if (peek().kind == Token::Kind::End) fail(opening, "this '{' is never closed");
        if (!accept(";")) lines.push_back(line(in_group));
    }
    return lines;
}

Kind ScheduleParser::line_kind(bool in_group) {
    const Kind own = in_group ? Kind::First : Kind::Compute;
    for (const Kind kind : {own, Kind::Keep, Kind::Inline}) {
        if (accept(word_of(kind))) return kind;
    }
    if (in_group && accept(word_of(Kind::With))) return Kind::With;
    expected(in_group ? "'first', 'with', 'keep' or 'inline'" : "'compute', 'keep' or 'inline'",
             at("compute")               ? "one 'compute' cannot stand inside another"
             : at("first") || at("with") ? fmt::format("'{}' stands inside the braces of a 'compute'", peek().text)
                                         : did_you_mean(peek().text, {word_of(own), "keep", "inline", "schedule"}));
}

ast::ScheduleLine ScheduleParser::line(bool in_group) {
    ast::ScheduleLine result{.kind = line_kind(in_group)};
    result.stage = compound_name("a stage");
    while (is_word(peek()) && at("(", 1)) result.directives.push_back(directive());
    if (result.kind == Kind::Compute && at("{")) result.inner = lines_in_braces(true);
    return result;
}

ast::Directive ScheduleParser::directive() {
    const auto at_item = [&] { return peek().kind == Token::Kind::Name || peek().kind == Token::Kind::Number; };
    const auto item = [&] {
        const Token& token = take();
        return ast::Name{std::string(token.text), token.location};
    };
    ast::Directive result{item()};
    expect("(");
    list(")", [&] {
        if (!at_item()) expected("an axis or a number");
        ast::ScheduleArgument& argument = result.arguments.emplace_back(ast::ScheduleArgument{item()});
        if (at("=") || at(":")) expected("a number", "only a space parts an axis from its size: 'tile(y 32, x 64)'");
        if (at_item()) argument.second = item();
    });
    return result;
}

std::vector<ast::Schedule> parse_schedule_file(std::string_view text, uint32_t file) {
    return ScheduleParser(tokenise(text, file)).schedule_file();
}

}  // namespace weft::syntax
