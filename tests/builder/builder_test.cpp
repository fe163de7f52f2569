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

TEST(Builder, PipelinesHaveLoopsAndBranches) {
    Module module;
    const Expr n = name("N");
    const Expr i = name("i");
    const Expr t = name("t");
    Pipeline& p = module.pipeline("main");
    const Array src = p.input("src", Type::I32, {n});
    const Array dst = p.output("dst", Type::I32, {n});
    const Array halvings = p.local(Type::I32, {n});
    const Variable turns = p.var(Type::I32);
    p.assign(dst, src);
    p.while_loop(reduce(Reduction::Any, dst(i) > 1, {{i, 0, n}}), [&] {
        p.update(tuple({dst(i), halvings(i)}), tuple({dst(i) / 2, halvings(i) + 1}), {filtered({i, 0, n}, dst(i) > 1)});
        p.store(turns, turns + 1);
    });
    p.for_loop({t, 0, n, true}, [&] {
        p.when(t == 1, [&] { p.continue_loop(); });
        p.if_else(halvings(t) == 0, [&] { p.break_loop(); }, [&] { p.store(dst(t), (10 * turns) + halvings(t)); });
    });
    EXPECT_EQ(run(module, {1, 5, 9, 64}), (Ints{1, 1, 63, 66}));
}

TEST(Builder, ValuesHaveTuplesListsBlocksAndRanks) {
    Module module;
    const Expr n = name("N");
    const Expr i = name("i");
    const Expr j = name("j");
    const Expr k = name("k");
    const Array squares = module.table("SQUARES", Type::I32, {3}, j * j, {stepped({j, 0, 6}, 2)});
    Pipeline& p = module.pipeline("main");
    const Array src = p.input("src", Type::I32, {n});
    const Array wide = p.let(extend_reflect(src));
    const Ranges window = {{j, -1, 2}};
    const std::vector<Array> ranks = p.stages(
        {"middle", "top"}, {i}, tuple({reduce(Reduction::Median, wide(i + j), window), nth(2, wide(i + j), window)}));
    const Expr farthest = p.let(reduce(Reduction::ArgMax, absdiff(src(j), src(k)), {{j, 0, n}, {k, 0, n}}));
    const Expr cube = let_in(k, src(i), k * k * k);
    p.define(p.output("dst", Type::I32, {n})(i),
             pick({ranks[0](i), ranks[1](i), item(farthest, 1), squares(2), cube}, i % 5));
    EXPECT_EQ(run(module, {4, 1, 3, 9, 2}), (Ints{1, 4, 3, 16, 8}));
}

TEST(Builder, FnsAndEntriesTakeSlicesOfAnyType) {
    Module module;
    const Expr n = name("N");
    const Expr i = name("i");
    const Expr b = pack("b");
    const Expr batch = pack("B");
    Function& ends = module.function("ends");
    const AnyType element = ends.type_parameter("T");
    const Array row = ends.input("row", element, {any_extent()});
    ends.set_result(AnyType::tuple({element, element}));
    ends.when(is_float(element) || !is_signed(element),
              [&] { ends.return_value(tuple({lowest(element), highest(element)})); });
    ends.return_value(tuple({row(0), row(1) * cast(element, 10)}));

    Pipeline& flatten = module.pipeline("flatten");
    const AnyType any = flatten.type_parameter("T");
    const Array grid = flatten.input("grid", any, {batch});
    const Expr weighted = sum(grid(b) * cast(any, ravel(b, batch)), {{b, 0, batch}});
    flatten.define(flatten.output("flat", any, {count(batch)})(i), grid(unravel(i, batch)) + weighted);

    Pipeline& p = module.pipeline("main");
    const Array src = p.input("src", Type::I32, {n});
    const Array rows = p.let(p.stage("rows", {i, name("j")}, src((2 * i) + name("j"))).cut({n / 2, 2}));
    const Array flat = p.call(flatten, {rows.slice({span(1, n / 2), span()})})[0];
    const Expr pair = p.let(call("ends", {pass(rows.slice({span(), 1}))}));
    p.define(p.output("dst", Type::I32, {n})(i), select(i < 2, pick({item(pair, 0), item(pair, 1)}, i), flat(i - 2)));
    EXPECT_EQ(run(module, {1, 2, 3, 4, 5, 6}), (Ints{2, 40, 35, 36, 37, 38}));
}

TEST(Builder, EachMathsFunctionHasItsOwnName) {
    Module module;
    Pipeline& p = module.pipeline("main");
    const Expr i = name("i");
    const Expr x = cast(Type::F32, p.input("src", Type::I32, {name("N")})(i)) / 2;
    const Exprs results = {erf(x),  exp2(x), expm1(x), log2(x),     log1p(x), tan(x),    asin(x),
                           acos(x), atan(x), cbrt(x),  hypot(x, 1), sign(x),  fract(-x), pi() * x};
    p.define(p.output("dst", Type::I32, {name("N")})(i), cast(Type::I32, round(100 * pick(results, i))));
    EXPECT_EQ(run(module, Ints(14, 1)), (Ints{52, 141, 65, -100, 41, 55, 52, 105, 46, 79, 112, 100, 50, 157}));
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
