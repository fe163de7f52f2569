#include "nn/winograd.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace weft::nn {
namespace {

constexpr size_t kTaps = 3;
using Taps = std::array<double, kTaps>;

/// Returns the side of the tiles of results. Larger ones spare more multiplications, but the filters grow to 4 times
/// their size and not 1.8, and so need more tiles to share them.
std::optional<int64_t> tile_for(int64_t features, int64_t channels, const Windows& windows) {
    constexpr int64_t kLeastChannels = 32;  // With fewer, the transforms cost more than the products save.
    constexpr int64_t kLeastTiles = 32;
    constexpr int64_t kLikelyElements = 1 << 17;  // Of a result whose sides are open.
    if (std::min(features, channels) < kLeastChannels) return std::nullopt;
    for (const auto& [tile, most_filters] : {std::pair(4, 256 * 256), std::pair(2, 512 * 1024)}) {
        const auto tiles = (ceil_div(windows[0].count, tile) * ceil_div(windows[1].count, tile)).number();
        const auto places = (windows[0].count * windows[1].count).number().value_or(kLikelyElements / features);
        const bool is_filled = 2 * places >= tiles.value_or(0) * tile * tile;
        if (features * channels <= most_filters && places >= kLeastTiles * tile * tile && is_filled) return tile;
    }
    return std::nullopt;
}

/// Returns each tap's weight at each of the points that `winograd_conv2d` names.
std::vector<Taps> weights_at_points(int64_t tile) {
    const auto points = tile == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 0.75, -0.75, 1.5, -1.5};
    std::vector<Taps> weights;
    for (const double point : points) {
        double scale = 1;
        for (const double other : points) scale /= other == point ? 1 : point - other;
        weights.push_back({scale, scale * point, scale * point * point});
    }
    weights.push_back({0, 0, 1});
    return weights;
}

double dot(const Taps& a, const Taps& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

/// From [O, C, 3, 3] to [O, C, tile + 2, tile + 2].
SharedBytes transformed(const SharedBytes& filters, int64_t tile) {
    const std::vector<Taps> weights = weights_at_points(tile);
    std::array<std::array<float, kTaps>, kTaps> filter{};
    const size_t count = filters.data.size() / sizeof(filter);
    std::string bytes(count * weights.size() * weights.size() * sizeof(float), 0);
    char* to = bytes.data();
    for (size_t i = 0; i < count; ++i) {
        std::memcpy(filter.data(), filters.data.data() + i * sizeof(filter), sizeof(filter));
        for (const Taps& down : weights) {
            Taps row{};
            for (size_t x = 0; x < kTaps; ++x) row[x] = dot(down, {filter[0][x], filter[1][x], filter[2][x]});
            for (const Taps& across : weights) {
                const auto element = static_cast<float>(dot(across, row));
                std::memcpy(to, &element, sizeof(element));
                to += sizeof(element);
            }
        }
    }
    return SharedBytes::of(std::move(bytes));
}

}  // namespace

std::optional<Value> convolve_in_tiles(Network& network, const Value& value, const Value& filters,
                                       const Windows& windows) {
    const auto is_plain = [](const Window& window) {
        return window.size == kTaps && window.stride == 1 && window.dilation == 1;
    };
    if (network.is_strict() || !filters.stored || filters.type != Type::F32 || windows.size() != 2 ||
        !std::ranges::all_of(windows, is_plain))
        return std::nullopt;
    const Dim& features = filters.shape[0];
    const Dim& channels = filters.shape[1];
    const auto tile = tile_for(features.number().value_or(0), channels.number().value_or(0), windows);
    if (!tile) return std::nullopt;
    const Value at_points{
        .shape = {features, channels, *tile + 2, *tile + 2},
        .name = filters.name,
        .stored = network.derived(*filters.stored, *tile, [&] { return transformed(*filters.stored, *tile); })};
    return network.call("winograd_conv2d",
                        {network.array(value), network.array(at_points), windows[0].before.text(),
                         windows[1].before.text(), windows[0].count.text(), windows[1].count.text()},
                        Type::F32, {value.shape[0], features, windows[0].count, windows[1].count});
}

}  // namespace weft::nn
