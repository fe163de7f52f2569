#include "compiler/targets/cpu/byte_permutes.h"

#include <algorithm>
#include <array>
#include <set>

#include "compiler/targets/cpu/shuffles.h"

namespace weft::cpu {
namespace {

constexpr int64_t kZeroByte = -128;

/// For each quarter of a register, the words that its four lanes take their bytes from.
using Quarters = std::array<std::set<int64_t>, 4>;

Term shuffle_in_quarters(Function& code, const Term& words, FunctionRef<int64_t(int64_t)> source) {
    const Form form = {Element::I8, 4 * kPermutedLanes};
    return code.bitcast(
        code.intrinsic(form, "x86.avx512.pshuf.b.512", {code.bitcast(words, form), constant_vector(form, source)}),
        words.form);
}

/// For one register of lanes. Neighbouring results share a permute while their words fit.
Terms spread_in_register(Function& code, const Term& words, uint32_t count,
                         FunctionRef<int64_t(int64_t, uint32_t)> place) {
    Terms values;
    while (values.size() < count) {
        Quarters held;
        auto end = static_cast<uint32_t>(values.size());
        for (; end < count; ++end) {
            Quarters more = held;
            for (uint32_t lane = 0; lane < kPermutedLanes; ++lane) more[lane / 4].insert(place(lane, end) / 4);
            if (std::ranges::any_of(more, [](const auto& quarter) { return quarter.size() > 4; })) break;
            held = more;
        }
        const Term near = code.shuffle(words, kPermutedLanes, [&](int64_t word) {
            const std::set<int64_t>& quarter = held[word / 4];
            return word % 4 < std::ssize(quarter) ? *std::next(quarter.begin(), word % 4) : -1;
        });
        for (auto i = static_cast<uint32_t>(values.size()); i < end; ++i) {
            values.push_back(shuffle_in_quarters(code, near, [&](int64_t byte) {
                const std::set<int64_t>& quarter = held[byte / 16];
                const int64_t from = place(byte / 4, i);
                return byte % 4 != 0 ? kZeroByte
                                     : 4 * std::distance(quarter.begin(), quarter.find(from / 4)) + from % 4;
            }));
        }
    }
    return values;
}

}  // namespace

Terms spread_bytes(Function& code, const Term& bytes, uint32_t lanes, uint32_t count,
                   FunctionRef<int64_t(int64_t, uint32_t)> place) {
    const Term words = code.bitcast(bytes, {Element::I32, bytes.lanes() / 4});
    std::vector<Terms> registers(count);
    for (uint32_t first = 0; first < lanes; first += kPermutedLanes) {
        const Terms parts =
            spread_in_register(code, words, count, [&](int64_t lane, uint32_t i) { return place(first + lane, i); });
        for (uint32_t i = 0; i < count; ++i) registers[i].push_back(parts[i]);
    }
    Terms values;
    for (const Terms& parts : registers) values.push_back(code.field(code.concatenate(parts), 0, Element::I8));
    return values;
}

Term join_three_bytes(Function& code, const Terms& values) {
    const uint32_t lanes = values[0].lanes();
    const Term closed_up = code.in_pieces(pack(code, values), kPermutedLanes, [&](const Term& pixels) {
        return shuffle_in_quarters(code, pixels, [](int64_t byte) { return byte % 16 / 3 * 4 % 16 + byte % 16 % 3; });
    });
    const Term words = code.shuffle(closed_up, lanes / 4 * 3, [](int64_t word) { return word / 3 * 4 + word % 3; });
    return code.bitcast(words, {Element::I8, 3 * lanes});
}

}  // namespace weft::cpu
