// The kernels in kernels/, against the interpreter. Comments in a file say how:
//
//   // run: grid X Y Z; SIZE...; PARAMETER...     one call, on random arrays of these sizes
//   // LEVEL has: WORD...                         the assembly for that level holds each word
//   // LEVEL lacks: WORD...
#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "compiler/targets/cpu/cpu.h"
#include "harness.h"

namespace weft::cpu {
namespace {

std::vector<std::filesystem::path> kernel_files() {
    std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator("kernels"), {});
    std::sort(paths.begin(), paths.end());
    return paths;
}

std::string read_file(const std::filesystem::path& path) {
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

/// What follows `prefix` on each line that starts with it.
std::vector<std::string> directives(const std::string& text, const std::string& prefix) {
    std::vector<std::string> found;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with(prefix)) found.push_back(line.substr(prefix.size()));
    }
    return found;
}

Call call_of(const ir::Kernel& kernel, std::string directive) {
    std::replace(directive.begin(), directive.end(), ';', ' ');
    std::istringstream words(directive);
    Call call;
    for (int32_t& groups : call.grid) words >> groups;
    for (const ir::Buffer& buffer : kernel.buffers) {
        size_t size = 0;
        if (buffer.space == ir::Space::Global && words >> size)
            call.arrays.push_back(Array::random(buffer.type, size, call.arrays.size()));
    }
    for (int64_t parameter = 0; words >> parameter;) call.parameters.push_back(parameter);
    return call;
}

TEST_P(OnEachLevel, KernelsMatchTheInterpreter) {
    for (const std::filesystem::path& path : kernel_files()) {
        SCOPED_TRACE(path);
        const std::string text = read_file(path);
        const ir::Kernel kernel = parse_kernel(text);
        std::vector<Call> calls;
        for (const std::string& directive : directives(text, "// run: grid "))
            calls.push_back(call_of(kernel, directive));
        ASSERT_FALSE(calls.empty());
        const std::vector<std::string> limit = directives(text, "// subgroups up to ");
        const auto width = std::min<uint32_t>(target_.vector_bytes / 4, limit.empty() ? 64 : std::stoi(limit[0]));
        EXPECT_NO_THROW(expect_as_interpreted(kernel, calls, width));
    }
}

void expect_words(const std::string& text, const std::string& level, bool present) {
    for (const std::string& directive : directives(text, "// " + level + (present ? " has:" : " lacks:"))) {
        const Result<std::string> assembly = listing({parse_kernel(text)}, target_at(level));
        ASSERT_TRUE(assembly);
        std::istringstream words(directive);
        for (std::string word; words >> word;) {
            EXPECT_EQ(assembly->find(word) != std::string::npos, present) << word << " at " << level << " in\n"
                                                                          << *assembly;
        }
    }
}

TEST(Cpu, SelectsTheIntendedInstructions) {
    for (const std::filesystem::path& path : kernel_files()) {
        SCOPED_TRACE(path);
        for (const char* level : {"x86-64-v4", "x86-64-v3", "x86-64-v2", "aarch64", "wasm"}) {
            for (const bool present : {true, false}) expect_words(read_file(path), level, present);
        }
    }
}

TEST_P(OnEachLevel, ActiveThreadsPrintInOrder) {
    const ir::Kernel kernel = parse_kernel(R"(kernel talk group(6, 1, 1) {
        %x: i32 = local_id x
        %late: bool = lt i32(3), %x
        if %late {
            %back: i32 = neg %x
            %small: i8 = cast %back
            print "at {} {} {}" %small, f32(1.0), %late
        }
    })");
    EXPECT_EQ(run(compiled(kernel), {}).printed,
              "at {} {} {} 1:fffffffffffffffc 11:3f800000 0:1\nat {} {} {} 1:fffffffffffffffb 11:3f800000 0:1\n");
}

TEST(Cpu, ImagesAreReproducibleAndHoldEveryKernel) {
    std::vector<ir::Kernel> kernels;
    for (const std::filesystem::path& path : kernel_files()) kernels.push_back(parse_kernel(read_file(path)));
    const Result<bundle::Code> first = compile(kernels, target_at("x86-64-v3"));
    const Result<bundle::Code> second = compile(kernels, target_at("x86-64-v3"));
    ASSERT_TRUE(first && second);
    EXPECT_EQ(first->modules[0].bytes, second->modules[0].bytes);
    ASSERT_EQ(first->functions.size(), kernels.size());
    for (size_t i = 1; i < kernels.size(); ++i)
        EXPECT_GT(first->functions[i].code_offset, first->functions[i - 1].code_offset);
}

TEST(Cpu, RefusesAGroupWithTooMuchMemory) {
    const ir::Kernel kernel = parse_kernel("kernel huge {\nbuffer @all: f64 shared written align 16 size 400000000\n}");
    const Result<bundle::Code> code = compile({kernel}, target_at("x86-64-v3"));
    ASSERT_FALSE(code);
    EXPECT_NE(code.error().message.find("needs 3200000000 bytes"), std::string::npos);
}

}  // namespace
}  // namespace weft::cpu
