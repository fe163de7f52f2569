#include <gtest/gtest.h>

#include <limits>
#include <weft/builder.hpp>

namespace {

using namespace weft::builder;
using Ints = std::vector<int32_t>;

static_assert(!std::is_assignable_v<Expr, Expr>, "`a(i) = x` would store nothing");
static_assert(!std::is_assignable_v<Variable&, Expr>, "`variable = x` would store nothing");

/// Runs the entry "main", which maps an i32 array to one of the same length.
Ints run(const Module& module, const Ints& input) {
    const auto instance = weft::Instance::create();
    const weft::Device device(instance, "cpu");
    weft_compile_desc options = {};
    options.flags = WEFT_COMPILE_NO_CACHE;
    const weft::Program program = module.load(instance, device, options);
    const weft::Extents shape = {static_cast<int64_t>(input.size())};
    const weft::View src(device, WEFT_I32, shape);
    const weft::View dst(device, WEFT_I32, shape);
    src.write(input);
    dst.write(Ints(input.size()));
    weft::Invocation(program, "main").bind(src, dst).run();
    return dst.read<int32_t>();
}

TEST(Builder, TextKeepsTheGroupingOfTheCpp) {
    const Expr a = name("a");
    const Expr b = name("b");
    EXPECT_EQ((a - b - (a - b)).text(), "a - b - (a - b)");
    EXPECT_EQ((-(a + b) * -(-a)).text(), "-(a + b) * -(-a)");
    EXPECT_EQ((((a & b) == 0) == (a < -1)).text(), "(a & b == 0) == (a < -1)");
    EXPECT_EQ((a & (b == 0)).text(), "a & (b == 0)");
    EXPECT_EQ((a / 2.0 + 0.1 + 1e300).text(), "a / 2.0 + 0.1 + 1e+300");
    EXPECT_EQ(max(-HUGE_VAL, std::numeric_limits<uint64_t>::max()).text(), "max(-inf, 18446744073709551615)");
}

TEST(Builder, PipelinesHaveTablesReductionsUpdatesAndCalls) {
    Module module;
    const Expr n = name("N");
    const Expr i = name("i");
    const Expr j = name("j");
    Pipeline& suffix_sums = module.pipeline("suffix_sums");
    const Array data = suffix_sums.inout("data", Type::I32, {n});
    const Expr gain = suffix_sums.scalar("gain", Type::I32);
    suffix_sums.where(gain > 0);
    suffix_sums.update(data(i), data(i) + (gain * data(i + 1)), {{i, 0, n - 1, true}});

    Pipeline& p = module.pipeline("main");
    p.set_version(2);
    const Array taps = module.table("TAPS", Type::I32, Ints{1, -10});
    const Array padded = p.let(extend_with(p.input("src", Type::I32, {n}), 7));
    const Array dst = p.output("dst", Type::I32, {n});
    const Expr peak = p.let(reduce(Reduction::ArgMax, padded(j), {{j, 0, n}}));
    p.define(dst(i), sum(taps(j) * padded(i + j), {{j, 0, 2}}) + peak);
    p.call(suffix_sums, {dst, 2});
    EXPECT_EQ(run(module, {1, 3, 2}), (Ints{-28 + (2 * -150), -16 + (2 * -67), -67}));
}

TEST(Builder, KernelsHaveVariablesAndControlFlow) {
    Module module;
    Kernel& k = module.kernel("main");
    const Array src = k.input("src", Type::I32, {name("N")});
    const Array dst = k.output("dst", Type::I32, {name("N")});
    const Expr i = k.bind(Axis::X, name("N"), 4);
    k.when(!k.in_range() || src(i) < 0, [&] { k.exit_thread(); });

    const Variable rest = k.var(Type::I32, src(i));
    const Array parities = k.local(Type::I32, {2});
    k.while_loop(true, [&] {
        const Expr digit = k.let(rest % 10);
        k.store(rest, rest / 10);
        k.store(parities(digit % 2), parities(digit % 2) + digit);
        k.if_else(rest == 0, [&] { k.break_loop(); }, [&] { k.continue_loop(); });
    });
    const Expr old = k.compare_exchange(dst(i), 0, 1000);
    k.for_loop(0, 2, 1, [&](const Expr& j) { k.atomic(Atomic::Add, dst(i), parities(j) * ((9 * j) + 1) + old); });
    EXPECT_EQ(run(module, {0, 12, -5, 135, 246}), (Ints{1000, 1012, 0, 1090, 1012}));
}

TEST(Builder, SubgroupOperationsRunWhereTheyAreWritten) {
    Module module;
    Kernel& k = module.kernel("main");
    const Array src = k.input("src", Type::I32, {name("N")});
    const Array dst = k.output("dst", Type::I32, {name("N")});
    const Expr i = k.bind(Axis::X, name("N"), 16);
    const Expr total = k.shuffle(k.subgroup(Subgroup::Sum, src(i)), 0);
    k.when(subgroup_lane() == 0, [&] { k.atomic(Atomic::Add, dst(0), total); });
    k.when(false, [&] { k.print("\"{}\"\n\\", {total}); });
    EXPECT_EQ(run(module, Ints(21, 2))[0], 42);
}

TEST(Builder, AMistakeNamesItsCppLine) {
    Module module;
    Pipeline& p = module.pipeline("main");
    const Array src = p.input("src", Type::F32, {name("N")});
    const int line = __LINE__ + 1;
    p.stage("mixed", {name("i")}, src(name("i")) + name("i"));
    try {
        run(module, {});
        FAIL() << module.source();
    } catch (const weft::Exception& error) {
        const std::string message = error.what();
        EXPECT_NE(message.find("f32 and i32"), std::string::npos) << message;
        EXPECT_NE(message.find("builder_test.cpp:" + std::to_string(line)), std::string::npos) << message;
    }
    EXPECT_THROW(name("a + b"), std::invalid_argument);
}

}  // namespace
