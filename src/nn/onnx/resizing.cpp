#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

struct Stretch {
    size_t axis = 0;
    Dim extent;                   ///< Of the result.
    std::optional<double> scale;  ///< Unless it is just the ratio of the extents.
};

Dim scaled_extent(const Dim& extent, double scale) {
    demand(scale > 0 && scale < INT32_MAX, "a scale is not positive, or is too large");
    if (const auto number = extent.number())
        return static_cast<int64_t>(static_cast<float>(*number) * static_cast<float>(scale));
    if (scale == std::floor(scale)) return extent * static_cast<int64_t>(scale);
    return Dim::symbol(fmt::format("i32(f32({}) * {})", extent.text(), literal(Type::F32, scale)));
}

std::vector<Stretch> stretches_of(const Node& node) {
    const Dims& shape = node[0].shape;
    std::vector<size_t> axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    axes = node.axes(node.inputs.size(), shape.size()).value_or(axes);
    std::vector<Stretch> stretches;
    if (!node.has(3)) {
        const Attribute* old = node.find("scales");
        const auto scales = old != nullptr ? old->reals : node[node.version < 11 ? 1 : 2].reals("its scales");
        for (size_t i = 0; i < axes.size(); ++i)
            stretches.push_back({axes[i], scaled_extent(shape[axes[i]], scales.at(i)), scales[i]});
        return stretches;
    }
    const Dims sizes = node[3].dims("its sizes");
    for (size_t i = 0; i < axes.size(); ++i) stretches.push_back({axes[i], sizes.at(i)});
    const std::string policy = node.text("keep_aspect_ratio_policy", "stretch");
    if (policy == "stretch" || stretches.empty()) return stretches;
    const auto real = [](const Dim& extent) { return Value::of_integer(extent).reals("an extent")[0]; };
    std::vector<double> ratios;
    for (const Stretch& stretch : stretches) ratios.push_back(real(stretch.extent) / real(shape[stretch.axis]));
    const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
    for (Stretch& stretch : stretches) stretch = {stretch.axis, std::llround(scale * real(shape[stretch.axis])), scale};
    return stretches;
}

/// Where an element of the result lies in the input, as an `f32`.
std::string position_of(const Node& node, const Stretch& stretch, const Dim& place) {
    const auto real = [](const Dim& value) { return fmt::format("f32({})", value.text()); };
    const Dim& old = node[0].shape[stretch.axis];
    const std::string scale =
        stretch.scale ? literal(Type::F32, *stretch.scale) : fmt::format("({} / {})", real(stretch.extent), real(old));
    const std::string mode =
        node.text("coordinate_transformation_mode", node.version < 11 ? "asymmetric" : "half_pixel");
    std::string centred = fmt::format("({} + 0.5) / {} - 0.5", real(place), scale);
    if (mode == "half_pixel") return centred;
    if (mode == "pytorch_half_pixel") return fmt::format("select({} > 1, {}, 0.0)", stretch.extent.text(), centred);
    if (mode == "half_pixel_symmetric")
        return fmt::format("0.5 * ({} - {} / {}) + {}", real(old), real(stretch.extent), scale, centred);
    if (mode == "asymmetric") return fmt::format("{} / {}", real(place), scale);
    if (mode == "align_corners")
        return fmt::format("{} * {} / {}", real(place), real(old - 1), real(max(stretch.extent - 1, 1)));
    throw Error{fmt::format("Weft lacks its way of placing samples, '{}'", mode)};
}

std::string sample(const Node& node, const Value& value, const Stretch& stretch, Dims index) {
    Network& network = node.network;
    const std::string position = position_of(node, stretch, index[stretch.axis]);
    const std::string mode = node.text("mode", "nearest");
    if (mode == "linear")
        return fmt::format("linear_sample({}, {})", network.line(value, index, stretch.axis), position);
    if (mode == "cubic") {
        return fmt::format("cubic_sample({}, {}, {}, {})", network.line(value, index, stretch.axis), position,
                           literal(Type::F32, node.real("cubic_coeff_a", -0.75)),
                           node.integer("exclude_outside", 0) != 0);
    }
    const std::map<std::string, std::string> roundings = {{"round_prefer_floor", "ceil({} - 0.5)"},
                                                          {"round_prefer_ceil", "floor({} + 0.5)"},
                                                          {"floor", "floor({})"},
                                                          {"ceil", "ceil({})"}};
    const std::string& rounding =
        roundings.at(node.text("nearest_mode", node.version < 11 ? "floor" : "round_prefer_floor"));
    index[stretch.axis] =
        Dim::symbol(fmt::format("clamp(i32({}), 0, {})", fmt::format(fmt::runtime(rounding), position),
                                (value.shape[stretch.axis] - 1).text()));
    return network.read(value, index);
}

Value resized(const Node& node) {
    demand(node.integer("antialias", 0) == 0, "Weft lacks its antialiasing");
    const bool blends = node.text("mode", "nearest") != "nearest";
    demand(!blends || is_float(node[0].type), "Weft blends only floats");
    Value value = blends ? widened(node.network, node[0]) : node[0];
    for (const Stretch& stretch : stretches_of(node)) {
        Dims shape = value.shape;
        if (std::exchange(shape[stretch.axis], stretch.extent) == stretch.extent && stretch.scale.value_or(1) == 1)
            continue;
        value = node.network.stage(value.type, shape,
                                   [&](const Dims& index) { return sample(node, value, stretch, index); });
    }
    return cast(node.network, value, node[0].type);
}

/// One axis of a weighted sum of neighbours.
struct Tap {
    Dim place;
    std::string weight;
    std::string is_inside;
};

/// The `k`-th neighbour of `position`, along an axis of that extent.
Tap tap_of(const Node& node, int64_t taps, const std::string& position, const Dim& k, const Dim& extent, Type type) {
    const std::string place = taps == 1 ? fmt::format("i32(round({}))", position)
                                        : fmt::format("(i32(floor({})) + {})", position, (k + 1 - taps / 2).text());
    const std::string distance = fmt::format("{} - {}({})", position, name_of(type), place);
    const std::string weight = taps == 1   ? "1.0"
                               : taps == 2 ? fmt::format("(1.0 - abs({}))", distance)
                                           : fmt::format("cubic_weight({}, {})", distance, literal(type, -0.75));
    const std::string padding = node.text("padding_mode", "zeros");
    const std::string inside = padding == "reflection" ? fmt::format("folded({}, {}, {})", place, extent.text(),
                                                                     node.integer("align_corners", 0) != 0)
                                                       : fmt::format("clamp({}, 0, {})", place, (extent - 1).text());
    return {Dim::symbol(inside), weight, padding == "zeros" ? fmt::format("{} == {}", place, inside) : "true"};
}

Value sampled_on_grid(const Node& node) {
    Network& network = node.network;
    demand(is_float(node[0].type), "Weft blends only floats");
    const Value image = widened(network, node[0]);
    const Value grid = cast(network, node[1], image.type);
    demand(image.rank() > 2 && grid.rank() == image.rank(), "its grid does not have its input's axes");
    const size_t axes = image.rank() - 2;
    network.same(grid.shape.back(), static_cast<int64_t>(axes));
    const std::map<std::string, int64_t> taps_of = {
        {"nearest", 1}, {"linear", 2}, {"bilinear", 2}, {"cubic", 4}, {"bicubic", 4}};
    const int64_t taps = taps_of.at(node.text("mode", "linear"));
    Dims shape = {network.same(image.shape[0], grid.shape[0]), image.shape[1]};
    shape.insert(shape.end(), grid.shape.begin() + 1, grid.shape.end() - 1);
    const Value sampled = network.stage(image.type, shape, [&](const Dims& index) {
        const Ranges ranges(Dims(axes, taps));
        Dims source = index;
        Dims point = index;
        point.erase(point.begin() + 1);
        point.emplace_back();
        std::string weights;
        std::string is_inside = "true";
        for (size_t axis = 0; axis < axes; ++axis) {
            // The grid names the last axis first.
            point.back() = static_cast<int64_t>(axes - 1 - axis);
            const Dim& extent = image.shape[axis + 2];
            const std::string position = fmt::format("grid_position({}, {}, {})", network.read(grid, point),
                                                     extent.text(), node.integer("align_corners", 0) != 0);
            const Tap tap = tap_of(node, taps, position, ranges.variables[axis], extent, image.type);
            source[axis + 2] = tap.place;
            weights += tap.weight + " * ";
            is_inside += " && " + tap.is_inside;
        }
        return ranges.reduce("sum",
                             fmt::format("select({}, {}{}, 0.0)", is_inside, weights, network.read(image, source)));
    });
    return cast(network, sampled, node[0].type);
}

}  // namespace

void add_resizing(Operators& operators) {
    operators["GridSample"] = sampled_on_grid;
    operators["Resize"] = resized;
    operators["Upsample"] = resized;
}

}  // namespace weft::nn::onnx
