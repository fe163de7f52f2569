#include "lsp/navigator.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/check/builtins.h"
#include "compiler/syntax/encoding.h"
#include "lsp/inferred.h"

namespace weft::lsp {
namespace {

using Kind = Declaration::Kind;
using syntax::Token;

/// The words that mean something in certain places, and are no keywords.
constexpr std::string_view kGrammarWords[] = {"import", "schedule", "version", "grid",
                                              "group",  "extern",   "step",    "rev"};

/// Returns a declaration as it is written, without its statement's indentation, and cut short if it is long.
std::string summary_of(const Text& text, const Declaration& declaration) {
    constexpr size_t kMostLines = 8;
    constexpr size_t kMostBytes = 800;
    const std::string name(declaration.name);
    switch (declaration.kind) {
        case Kind::Dimension: return name + ": i32  // a dimension";
        case Kind::Index: return name + "  // an index variable";
        case Kind::TypeParameter: return name + "  // a type parameter";
        default: break;
    }
    const size_t indent = text.line(text.range_of(declaration.name).start.line).find_first_not_of(" \t");
    std::string summary;
    std::string_view rest = declaration.summary.substr(0, kMostBytes);
    for (size_t lines = 0; !rest.empty() && lines < kMostLines; ++lines) {
        const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
        summary += line.substr(std::min(indent, line.find_first_not_of(" \t")) % line.size());
        rest.remove_prefix(line.size());
    }
    return rest.empty() && declaration.summary.size() <= kMostBytes ? summary : summary + "...";
}

std::string usage_of(const check::Builtin& builtin) {
    const bool is_called = !builtin.usage.empty() || builtin.is_cooperative();
    std::string usage = is_called ? fmt::format("{}({})", builtin.name, builtin.usage) : std::string(builtin.name);
    if (builtin.name == "min" || builtin.name == "max")
        usage += fmt::format("\n{}({})", builtin.name, check::find_builtin("sum")->usage);
    return usage;
}

std::string as_code(const std::string& text) { return "```weft\n" + text + "\n```"; }

Completion::Kind completion_kind(Kind kind) {
    switch (kind) {
        case Kind::Function:
        case Kind::Entry: return Completion::Kind::Function;
        case Kind::Constant:
        case Kind::Dimension: return Completion::Kind::Constant;
        case Kind::TypeParameter: return Completion::Kind::Type;
        default: return Completion::Kind::Variable;
    }
}

Completion complete_builtin(std::string_view name) {
    const check::Builtin* builtin = check::find_builtin(name);
    if (builtin == nullptr) return {std::string(name), Completion::Kind::Type};
    std::string usage = usage_of(*builtin);
    return {std::string(name), usage == name ? Completion::Kind::Constant : Completion::Kind::Function,
            std::move(usage)};
}

/// Whether the offset lies in a comment, a string or a number, or after something on its line that is no token.
bool takes_no_name(const Text& text, size_t offset) {
    const size_t count = text.tokens_before(offset);
    size_t gap_start = text.offset_of(text.line(text.position_of(offset).line));
    if (count > 0) {
        const Token& token = text.tokens()[count - 1];
        const size_t end = text.offset_of(token.text) + token.text.size();
        if (offset <= end) return token.kind == Token::Kind::String || token.kind == Token::Kind::Number;
        gap_start = std::max(gap_start, end);
    }
    return text.view().substr(gap_start, offset - gap_start).find_first_not_of(" \t") != std::string_view::npos;
}

}  // namespace

Navigator::File::File(SourceFile source)
    : path(std::move(source.path)), text(std::move(source.text)), declarations(find_declarations(text)) {}

Navigator::Navigator(const Workspace& workspace, const Document& document)
    : workspace_(workspace), document_(document) {
    files_.emplace_back(SourceFile{document.path, syntax::normalise_text(document.text)});
    for (const std::string_view name : std::set(own().declarations.imports.begin(), own().declarations.imports.end())) {
        if (auto imported = workspace.imported(document.path, name)) files_.emplace_back(std::move(*imported));
    }
}

/// Returns the name that the position is in or just after, unless that is a field's.
std::string_view Navigator::name_at(Position position) const {
    const Text& text = own().text;
    const std::vector<Token>& tokens = text.tokens();
    const size_t offset = text.offset_of(position);
    for (size_t at = text.tokens_before(offset + 1); at-- > 0;) {
        if (text.offset_of(tokens[at].text) + tokens[at].text.size() < offset) break;
        if (tokens[at].kind == Token::Kind::Name && (at == 0 || tokens[at - 1].text != ".")) return tokens[at].text;
    }
    return {};
}

/// Returns the declarations in the order in which they hide each other.
std::vector<Navigator::Meaning> Navigator::visible_at(size_t offset) const {
    std::vector<Meaning> of_files;
    std::set<std::string_view> constants;
    for (const File& file : files_) {
        for (const Declaration& declaration : file.declarations.names) {
            if (!declaration.routine.empty() || declaration.kind == Kind::Index) continue;
            of_files.push_back({&file, &declaration});
            if (declaration.kind == Kind::Constant) constants.insert(declaration.name);
        }
    }
    std::vector<Meaning> visible;
    for (const Declaration& declaration : own().declarations.names) {
        const bool is_bound_by_use = declaration.kind == Kind::Dimension || declaration.kind == Kind::Index;
        const bool is_local = is_bound_by_use ? !constants.contains(declaration.name) : !declaration.routine.empty();
        if (is_local && declaration.is_visible_at(offset)) visible.push_back({&own(), &declaration});
    }
    std::ranges::reverse(visible);
    visible.insert(visible.end(), of_files.begin(), of_files.end());
    return visible;
}

/// `name` is a view of the document's text.
std::optional<Navigator::Meaning> Navigator::meaning_of(std::string_view name) const {
    for (const Declaration& declaration : own().declarations.names) {
        if (declaration.name.begin() == name.begin() && !declaration.is_visible_at(own().text.offset_of(name)))
            return Meaning{&own(), &declaration};
    }
    for (const Meaning& meaning : visible_at(own().text.offset_of(name))) {
        // An entry's name does not hide a built-in.
        const Declaration& declaration = *meaning.declaration;
        const bool yields = declaration.kind == Kind::Entry && declaration.name.begin() != name.begin() &&
                            check::find_builtin(name) != nullptr;
        if (declaration.name == name && !yields) return meaning;
    }
    return std::nullopt;
}

std::optional<Hover> Navigator::hover(Position position) const {
    const std::string_view name = name_at(position);
    if (name.empty()) return std::nullopt;
    Hover hover{.range = own().text.range_of(name)};
    const auto meaning = meaning_of(name);
    if (!meaning) {
        const check::Builtin* builtin = check::find_builtin(name);
        if (builtin == nullptr) return std::nullopt;
        hover.markdown = as_code(usage_of(*builtin)) + "\n\nBuilt in.";
        return hover;
    }
    const Text& text = meaning->file->text;
    const Declaration& declaration = *meaning->declaration;
    const auto inferred = infer(workspace_, document_, text, declaration);
    if (!inferred || declaration.kind == Kind::Parameter) hover.markdown = as_code(summary_of(text, declaration));
    const auto add = [&](const std::string& paragraph) {
        if (!paragraph.empty()) hover.markdown += (hover.markdown.empty() ? "" : "\n\n") + paragraph;
    };
    if (inferred) add(as_code(inferred->code) + "\n\n" + inferred->note);
    add(comment_above(text, declaration));
    return hover;
}

std::optional<Place> Navigator::definition(Position position) const {
    const size_t offset = own().text.offset_of(position);
    for (const std::string_view name : own().declarations.imports) {
        const size_t start = own().text.offset_of(name);
        if (offset + 1 < start || offset > start + name.size()) continue;
        const auto imported = workspace_.imported(document_.path, name);
        return imported ? std::optional(Place{imported->path}) : std::nullopt;
    }
    const std::string_view name = name_at(position);
    const auto meaning = name.empty() ? std::nullopt : meaning_of(name);
    if (!meaning) return std::nullopt;
    return Place{meaning->file->path, meaning->file->text.range_of(meaning->declaration->name)};
}

std::vector<Completion> Navigator::completions(Position position) const {
    const Text& text = own().text;
    const size_t offset = text.offset_of(position);
    if (takes_no_name(text, offset)) return {};

    std::span<const Token> before = std::span(text.tokens()).first(text.tokens_before(offset));
    if (!before.empty() && before.back().kind == Token::Kind::Name &&
        text.offset_of(before.back().text) + before.back().text.size() >= offset)
        before = before.first(before.size() - 1);
    if (before.size() >= 2 && before.back().text == ".") {
        const check::Builtin* owner = check::find_builtin(before[before.size() - 2].text);
        if (owner == nullptr || owner->kind != check::Builtin::Kind::Thread || owner->name.starts_with("subgroup"))
            return {};
        return {{"x", Completion::Kind::Field}, {"y", Completion::Kind::Field}, {"z", Completion::Kind::Field}};
    }

    std::vector<Completion> completions;
    std::set<std::string_view> offered;
    for (const auto& [file, declaration] : visible_at(offset)) {
        if (!offered.insert(declaration->name).second) continue;
        completions.push_back({std::string(declaration->name), completion_kind(declaration->kind),
                               summary_of(file->text, *declaration), comment_above(file->text, *declaration)});
    }
    for (const std::string_view name : check::builtin_names()) {
        if (offered.insert(name).second) completions.push_back(complete_builtin(name));
    }
    for (const std::span<const std::string_view> words :
         {syntax::keywords(), std::span<const std::string_view>(kGrammarWords)}) {
        for (const std::string_view word : words) {
            if (offered.insert(word).second) completions.push_back({std::string(word)});
        }
    }
    return completions;
}

}  // namespace weft::lsp
