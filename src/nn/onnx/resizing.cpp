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

}  // namespace

void add_resizing(Operators& operators) {
    operators["Resize"] = resized;
    operators["Upsample"] = resized;
}

}  // namespace weft::nn::onnx
