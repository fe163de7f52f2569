// The IR's text and validator, and the parts of the interpreter that no source program reaches.
#include "interpreter/interpreter.h"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "compiler/ir/text.h"
#include "compiler/ir/validate.h"
#include "interpreter/tape.h"
#include "interpreter/variant.h"

namespace weft::interpreter {
namespace {

using Numbers = std::vector<int32_t>;

ir::Kernel parsed(const std::string& text) {
    const Result<ir::Kernel> kernel = ir::parse(text);
    if (!kernel) throw std::runtime_error(kernel.error().message);
    return *kernel;
}

std::string complaint(const Status& status) { return status ? "" : status.error().message; }

/// A kernel that writes `@out`.
ir::Kernel kernel_of(const std::string& head, const std::string& body) {
    return parsed("kernel k " + head + " {\nbuffer @out: i32 global written\n" + body + "\n}");
}

Numbers run(const ir::Kernel& kernel, size_t size, const Options& options = {}) {
    EXPECT_EQ(complaint(ir::validate(kernel)), "");
    Numbers out(size);
    EXPECT_EQ(complaint(run_kernel(kernel, {.arrays = {Array::of(out)}}, options)), "");
    return out;
}

TEST(Text, RoundTripsEveryForm) {
    std::stringstream text;
    text << std::ifstream("every_form.ir").rdbuf();
    const ir::Kernel kernel = parsed(text.str());
    EXPECT_EQ(complaint(ir::validate(kernel)), "");
    EXPECT_EQ(ir::print(kernel), text.str());
    for (size_t length = 0; length + 1 < text.str().size(); ++length) {
        EXPECT_FALSE(ir::parse(text.str().substr(0, length))) << length;
    }
}

TEST(Text, NamesThePlaceOfAMistake) {
    const Result<ir::Kernel> kernel = ir::parse("kernel k {\n  %a: i32 = neg %b\n}");
    ASSERT_FALSE(kernel);
    EXPECT_EQ(kernel.error().message, "expected a known %name, not '%b'");
    EXPECT_EQ(kernel.error().location.line, 2U);
    EXPECT_EQ(kernel.error().location.column, 17U);
}

TEST(Validate, RefusesEachKindOfMistake) {
    const std::pair<const char*, const char*> cases[] = {
        {"%a: i32 = add u32(1), i32(1)", "operands are (u32, i32), not (i32, i32)"},
        {"%a: f16 = add f16(1), f16(1)", "not defined on f16"},
        {"%a: i32 = lt i32(1), i32(1)", "results are (i32), not (bool)"},
        {"%a: i64 = bitcast i32(1)", "width"},
        {"%a: i32 = neg", "number of operands"},
        {"if true {\n%a: i32 = local_id x\n}\n%b: i32 = neg %a", "scope"},
        {"%a: i32 = if true {\nyield i32(1)\n}", "yields are (), not (i32)"},
        {"for i32(0), i32(4), i32(1) {\n}", "arguments are (), not (i32)"},
        {"%a: i32 = load @out i32(0), true", "not (index, bool)"},
        {"buffer @in: i32 global\nstore @in index(0), true, i32(1)", "not declared written"},
        {"lanes 4 i32(4) { (%a: i32)\nlanes 4 i32(4) { (%b: i32)\n}\n}", "nested"},
    };
    for (const auto& [body, wanted] : cases) {
        const std::string got = complaint(ir::validate(kernel_of("", body)));
        EXPECT_NE(got.find(wanted), std::string::npos) << body << " gave: " << got;
    }
}

std::vector<Scalar> corners(Type type) {
    std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type)};
    for (const double value : {0.0, -0.0, 1.0, -1.0, 2.5, -7.0, 16777217.0, 3e9, std::nan("")}) {
        values.push_back(Scalar::of_float(type, value));
    }
    return values;
}

void expect_as_defined(Op op, Type result, Scalar a, Scalar b) {
    Tape tape;
    const Register got = tape.fresh();
    tape.compute_into(got, op, result, a.type, {tape.fresh(a.bits), tape.fresh(b.bits)});
    tape.pause(0);
    Cursor cursor = tape.start();
    tape.advance(cursor, nullptr);
    const Scalar wanted = evaluate(op, result, std::array{a, b});
    if (is_float(result) && std::isnan(wanted.as_float())) {
        EXPECT_TRUE(std::isnan(Scalar{result, cursor.registers[got]}.as_float()));
    } else {
        EXPECT_EQ(cursor.registers[got], wanted.bits)
            << info_of(op).name << ' ' << a.to_string() << ' ' << b.to_string();
    }
}

TEST(Tape, ShortCutsAgreeWithTheDefinitions) {
    const std::array types = {Type::Bool, Type::I8, Type::U32, Type::I32, Type::I64, Type::U64, Type::Index, Type::F32};
    for (const Type type : types) {
        for (const Scalar a : corners(type)) {
            for (const Type to : types) expect_as_defined(Op::Cast, to, a, a);
            for (const Scalar b : corners(type)) {
                for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max}) expect_as_defined(op, type, a, b);
                for (const Op op : {Op::Eq, Op::Ne, Op::Lt, Op::Le}) expect_as_defined(op, Type::Bool, a, b);
                if (is_float(type)) continue;
                for (const Op op : {Op::And, Op::Or}) expect_as_defined(op, type, a, b);
            }
        }
    }
}

TEST(Kernel, CarriedValuesChangeAllAtOnce) {
    EXPECT_EQ(run(kernel_of("", R"(
        %x: i32, %y: i32 = for i32(0), i32(3), i32(1), i32(1), i32(2) { (%i: i32, %a: i32, %b: i32)
            yield %b, %a
        }
        store @out index(0), true, %x, %y)"),
                  2),
              (Numbers{2, 1}));
}

TEST(Kernel, LanesStayInStepAndOnlyActiveOnesJoinIn) {
    // In turn t, the lanes from t on count each other. Then each reads what its neighbour stored.
    EXPECT_EQ(run(kernel_of("", R"(
        %total: i32 = lanes 8 i32(3) { (%lane: i32)
            %met: i32 = for i32(0), i32(3), i32(1), i32(0) { (%turn: i32, %so_far: i32)
                %joins: bool = le %turn, %lane
                %here: i32 = if %joins {
                    %count: i32 = subgroup_sum i32(1)
                    yield %count
                } {
                    yield i32(0)
                }
                %next: i32 = add %so_far, %here
                yield %next
            }
            %at: index = cast %lane
            %after: index = add %at, index(1)
            store @out %at, true, %met
            %neighbour: i32 = load @out %after, true
            %sum: i32 = subgroup_sum %neighbour
            yield %sum
        }
        store @out index(3), true, %total)"),
                  4),
              (Numbers{3, 5, 6, 11}));
}

TEST(Kernel, SubgroupsHaveTheChosenSize) {
    EXPECT_EQ(run(kernel_of("group(6, 1, 1)", R"(
        %x: i32 = local_id x
        %before: i32 = subgroup_prefix_sum %x
        %at: index = cast %x
        store @out %at, true, %before)"),
                  6, {.subgroup_size = 4}),
              (Numbers{0, 0, 1, 3, 0, 4}));
}

TEST(Kernel, OnlyTheDebuggerStopsAtARace) {
    const ir::Kernel kernel = kernel_of("group(2, 1, 1)", "store @out index(0), true, i32(7)");
    Numbers out(1);
    EXPECT_EQ(complaint(run_kernel(kernel, {.arrays = {Array::of(out)}})),
              "data race on element 0 of 'out': thread 0 of group 0 writes it, and thread 1 of group 0 writes it");
    EXPECT_EQ(run(kernel, 1, {.debug = false}), Numbers{7});
}

TEST(Kernel, NeverLeavesABuffer) {
    Numbers out(2);
    for (const std::string offset : {"1", "-1", "9223372036854775807"}) {
        const ir::Kernel kernel = kernel_of("", "store @out index(" + offset + "), true, i32(1), i32(2)");
        EXPECT_FALSE(run_kernel(kernel, {.arrays = {Array::of(out)}}, {.debug = false}));
    }
    EXPECT_EQ(out, Numbers(2));
}

TEST(Graph, AReadOutsideAnInputStopsTheRunAndChangesNothing) {
    graph::Entry entry;
    const graph::Expr size = entry.exprs.integer(Type::I32, 2);
    const graph::Expr i = entry.exprs.variable("i");
    const graph::Expr next = entry.exprs.op(Op::Add, {i, entry.exprs.integer(Type::I32, 1)});
    entry.parameters = {{.role = graph::Role::InOut, .shape = {{size}}, .result = 1}};
    entry.stages = {
        {.kind = graph::StageKind::Input, .name = "a", .type = Type::I32, .rank = 1, .shape = {{size}}},
        {.type = Type::I32, .rank = 1, .variables = {i}, .value = entry.exprs.make({Op::Read, Type::I32, 0, {next}})}};
    Numbers array = {1, 2};
    EXPECT_EQ(complaint(run_entry(entry, {.arrays = {array.data()}})),
              "index 2 is out of bounds on axis 0 of 'a', whose extent is 2");
    EXPECT_EQ(array, (Numbers{1, 2}));
}

TEST(Variant, HoldsTheSourcesAndRefusesThemCutShort) {
    const graph::Program program{.sources = {{{"a.weft", "first\n"}, {"b/c.weft", ""}}}};
    const std::vector<uint8_t> bytes = make_variant(program, {}).code.modules.at(0).bytes;
    const Result<Sources> sources = unpack_sources(bytes);
    ASSERT_TRUE(sources);
    EXPECT_EQ(sources->files.at(0).text, "first\n");
    EXPECT_EQ(sources->files.at(1).path, "b/c.weft");
    EXPECT_FALSE(unpack_sources({bytes.data(), bytes.size() - 1}));
    EXPECT_FALSE(unpack_sources({}));
}

}  // namespace
}  // namespace weft::interpreter
