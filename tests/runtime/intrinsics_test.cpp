// What MSVC compiles in the place of GCC's built-in functions, held against those.
#include "runtime/core/intrinsics.h"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

namespace weft::runtime {
namespace {

TEST(StandardIntrinsics, FindEachOverflow) {
    constexpr int64_t kRoot = 3'037'000'500;  // The least whose square overflows.
    constexpr int64_t kEdges[] = {INT64_MIN, INT64_MIN + 1, -(1LL << 32), -kRoot,    -2,    -1,        0,        1,
                                  2,         1LL << 31,     kRoot - 1,    1LL << 32, kRoot, 1LL << 62, INT64_MAX};
    const auto agree = [](auto ours, auto theirs, auto a, auto b) {
        decltype(a) result = 0;
        decltype(a) expected = 0;
        EXPECT_EQ(ours(a, b, result), theirs(a, b, expected)) << a << " " << b;
        EXPECT_EQ(result, expected);
    };
    for (const int64_t a : kEdges) {
        for (const int64_t b : kEdges) {
            agree(standard::add_overflows, add_overflows, a, b);
            agree(standard::subtract_overflows, subtract_overflows, a, b);
            agree(standard::multiply_overflows<int64_t>, multiply_overflows<int64_t>, a, b);
            agree(standard::multiply_overflows<uint64_t>, multiply_overflows<uint64_t>, uint64_t(a), uint64_t(b));
        }
    }
}

TEST(StandardIntrinsics, TransposeWords) {
    std::array<char, 100> source = {};
    std::iota(source.begin(), source.end(), 1);
    std::array<char, 100> result = {};
    std::array<char, 100> expected = {};
    standard::transpose_words(result.data(), 20, source.data(), 25);
    transpose_words(expected.data(), 20, source.data(), 25);
    EXPECT_EQ(result, expected);
}

}  // namespace
}  // namespace weft::runtime
