#include "compiler/syntax/spelling.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft::syntax {
namespace {

constexpr size_t kLongestCompared = 64;

/// Counts insertions, removals, changes and swaps of neighbours. Case is free.
size_t edit_distance(std::string_view a, std::string_view b) {
    const auto same = [](char x, char y) { return (x | ' ') == (y | ' '); };
    std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
    for (size_t i = 0; i <= a.size(); ++i) {
        for (size_t j = 0; j <= b.size(); ++j) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0) continue;
            const size_t change = cost[i - 1][j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1);
            cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, change});
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
                cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[a.size()][b.size()];
}

}  // namespace

std::string_view closest_name(std::string_view name, const std::vector<std::string_view>& candidates) {
    std::string_view best;
    size_t to_beat = ((name.size() + 1) / 3) + 1;
    for (const std::string_view candidate : candidates) {
        if (std::max(name.size(), candidate.size()) > kLongestCompared) continue;
        if (const size_t distance = edit_distance(name, candidate); distance < to_beat) {
            best = candidate;
            to_beat = distance;
        }
    }
    return best;
}

std::string did_you_mean(std::string_view name, const std::vector<std::string_view>& candidates,
                         std::string otherwise) {
    const std::string_view closest = closest_name(name, candidates);
    return closest.empty() || closest == name ? std::move(otherwise) : fmt::format("did you mean '{}'?", closest);
}

}  // namespace weft::syntax
