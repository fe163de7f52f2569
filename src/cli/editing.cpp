// The commands that help to write source: fmt and lsp.
#include <fmt/core.h>

#include <filesystem>
#include <iostream>
#include <iterator>

#include "cli/commands.h"
#include "formatter/formatter.h"
#include "lsp/server.h"
#include "support/files.h"

namespace weft::tools {
namespace {

Status format_one(const std::string& path, bool check_only) {
    const bool is_piped = path == "-";
    const std::string name = is_piped ? "<stdin>" : path;
    std::error_code unknown;
    if (!is_piped && std::filesystem::is_other(path, unknown))
        return Error{fmt::format("'{}' is not an ordinary file; '-' formats the standard input", path)};
    const std::string bytes =
        is_piped ? std::string(std::istreambuf_iterator<char>(std::cin), {}) : WEFT_TRY(read_small_file(path));
    const std::string formatted = WEFT_TRY(formatter::format_file(name, bytes));
    if (check_only && formatted != bytes) return Error{fmt::format("'{}' is not formatted", name)};
    if (is_piped && !check_only) fmt::print("{}", formatted);
    return is_piped || formatted == bytes ? Ok{} : write_file(path, formatted);
}

}  // namespace

Status format_files(const Options& options) {
    const std::vector<std::string>& paths = options.files_to_format;
    if (paths.size() == 1) return format_one(paths.front(), options.check_only);
    size_t failures = 0;
    for (const std::string& path : paths) {
        const Status status = format_one(path, options.check_only);
        if (status) continue;
        fmt::print(stderr, "{}\n", status.error().message);
        ++failures;
    }
    if (failures == 0) return Ok{};
    return Error{fmt::format("{} of {} files {} not formatted", failures, paths.size(), failures == 1 ? "is" : "are")};
}

Status serve_editor(const Options& /*options*/) { return lsp::serve(); }

}  // namespace weft::tools
