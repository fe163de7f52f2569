#include "lsp/workspace.h"

#include <algorithm>
#include <filesystem>

#include "compiler/check/standard_library.h"
#include "compiler/syntax/encoding.h"
#include "lsp/uri.h"
#include "support/files.h"

namespace weft::lsp {
namespace {

namespace fs = std::filesystem;

/// Returns one spelling for all the paths that lead to a file, even one that has never been saved.
fs::path canonical(const std::string& path) {
    std::error_code failure;
    const fs::path resolved = fs::weakly_canonical(path, failure);
    return failure ? fs::path(path) : resolved;
}

auto find_document(const Workspace& workspace, const std::string& path) {
    return std::ranges::find(workspace.documents, canonical(path),
                             [](const auto& open) { return canonical(open.second.path); });
}

}  // namespace

Result<std::string> Workspace::read(const std::string& path) const {
    if (const std::string_view folder = kBuiltInFolder; path.starts_with(folder)) {
        const auto text = standard_source(fs::path(path.substr(folder.size())).lexically_normal().string());
        if (text) return std::string(*text);
    }
    if (const auto open = find_document(*this, path); open != documents.end()) return open->second.text;
    // A pipe might never end, and the standard input is the editor's.
    if (std::error_code unknown; fs::is_other(path, unknown)) return Error{"it is not an ordinary file"};
    return read_small_file(path);
}

std::optional<SourceFile> Workspace::imported(const std::string& path, std::string_view name) const {
    for (const fs::path& folder : {fs::path(path).parent_path(), fs::path(kBuiltInFolder)}) {
        const std::string candidate = (folder / name).string();
        if (const Result<std::string> bytes = read(candidate))
            return SourceFile{candidate, syntax::normalise_text(*bytes)};
    }
    return std::nullopt;
}

Result<std::string> Workspace::uri_of(const std::string& path) const {
    const auto open = find_document(*this, path);
    return open == documents.end() ? uri_of_path(path) : open->first;
}

}  // namespace weft::lsp
