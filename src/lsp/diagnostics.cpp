#include "lsp/diagnostics.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "compiler/check/check.h"
#include "compiler/compile.h"
#include "compiler/lower/family.h"
#include "lsp/declarations.h"

namespace weft::lsp {
namespace {

/// Undoes `Sources::describe`, for an error in the main file.
Error locate(const Sources& sources, const Error& described) {
    const std::string path = sources.files.front().path + ":";
    const std::string& text = described.message;
    if (!text.starts_with(path)) return described;
    Error error;
    const char* end = text.data() + text.size();
    const char* colon = std::from_chars(text.data() + path.size(), end, error.location.line).ptr;
    std::from_chars(std::min(colon + 1, end), end, error.location.column);
    const auto line_after = [&](std::string_view label) {
        const size_t at = text.find(label, path.size());
        if (at == std::string::npos) return std::string();
        return text.substr(at + label.size(), text.find('\n', at + label.size()) - at - label.size());
    };
    error.message = line_after(": error: ");
    error.remedy = line_after("\n  help: ");
    return error;
}

/// Adds the mistakes that only bounds inference and scheduling find.
void add_later_errors(Checked& checked) {
    const graph::Program& program = checked.program;
    for (const graph::Entry& entry : program.entries) {
        try {
            lower::make_family(program.sources, entry);
        } catch (const Error& error) {
            // An entry that calls another has its mistakes too.
            const auto is_same = [&](const Error& other) {
                return other.location.file == error.location.file && other.location.line == error.location.line;
            };
            if (std::ranges::none_of(checked.errors, is_same)) checked.errors.push_back(error);
        }
    }
    for (const graph::Entry& entry : program.entries) {
        if (!checked.errors.empty()) return;
        const Status status = check_schedules(program, entry, {});
        if (!status) checked.errors.push_back(locate(program.sources, status.error()));
    }
}

/// Returns the import through which a file was loaded. Files are numbered as they are met, depth first.
Range import_leading_to(const Workspace& workspace, const Sources& sources, const Text& text, uint32_t file) {
    const auto normal = [](const std::string& path) { return std::filesystem::path(path).lexically_normal(); };
    Range range;
    ptrdiff_t nearest = 0;
    for (const std::string_view name : find_declarations(text).imports) {
        const auto imported = workspace.imported(sources.files.front().path, name);
        if (!imported) continue;
        const auto has_path = [&](const SourceFile& source) { return normal(source.path) == normal(imported->path); };
        const ptrdiff_t number = std::ranges::find_if(sources.files, has_path) - sources.files.begin();
        if (number <= nearest || number > file) continue;
        nearest = number;
        range = text.range_of(name);
    }
    return range;
}

}  // namespace

std::vector<Diagnostic> diagnose(const Workspace& workspace, const Document& document) {
    Checked checked =
        check_text(document.path, document.text, [&](const std::string& path) { return workspace.read(path); });
    add_later_errors(checked);
    const Sources& sources = checked.program.sources;
    const Text text(sources.files.empty() ? "" : sources.files.front().text);
    std::vector<Diagnostic> diagnostics;
    for (const auto& [message, location, remedy] : checked.errors) {
        Diagnostic& diagnostic = diagnostics.emplace_back();
        diagnostic.message = remedy.empty() ? message : message + "\nhelp: " + remedy;
        if (!location) continue;
        if (location.file == 0) {
            diagnostic.range = text.range_at(location);
            continue;
        }
        const SourceFile& file = sources.files[location.file];
        diagnostic.range = import_leading_to(workspace, sources, text, location.file);
        diagnostic.origin = {file.path, Text(file.text).range_at(location)};
        diagnostic.message = fmt::format("{}:{}: {}", std::filesystem::path(file.path).filename().string(),
                                         location.line, diagnostic.message);
    }
    return diagnostics;
}

}  // namespace weft::lsp
