// Each transform as text in and text out, and the parser that reads it.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "compiler/bounds/text.h"
#include "compiler/bounds/validate.h"
#include "compiler/check/check.h"
#include "compiler/compile.h"
#include "compiler/transform/transforms.h"

namespace weft {
namespace {

std::string read_text(const std::filesystem::path& path) {
    std::stringstream stream;
    stream << std::ifstream(path).rdbuf();
    return stream.str();
}

/// A case is a graph, a line "// on TARGET, after: PASS...", and the graph that those passes make of it. The file is
/// named after the last of them.
TEST(Transforms, EachPassGivesItsExpectedText) {
    for (const std::string_view tested : transforms::pass_names()) {
        SCOPED_TRACE(tested);
        const std::string text = read_text("cases/" + std::string(tested) + ".graph");
        std::smatch marker;
        ASSERT_TRUE(std::regex_search(text, marker, std::regex("// on (\\S+), after: (.*)\n")));
        const auto parsed = parse_graph(std::string_view(text).substr(0, marker.position()));
        ASSERT_TRUE(parsed) << parsed.error().message;
        Pipeline& pipeline = **parsed;
        const Machine machine = machine_for(targets_named(marker.str(1))->front(), true);
        const auto always_fits = [](StageId, const Product&) { return true; };
        std::string before;
        std::stringstream names(marker.str(2));
        for (std::string name; names >> name;) {
            before = print(pipeline);
            ASSERT_TRUE(transforms::run_pass(pipeline, {machine, {}, always_fits}, name)) << name;
            ASSERT_TRUE(validate(pipeline));
        }
        EXPECT_NE(print(pipeline), before);
        EXPECT_TRUE(print(pipeline) == marker.suffix()) << "got:\n" << print(pipeline);
    }
}

/// The operands of a sum or a minimum are listed by age, which the text does not hold.
std::multiset<std::string> reads_and_heads_in(const std::string& text) {
    const std::regex part(R"(\n\w+ \S+: \w+|[\w.#]+\[| for )");
    return {std::sregex_token_iterator(text.begin(), text.end(), part), {}};
}

TEST(GraphText, TheExamplesAreReadBack) {
    const auto no_imports = [](const std::string&) -> Result<std::string> { return Error{"no imports"}; };
    int count = 0;
    for (const auto& file : std::filesystem::recursive_directory_iterator("../../examples")) {
        // That one imports a model of the user's.
        if (file.path().extension() != ".weft" || file.path().stem() == "classify") continue;
        SCOPED_TRACE(file.path().string());
        const auto program = check_program(file.path(), read_text(file.path()), no_imports);
        ASSERT_TRUE(program) << program.error().message;
        const graph::Entry& entry = program->entries.back();
        if (!entry.launches.empty() || !entry.functions.empty()) continue;
        const std::string text = *list_graph(*program, entry, {*targets_named("cuda")}, "normalise");
        const auto parsed = parse_graph(text);
        ASSERT_TRUE(parsed) << parsed.error().message << '\n' << text;
        EXPECT_EQ(reads_and_heads_in(print(**parsed)), reads_and_heads_in(text));
        ++count;
    }
    EXPECT_GT(count, 20);
}

TEST(GraphText, MistakesAreNamed) {
    const std::string head = "in a: f32[N]\ninput a: f32[0..N]\npure b: f32[0..N]\n    [x] = ";
    for (const auto& [value, message] : {std::pair("a[x] + x", "one type in add"),
                                         {"a[x, x]", "a read does not fit its stage"},
                                         {"a[y]", "a variable is not bound"},
                                         {"b[x]", "a read is of a later stage"},
                                         {"i32(a[x])", "the value has another type"},
                                         {"a[0.5]", "another type for 0.5"},
                                         {"cube(a[x])", "an operation in place of 'cube'"},
                                         {"a[x", "expected ','"}}) {
        const auto parsed = parse_graph(head + value + "\n");
        ASSERT_FALSE(parsed) << value;
        EXPECT_NE(parsed.error().message.find(message), std::string::npos) << parsed.error().message;
    }
}

}  // namespace
}  // namespace weft
