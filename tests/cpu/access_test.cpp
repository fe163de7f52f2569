// Each shape of address under each kind of mask, against the interpreter. Every array is exactly as long as the lanes
// that are active need, so the harness's unmapped pages catch any access by another.
#include <fmt/core.h>

#include <algorithm>

#include "harness.h"

namespace weft::cpu {
namespace {

struct Pattern {
    const char* index;  ///< Computes %i from %x, which is the lane plus $shift.
    int64_t (*at)(int64_t x);
    int values = 1;
    bool is_injective = true;
};

constexpr Pattern kPatterns[] = {
    {"%i: i32 = add.plain %x, i32(0)", [](int64_t x) { return x; }},
    {"%i: i32 = sub.plain i32(0), %x", [](int64_t x) { return -x; }},
    {"%i: i32 = mul.plain %x, i32(2)", [](int64_t x) { return 2 * x; }},
    {"%i: i32 = mul.plain %x, i32(2)", [](int64_t x) { return 2 * x; }, 2},
    {"%i: i32 = mul.plain %x, i32(3)", [](int64_t x) { return 3 * x; }, 3},
    {"%i: i32 = mul.plain %x, i32(-3)", [](int64_t x) { return -3 * x; }, 2},
    {"%i: i32 = mul.plain %x, i32(4)", [](int64_t x) { return 4 * x; }, 4},
    {"%i: i32 = mul.plain %x, i32(6)", [](int64_t x) { return 6 * x; }, 6},
    {"%i: i32 = mul.plain %x, i32(8)", [](int64_t x) { return 8 * x; }},
    {"%i: i32 = mul.plain %x, i32(11)", [](int64_t x) { return 11 * x; }, 4},
    {"%i: i32 = mul.plain %x, i32(8)", [](int64_t x) { return 8 * x; }, 8},
    {"%j: i32 = xor %x, i32(5)\n%i: i32 = mul.plain %j, i32(3)", [](int64_t x) { return 3 * (x ^ 5); }, 3},
    {"%i: i32 = and %x, i32(3)", [](int64_t x) { return x & 3; }, 7, false},
    {"%i: i32 = and %x, i32(256)", [](int64_t x) { return x & 256; }, 3, false},
    {"%j: i32 = mul.plain %x, i32(7)\n%i: i32 = shr %j, i32(2)", [](int64_t x) { return 7 * x >> 2; }, 2, false},
    {"%i: i32 = xor %x, i32(5)", [](int64_t x) { return x ^ 5; }},
    {"%i: i32 = add.plain %shift, i32(0)", nullptr, 1, false},
    {"%i: i32 = div %x, i32(2)", [](int64_t x) { return x >> 1; }, 1, false},
    {"%i: i32 = shr %x, i32(2)", [](int64_t x) { return x >> 2; }, 1, false},
    {"%j: i32 = max %x, i32(0)\n%i: i32 = min %j, i32(9)", [](int64_t x) { return std::clamp<int64_t>(x, 0, 9); }, 1,
     false},
    {"%j: i32 = min %x, i32(4)\n%i: i32 = mul.plain %j, i32(3)", [](int64_t x) { return 3 * std::min<int64_t>(x, 4); },
     3, false},
};

enum class Masking : uint8_t { None, Count, Guard, Branch };

/// Each pattern reads an array of its own, and writes another in reverse order of values, or else densely.
struct Trial {
    Type type;
    uint32_t width;
    Masking masking;
    bool through_shared;
    std::vector<Pattern> patterns;

    static constexpr int kSharedSize = 768;

    std::string access(size_t n, const Pattern& pattern) const {
        std::string loaded;
        std::string stored;
        for (int i = 0; i < pattern.values; ++i) {
            loaded += fmt::format("{}%v{}: {}", i == 0 ? "" : ", ", i, name_of(type));
            stored.insert(0, fmt::format(", %v{}", i));
        }
        const char* guard = masking == Masking::Guard ? "%on" : "true";
        std::string text = fmt::format(
            "{0}\n%origin: index = parameter $origin{1}\n%wide: index = cast.plain %i\n%at: index = add %wide, "
            "%origin\n"
            "%row: i32 = mul.plain %lane, i32({2})\n%dense: index = cast.plain %row\n"
            "{3} = load @{4}{1} %at, {5}\nstore @{6}{1} {7}, {5}{8}\n",
            pattern.index, n, pattern.values, loaded, through_shared ? "near" : "from", guard,
            through_shared ? "far" : "to", pattern.is_injective ? "%at" : "%dense", stored);
        // A guard that fails must give zeros.
        if (masking == Masking::Guard)
            text += fmt::format("%l: index = cast.plain %lane\nstore @seen{} %l, true, %v0\n", n);
        return masking == Masking::Branch ? "if %on {\n" + text + "}\n" : text;
    }

    std::string copy(const std::string& from, const std::string& to, size_t n) const {
        return fmt::format(
            "%size: i32 = parameter ${0}_size{2}\nfor i32(0), %size, i32(1) {{ (%k: i32)\n%ki: index = cast.plain %k\n"
            "%e: {3} = load @{4}{2} %ki, true\nstore @{1}{2} %ki, true, %e\n}}\n",
            from == "far" ? "to" : from, to, n, name_of(type), from);
    }

    /// Values are numbered apart for each part, because names are not scoped.
    static std::string renamed(std::string text, size_t part) {
        for (size_t at = text.find('%'); at != std::string::npos; at = text.find('%', at + 1)) {
            text.insert(at + 1, fmt::format("p{}_", part));
        }
        return text;
    }

    ir::Kernel kernel() const {
        std::string head = "parameter $shift: i32\nparameter $count: i32\nparameter $on: u64\n";
        std::string body;
        size_t part = 0;
        for (size_t n = 0; n < patterns.size(); ++n) {
            head += fmt::format(
                "buffer @from{0}: {1} global\nbuffer @to{0}: {1} global written\nbuffer @seen{0}: {1} global written\n"
                "buffer @near{0}: {1} shared written align 16 size {2}\nbuffer @far{0}: {1} shared written align 16 "
                "size {2}\n"
                "parameter $origin{0}: index\nparameter $from_size{0}: i32\nparameter $to_size{0}: i32\n",
                n, name_of(type), kSharedSize);
            if (through_shared)
                body += renamed(copy("from", "near", n), part++), body += renamed(copy("to", "far", n), part++);
            body += renamed(
                fmt::format(
                    "%shift: i32 = parameter $shift\n%count: i32 = parameter $count\n%bits: u64 = parameter $on\n"
                    "lanes {} {} {{ (%lane: i32)\n%x: i32 = add.plain %lane, %shift\n%place: u64 = cast %lane\n"
                    "%moved: u64 = shr %bits, %place\n%bit: u64 = and %moved, u64(1)\n%on: bool = cast %bit\n{}}}\n",
                    width, masking == Masking::Count ? "%count" : fmt::format("i32({})", width),
                    access(n, patterns[n])),
                part++);
            if (through_shared) body += renamed(copy("far", "to", n), part++);
        }
        return parse_kernel("kernel trial {\n" + head + body + "}\n");
    }

    Call call(int64_t shift, uint64_t on) const {
        const auto count = static_cast<int64_t>(std::countr_one(on & (UINT64_MAX >> (64 - width))));
        Call call{.parameters = {shift, count, static_cast<int64_t>(on)}};
        for (const Pattern& pattern : patterns) {
            std::vector<int64_t> touched;
            for (int64_t lane = 0; lane < width; ++lane) {
                if (((on >> lane) & 1) != 0)
                    touched.push_back(pattern.at != nullptr ? pattern.at(lane + shift) : shift);
            }
            const int64_t low = touched.empty() ? -1000000 : *std::min_element(touched.begin(), touched.end());
            const int64_t size =
                touched.empty() ? 0 : *std::max_element(touched.begin(), touched.end()) - low + pattern.values;
            const int64_t written = pattern.is_injective ? size : int64_t{width} * pattern.values;
            for (const int64_t length : {size, written, int64_t{width}})
                call.arrays.push_back(Array::random(type, length, call.arrays.size()));
            call.parameters.insert(call.parameters.end(), {-low, size, written});
        }
        return call;
    }

    std::vector<Call> calls() const {
        if (masking == Masking::None) return {call(-3, UINT64_MAX), call(2, UINT64_MAX)};
        if (masking == Masking::Count)
            return {call(0, 1), call(-1, UINT64_MAX >> std::min(65 - width, 63U)), call(1, UINT64_MAX)};
        return {call(-5, 0x16B5AD6B5AD6B5A6), call(0, 0), call(-2, UINT64_MAX)};
    }
};

TEST_P(OnEachLevel, AccessesTouchOnlyWhatActiveLanesName) {
    const auto bytes = static_cast<uint32_t>(target_.vector_bytes);
    const std::pair<Type, uint32_t> shapes[] = {{Type::U8, bytes},
                                                {Type::F32, bytes / 4},
                                                {Type::I16, bytes / 4},
                                                {Type::F64, bytes / 4},
                                                {Type::Bool, bytes / 16}};
    for (const auto& [type, width] : shapes) {
        for (const Masking masking : {Masking::None, Masking::Count, Masking::Guard, Masking::Branch}) {
            for (const bool through_shared : {false, true}) {
                if (through_shared && type != Type::U8 && type != Type::F32) continue;
                SCOPED_TRACE(fmt::format("{} x {}, masking {}, shared {}", width, name_of(type),
                                         static_cast<int>(masking), through_shared));
                const Trial trial = {
                    type, width, masking, through_shared, {std::begin(kPatterns), std::end(kPatterns)}};
                expect_as_interpreted(trial.kernel(), trial.calls());
            }
        }
    }
}

}  // namespace
}  // namespace weft::cpu
