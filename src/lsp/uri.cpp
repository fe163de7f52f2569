#include "lsp/uri.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <filesystem>

#include "bundler/disk_cache.h"
#include "compiler/check/standard_library.h"
#include "support/files.h"

namespace weft::lsp {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileScheme = "file://";

/// Ends in a slash. Empty if there is no cache.
std::string folder_of_copies() {
    const DiskCache cache = DiskCache::from_environment();
    return cache.enabled() ? fs::absolute(cache.folder() + "/library/").lexically_normal().string() : "";
}

Result<std::string> copy_of(const std::string& name) {
    const std::string folder = folder_of_copies();
    if (folder.empty()) return Error{fmt::format("cannot show '{}': its copy goes in the cache, which is off", name)};
    const std::string path = folder + name;
    const std::string_view text = standard_source(name).value_or("");
    if (const Result<std::string> present = read_file(path); present && *present == text) return path;
    std::error_code ignored;  // Writing reports whatever matters.
    fs::create_directories(fs::path(path).parent_path(), ignored);
    fs::remove(path, ignored);
    WEFT_TRY(write_file(path, text));
    fs::permissions(path, fs::perms::owner_read, ignored);
    return path;
}

}  // namespace

std::string path_of_uri(std::string_view uri) {
    const size_t root = uri.starts_with(kFileScheme) ? uri.find('/', kFileScheme.size()) : std::string_view::npos;
    if (root == std::string_view::npos) return std::string(uri);
    std::string path;
    for (size_t at = root; at < uri.size(); ++at) {
        const char* digits = uri.data() + at + 1;
        unsigned char byte = 0;
        const bool is_escape =
            uri[at] == '%' && at + 2 < uri.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
        path += is_escape ? static_cast<char>(byte) : uri[at];
        if (is_escape) at += 2;
    }
    const std::string copies = folder_of_copies();
    return !copies.empty() && path.starts_with(copies) ? kBuiltInFolder + path.substr(copies.size()) : path;
}

Result<std::string> uri_of_path(const std::string& path) {
    const std::string_view built_in = kBuiltInFolder;
    const std::string file = path.starts_with(built_in) ? WEFT_TRY(copy_of(path.substr(built_in.size()))) : path;
    std::string uri(kFileScheme);
    for (const unsigned char byte : fs::absolute(file).lexically_normal().string()) {
        const bool is_plain = std::isalnum(byte) != 0 || std::string_view("/-._~").find(byte) != std::string_view::npos;
        uri += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
    }
    return uri;
}

}  // namespace weft::lsp
