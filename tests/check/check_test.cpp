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
        std::vector<ir::Kernel> code;
        for (const graph::Function& function : entry.functions) code.push_back(function.code);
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
TEST(Check, Cases) { run_folder("cases"); }

std::string repeated(const std::string& text, size_t count) {
    std::string result;
    for (size_t i = 0; i < count; ++i) result += text;
    return result;
}

std::string pipeline(const std::string& value) {
    return "pipeline p(a: i32[N]) -> (dst: i32[N]) { dst[i] = " + value + "; }";
}

std::string kernel(const std::string& body) { return "kernel k(a: inout i32[N]) grid(1) group(8) { " + body + " }"; }

/// f0 calls f1 `calls` times, and so on.
std::string call_tree(int depth, size_t calls) {
    std::string text;
    for (int i = 0; i < depth; ++i) {
        text += "fn f" + std::to_string(i) + "(x: i32) -> i32 { return 1" +
                repeated(" + f" + std::to_string(i + 1) + "(x)", calls) + "; }\n";
    }
    return text + "fn f" + std::to_string(depth) + "(x: i32) -> i32 { return x; }";
}

TEST(Limits, DeepNestingIsRefused) {
    constexpr size_t kDeep = 50'000;
    for (const std::string& text :
         {pipeline(repeated("(", kDeep)), pipeline(repeated("-", kDeep) + "1"), pipeline(repeated("a[", kDeep)),
          pipeline("a" + repeated("[0]", kDeep)), pipeline("a" + repeated(".x", kDeep)), pipeline(repeated("[", kDeep)),
          pipeline(repeated("abs(", kDeep)), pipeline("a[i]" + repeated(" + a[i]", kDeep)),
          kernel(repeated("{", kDeep)), pipeline(repeated("(1 || 1 && 1 == 1 | 1 ^ 1 & 1 << 1 + 1 * ", 300)),
          kernel(repeated("if N == 1 {} else ", kDeep)), kernel(repeated("if a[0] == 1 { return; }", 2000)),
          call_tree(2000, 1)}) {
        SCOPED_TRACE(text.substr(0, 80));
        expect_refusal(check(text), "nests");
    }
}

TEST(Limits, LargeProgramsPass) {
    expect_valid(check(pipeline(repeated("(", 250) + "a[i]" + repeated(")", 250))));
    expect_valid(check(pipeline(repeated("select(i == 0, 1, ", 250) + "2" + repeated(")", 250))));
    expect_valid(check(pipeline("a[i]" + repeated(" + a[i]", 4000))));
    expect_valid(check(pipeline("0" + repeated(" + select(i == 0, 1, 2)", 3000))));
    expect_valid(check(pipeline("0" + repeated(" + 1", 50'000))));
    expect_valid(check(kernel(repeated("if a[0] == 1 { return; }", 500))));
    expect_valid(check(call_tree(200, 1)));
}

TEST(Limits, ExponentialInliningIsRefused) { expect_refusal(check(call_tree(60, 2)), "too large"); }

TEST(Limits, ChainsOfConstantsAreRefusedOnlyWhenTheyPointForward) {
    std::string forward;
    std::string backward = "const C0 = 0;\n";
    for (int i = 0; i < 5000; ++i) {
        forward += "const C" + std::to_string(i) + " = C" + std::to_string(i + 1) + ";\n";
        backward += "const C" + std::to_string(i + 1) + " = C" + std::to_string(i) + ";\n";
    }
    expect_refusal(check(forward + "const C5000 = 0;"), "nests");
    expect_valid(check(backward));
}

std::string utf16(const std::u16string& text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
        bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
        bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
    }
    return bytes;
}

TEST(Encoding, EveryFormGivesTheSameText) {
    const std::u16string wide = u"// caf\u00e9 \U0001F9F5\r\nconst \u03c3 = 1;\r\n";
    const std::string plain = "// caf\u00e9 \U0001F9F5\nconst \u03c3 = 1;\n";
    for (const std::string& bytes :
         {"\xEF\xBB\xBF" + plain, std::string("// caf\u00e9 \U0001F9F5\rconst \u03c3 = 1;\r"),
          utf16(u"\uFEFF" + wide, false), utf16(u"\uFEFF" + wide, true)}) {
        const auto program = check(bytes);
        ASSERT_TRUE(program) << program.error().message;
        EXPECT_EQ(program->sources.files[0].text, plain);
    }
}

TEST(Encoding, MalformedTextIsNamed) {
    expect_refusal(check("\n// caf\xE9\n"), "p.weft:2:7: | 0xE9 | UTF-8");
    expect_refusal(check("// \xC0\x80"), "p.weft:1:4: | UTF-8");
    expect_refusal(check(std::string("const\0", 6)), "U+0000");
    expect_refusal(check(utf16(u"const A = 1;", false)), "byte-order mark");
}

TEST(Messages, ShowTheLineWithACaret) {
    const auto program = check("const \u03c3 = 1;\n\tconst \u03c4 = sqr(2.0);");
    ASSERT_FALSE(program);
    EXPECT_EQ(program.error().message,
              "p.weft:2:12: error: 'sqr' is not defined\n"
              "  \tconst \u03c4 = sqr(2.0);\n"
              "  \t          ^\n"
              "  help: did you mean 'sqrt'?");
}

TEST(Check, EveryPrefixOfAProgramPassesOrIsRefusedWithAPlace) {
    for (const char* name : {"nbody", "bilateral_grid"}) {
        const std::string text = *read_file(std::string("../../examples/workloads/") + name + ".weft");
        for (size_t length = 0; length < text.size(); ++length) {
            const auto program = check(text.substr(0, length));
            EXPECT_TRUE(program || program.error().message.starts_with("p.weft:")) << length;
        }
    }
}

TEST(Check, EntriesHaveVersions) {
    const auto program = check("pipeline a() version 7 {} pipeline b(version: i32) where version > 0, {}");
    ASSERT_TRUE(program) << program.error().message;
    EXPECT_EQ(program->entries[0].version, 7U);
    EXPECT_EQ(program->entries[1].version, 1U);
}

TEST(Check, OnlyFnsThatLoopAtRunTimeStayCalls) {
    const std::string fns = R"(
        fn cube(x: i32) -> i32 { var p: i32[1] = [1]; for k in 0..3 { p[0] *= x; } if x < 0 { return 0; } return p[0]; }
        fn halve(x: i32) -> i32 { var n = x; while n > 9 { n /= 2; } return n; })";
    EXPECT_EQ(check(fns + pipeline("cube(a[i]) + halve(1000)"))->entries[0].functions.size(), 0U);
    EXPECT_EQ(check(fns + pipeline("halve(a[i]) + halve(i)"))->entries[0].functions.size(), 1U);
}

/// How many loads and stores of private arrays a kernel with this body has left.
size_t private_accesses(const std::string& body) {
    const auto program = check(kernel(body));
    expect_valid(program);
    const ir::Kernel& code = program->entries[0].launches[0].kernel;
    size_t count = 0;
    ir::walk(code.body, [&](const ir::Instruction& access) {
        if (is_access(access.op) && code.buffers[access.buffer()].space == ir::Space::Private) ++count;
    });
    return count;
}

TEST(Check, PrivateArraysWithConstantSubscriptsBecomeRegisters) {
    const std::string sums = R"(
        var t: i32[8, 8];
        for k in 0..N { for i in 0..8 { for j in 0..i + 1 { if a[k] > j { t[i, j] += k; } } } })";
    EXPECT_EQ(private_accesses(sums + "for i in 0..64 { a[i] = t[i / 8, i % 8]; }"), 0U);
    EXPECT_EQ(private_accesses(sums + "a[0] = t[0, 8];"), 1U);
    EXPECT_EQ(private_accesses(sums + "a[0] = t[0, N];"), 4U);
}

TEST(Imports, CyclesAreRefused) {
    expect_refusal(check("import \"ring_a.weft\";", "cases/library/p.weft"),
                   "ring_b.weft:1:8: | cycle | ring_a.weft -> cases/library/ring_b.weft -> ");
}

}  // namespace
}  // namespace weft
