// Runs the files in cases/. Each holds programs between lines of "// ---". A program that must be refused marks the
// line at fault with "// error: WORDS | WORDS"; the message must point there and hold them all. Others must pass.
#include "compiler/check/check.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "compiler/ir/validate.h"

namespace weft {
namespace {

Result<std::string> read_file(const std::string& path) {
    const std::ifstream file(path, std::ios::binary);
    if (!file) return Error{"no such file"};
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
}

Result<graph::Program> check(const std::string& text, const std::string& path = "p.weft") {
    const auto reader = [](const std::string& imported) { return read_file(imported); };
    return check_program(path, text, reader);
}

std::vector<std::string> split(const std::string& text, const std::string& separator) {
    std::vector<std::string> parts;
    size_t start = 0;
    for (size_t end = 0; (end = text.find(separator, start)) != std::string::npos; start = end + separator.size()) {
        parts.push_back(text.substr(start, end - start));
    }
    parts.push_back(text.substr(start));
    return parts;
}

size_t count_lines(std::string_view text) { return static_cast<size_t>(std::ranges::count(text, '\n')); }

void expect_valid(const Result<graph::Program>& program) {
    ASSERT_TRUE(program) << program.error().message;
    for (const graph::Entry& entry : program->entries) {
        std::vector<ir::Kernel> code = entry.functions;
        for (const graph::Launch& launch : entry.launches) code.push_back(launch.kernel);
        for (const ir::Kernel& kernel : code) {
            const Status valid = ir::validate(kernel);
            EXPECT_TRUE(valid) << entry.name << ": " << valid.error().message;
        }
    }
}

void expect_refusal(const Result<graph::Program>& program, const std::string& words) {
    ASSERT_FALSE(program) << "expected: " << words;
    for (const std::string& word : split(words, " | ")) {
        EXPECT_NE(program.error().message.find(word), std::string::npos) << word << " in " << program.error().message;
    }
}

void run_case(const std::string& path, std::string text) {
    const std::string marker = "// error: ";
    const size_t at = text.find(marker);
    if (at == std::string::npos) return expect_valid(check(text, path));
    const size_t length = text.find('\n', at) - at;
    const std::string words = text.substr(at + marker.size(), length - marker.size());
    const std::string place = path + ":" + std::to_string(count_lines(text.substr(0, at)) + 1);
    text.erase(at, length);  // The message shows the line, and the words must not be found there.
    expect_refusal(check(text, path), place + ": | " + words);
}

void run_folder(const std::string& folder) {
    size_t cases = 0;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
        if (file.path().extension() != ".weft") continue;
        size_t lines = 0;
        for (const std::string& text : split(*read_file(file.path()), "// ---\n")) {
            SCOPED_TRACE(file.path().string() + ":" + std::to_string(lines + 1));
            run_case(file.path(), std::string(lines, '\n') + text);
            lines += count_lines(text) + 1;
            ++cases;
        }
    }
    EXPECT_GT(cases, 0U);
}

TEST(Check, Workloads) { run_folder("../../examples/workloads"); }

}  // namespace
}  // namespace weft
