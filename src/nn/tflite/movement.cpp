// The operators that move elements, and those that resize images.
#include <fmt/core.h>

#include <algorithm>

#include "nn/tflite/node.h"

namespace weft::nn::tflite {
namespace {

Values reshaped(const Node& node) {
    const std::vector<int32_t> option = node.options.scalars<int32_t>(0);
    const Dims shape = node.has(1) && node[1].rank() == 1 ? node.shape_in(1) : Dims(option.begin(), option.end());
    return {reshape(node.network, node[0], with_inferred_extent(node[0], shape))};
}

Values squeezed(const Node& node) {
    std::set<size_t> axes;
    for (const int32_t axis : node.options.scalars<int32_t>(0)) axes.insert(axis_among(axis, node[0].rank()));
    Dims shape;
    for (size_t axis = 0; axis < node[0].rank(); ++axis) {
        if (axes.empty() ? node[0].shape[axis] != 1 : !axes.contains(axis)) shape.push_back(node[0].shape[axis]);
    }
    return {reshape(node.network, node[0], shape)};
}

Value with_axis(Network& network, const Value& value, int64_t axis) {
    Dims shape = value.shape;
    shape.insert(shape.begin() + axis_among(axis, value.rank() + 1), 1);
    return reshape(network, value, shape);
}

Values concatenated(const Node& node) {
    Values parts;
    const Operand& output = node.output();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Operand& part = node[i];
        if (!output.is_quantised() || (part.scales == output.scales && part.zero_point == output.zero_point)) {
            parts.push_back(part);
            continue;
        }
        // The product has a stage of its own, so that it is rounded before the sum.
        const float scale = part.scale() * (1 / output.scale());
        const Value scaled = map(node.network, Type::F32, "f32({0}) * {1}", {part, Value::of_number(scale, Type::F32)});
        const Value bias = Value::of_number(static_cast<float>(-part.zero_point) * scale, Type::F32);
        parts.push_back(finished(node, 0, "i32(rounded_away({0} + {1}))", {scaled, bias}));
    }
    return {concatenate(node.network, parts, axis_among(node.integer(0), node[0].rank()))};
}

Values packed(const Node& node) {
    Values parts;
    while (parts.size() < node.inputs.size())
        parts.push_back(with_axis(node.network, node[parts.size()], node.integer(1)));
    return {concatenate(node.network, parts, axis_among(node.integer(1), node[0].rank() + 1))};
}

Values split_evenly(const Node& node, const Value& value, size_t axis) {
    return split(node.network, value, axis, Dims(node.outputs.size(), value.shape[axis] / std::ssize(node.outputs)));
}

Values unpacked(const Node& node) {
    const size_t axis = axis_among(node.integer(1), node[0].rank());
    Dims shape = node[0].shape;
    shape.erase(shape.begin() + axis);
    Values parts = split_evenly(node, node[0], axis);
    for (Value& part : parts) part = reshape(node.network, part, shape);
    return parts;
}

Values split_by_lengths(const Node& node) {
    const size_t axis = axis_among(node[2].integers("its axis").at(0), node[0].rank());
    Dims lengths = node[1].dims("its lengths");
    Dim rest = node[0].shape[axis] - 1;
    for (const Dim& length : lengths) rest = rest - length;
    std::ranges::replace(lengths, Dim(-1), rest);
    return split(node.network, node[0], axis, lengths);
}

Values sliced(const Node& node) {
    const Dims first = node[1].dims("its start");
    Dims shape = node[2].dims("its size");
    demand(shape.size() == node[0].rank(), "its size has another number of axes than its input");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == -1) shape[axis] = node[0].shape[axis] - first.at(axis);
    }
    return {slice(node.network, node[0], first, Dims(shape.size(), 1), shape)};
}

Values strided_slice(const Node& node) {
    demand(node.integer(2) == 0 && node.integer(3) == 0 && node.byte(5) == 0,
           "Weft lacks its ellipses, new axes and offsets");
    const std::vector<int64_t> begins = node[1].integers("its start");
    const std::vector<int64_t> ends = node[2].integers("its end");
    const std::vector<int64_t> strides = node[3].integers("its strides");
    Dims first(node[0].rank(), 0);
    Dims steps(node[0].rank(), 1);
    Dims shape = node[0].shape;
    Dims kept;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        const auto is_masked = [&](int field) { return (node.integer(field) >> axis & 1) != 0; };
        if (axis < begins.size()) {
            const int64_t step = strides.at(axis);
            const int64_t beyond = step > 0 ? INT32_MAX : INT32_MIN;
            const Run run = run_between(is_masked(0) ? ~beyond : begins[axis], is_masked(1) ? beyond : ends.at(axis),
                                        step, shape[axis]);
            first[axis] = run.first;
            steps[axis] = run.step;
            shape[axis] = is_masked(4) ? 1 : run.count;
        }
        if (!is_masked(4)) kept.push_back(shape[axis]);
    }
    return {reshape(node.network, slice(node.network, node[0], first, steps, shape), kept)};
}

Values padded(const Node& node, std::string_view border) {
    const Dims pads = node[1].dims("its padding");
    Dims before;
    Dims after;
    for (size_t i = 0; i < pads.size(); ++i) (i % 2 == 0 ? before : after).push_back(pads[i]);
    return {pad(node.network, node[0], before, after, border,
                node.has(2) ? Value(node[2]) : Value::of_number(node.output().zero_point, node[0].type))};
}

Values gathered(const Node& node) {
    demand(node.integer(1) == 0, "Weft lacks its batch axes");
    return {gather(node.network, node[0], node[1], axis_among(node.integer(0), node[0].rank()))};
}

Values depth_to_space(const Node& node) {
    const Dims& from = node[0].shape;
    const int32_t block = node.integer(0);
    demand(from.size() == 4 && block > 0 && from[3] % (Dim(block) * block) == 0, "its blocks do not fit its input");
    const Dim depth = from[3] / (Dim(block) * block);
    return {remap(node.network, node[0], {from[0], from[1] * block, from[2] * block, depth}, [&](const Dims& at) {
        return Dims{at[0], at[1] / block, at[2] / block, (at[1] % block * block + at[2] % block) * depth + at[3]};
    })};
}

Values space_to_depth(const Node& node) {
    const Dims& from = node[0].shape;
    const int32_t block = node.integer(0);
    demand(from.size() == 4 && block > 0 && from[3] != 0, "its blocks do not fit its input");
    const Dims shape = {from[0], from[1] / block, from[2] / block, from[3] * block * block};
    return {remap(node.network, node[0], shape, [&](const Dims& at) {
        const Dim place = at[3] / from[3];
        return Dims{at[0], at[1] * block + place / block, at[2] * block + place % block, at[3] % from[3]};
    })};
}

/// The sizes of a block, along the axes that follow the batch.
Dims block_of(const Node& node) {
    const Dims block = node[1].dims("its block");
    const auto is_positive = [](const Dim& size) { return size.number() > 0; };
    demand(block.size() < node[0].rank() && std::ranges::all_of(block, is_positive),
           "its block does not fit its input");
    return block;
}

Values space_to_batch(const Node& node) {
    const Dims block = block_of(node);
    const Dims pads = node[2].dims("its padding");
    Dims before(node[0].rank(), 0);
    Dims after = before;
    for (size_t i = 0; i < block.size(); ++i) before[i + 1] = pads.at(2 * i), after[i + 1] = pads.at(2 * i + 1);
    const Value whole =
        pad(node.network, node[0], before, after, "with", Value::of_number(node.output().zero_point, node[0].type));
    Dims shape = whole.shape;
    shape[0] = shape[0] * product_of(block);
    for (size_t i = 0; i < block.size(); ++i) shape[i + 1] = shape[i + 1] / block[i];
    return {remap(node.network, whole, shape, [&](Dims at) {
        const Dims inside = unravel(at[0] / whole.shape[0], block);
        for (size_t i = 0; i < block.size(); ++i) at[i + 1] = at[i + 1] * block[i] + inside[i];
        at[0] = at[0] % whole.shape[0];
        return at;
    })};
}

Values batch_to_space(const Node& node) {
    const Dims block = block_of(node);
    const Dims crops = node[2].dims("its crops");
    Dims shape = node[0].shape;
    shape[0] = shape[0] / product_of(block);
    for (size_t i = 0; i < block.size(); ++i)
        shape[i + 1] = shape[i + 1] * block[i] - crops.at(2 * i) - crops.at(2 * i + 1);
    return {remap(node.network, node[0], shape, [&](Dims at) {
        Dims inside;
        for (size_t i = 0; i < block.size(); ++i) {
            inside.push_back((at[i + 1] + crops[2 * i]) % block[i]);
            at[i + 1] = (at[i + 1] + crops[2 * i]) / block[i];
        }
        at[0] = ravel(inside, block) * shape[0] + at[0];
        return at;
    })};
}

Values reversed(const Node& node) {
    return {remap(node.network, node[0], node[0].shape, [&](Dims at) {
        for (const int64_t given : node[1].integers("its axes")) {
            const size_t axis = axis_among(given, at.size());
            at[axis] = node[0].shape[axis] - 1 - at[axis];
        }
        return at;
    })};
}

/// The step through the input for each of the result's, along an axis of an image.
float step_of(const Node& node, size_t axis, bool aligns_corners) {
    const int64_t from = node[0].shape.at(axis).number().value_or(0);
    const int64_t to = node[1].integers("its size").at(axis - 1);
    demand(node[0].rank() == 4 && from > 0 && to > 0, "it needs an image, and a positive size");
    const int less = aligns_corners && to > 1 ? 1 : 0;
    return static_cast<float>(from - less) / static_cast<float>(to - less);
}

Dims resized_shape(const Node& node) {
    const Dims size = node[1].dims("its size");
    return {node[0].shape.at(0), size.at(0), size.at(1), node[0].shape.at(3)};
}

Values resized_to_nearest(const Node& node) {
    const bool aligns = node.byte(0) != 0;
    return {node.network.stage(node[0].type, resized_shape(node), [&](Dims index) {
        for (const size_t axis : {1, 2}) {
            index[axis] = Dim::symbol(
                fmt::format("clamp(i32({}((f32({}) + {}) * {})), 0, {})", aligns ? "rounded_away" : "floor",
                            index[axis].text(), node.byte(1) != 0 ? "0.5" : "0.0",
                            literal(Type::F32, step_of(node, axis, aligns)), (node[0].shape[axis] - 1).text()));
        }
        return node.network.read(node[0], index);
    })};
}

Values resized_through_floats(const Node& node, bool aligns, bool centres) {
    const Dims shape = resized_shape(node);
    return {node.network.call(
        "resize_bytes",
        {node.network.array(node[0]), shape[1].text(), shape[2].text(), literal(Type::F32, step_of(node, 1, aligns)),
         literal(Type::F32, step_of(node, 2, aligns)), centres ? "0.5" : "0.0"},
        Type::U8, shape)};
}

Values resized_linearly(const Node& node) {
    Network& network = node.network;
    const bool aligns = node.byte(2) != 0;
    const bool centres = node.byte(3) != 0;
    if (node[0].type == Type::U8) return resized_through_floats(node, aligns, centres);
    const Dims whole = resized_shape(node);
    Value value = cast(network, node[0],
                       is_float(node[0].type)     ? node[0].type
                       : node[0].type == Type::I8 ? Type::I32
                                                  : Type::I64);
    for (const size_t axis : {1, 2}) {
        const float step = step_of(node, axis, aligns);
        const int64_t less = aligns && whole[axis] != 1 ? 1 : 0;
        // Integers are blended at positions in 1024ths.
        const Dim fixed_step = ((value.shape[axis] - less) * 1024 + (whole[axis] - less) / 2) / (whole[axis] - less);
        Dims shape = value.shape;
        shape[axis] = whole[axis];
        value = network.stage(value.type, shape, [&](const Dims& index) {
            const std::string line = network.line(value, index, axis);
            if (!is_float(value.type))
                return fmt::format("fixed_linear_sample({}, {})", line,
                                   (index[axis] * fixed_step + (centres ? fixed_step / 2 - 512 : 0)).text());
            return fmt::format("linear_sample({0}, (f32({1}) + {2}) * {3} - {2})", line, index[axis].text(),
                               centres ? "0.5" : "0.0", literal(Type::F32, step));
        });
    }
    return {is_float(value.type) ? value
                                 : map(network, node[0].type,
                                       fmt::format("{}(shifted_down({{0}}, 20))", name_of(node[0].type)), {value})};
}

}  // namespace

void add_movement(Operators& operators) {
    operators["BATCH_TO_SPACE_ND"] = batch_to_space;
    operators["BROADCAST_TO"] = [](const Node& node) {
        return Values{expand(node.network, node[0], node.shape_in(1))};
    };
    operators["CONCATENATION"] = concatenated;
    operators["DEPTH_TO_SPACE"] = depth_to_space;
    operators["EXPAND_DIMS"] = [](const Node& node) {
        return Values{with_axis(node.network, node[0], node[1].integers("its axis").at(0))};
    };
    operators["FILL"] = [](const Node& node) { return Values{expand(node.network, node[1], node.shape_in(0))}; };
    operators["GATHER"] = gathered;
    operators["GATHER_ND"] = [](const Node& node) { return Values{gather_points(node.network, node[0], node[1], 0)}; };
    operators["MIRROR_PAD"] = [](const Node& node) { return padded(node, node.byte(0) == 0 ? "reflect" : "mirror"); };
    operators["PACK"] = packed;
    operators["PAD"] = operators["PADV2"] = [](const Node& node) { return padded(node, "with"); };
    operators["RESHAPE"] = reshaped;
    operators["RESIZE_BILINEAR"] = resized_linearly;
    operators["RESIZE_NEAREST_NEIGHBOR"] = resized_to_nearest;
    operators["REVERSE_V2"] = reversed;
    operators["SHAPE"] = [](const Node& node) { return Values{Value::of_integers(node[0].shape, node.output().type)}; };
    operators["SLICE"] = sliced;
    operators["SPACE_TO_BATCH_ND"] = space_to_batch;
    operators["SPACE_TO_DEPTH"] = space_to_depth;
    operators["SPLIT"] = [](const Node& node) {
        return split_evenly(node, node[1], axis_among(node[0].integers("its axis").at(0), node[1].rank()));
    };
    operators["SPLIT_V"] = split_by_lengths;
    operators["SQUEEZE"] = squeezed;
    operators["STRIDED_SLICE"] = strided_slice;
    operators["TILE"] = [](const Node& node) {
        return Values{tile(node.network, node[0], node[1].dims("its repeats"))};
    };
    operators["TRANSPOSE"] = [](const Node& node) {
        return Values{transpose(node.network, node[0], node[1].integers("its axes"))};
    };
    operators["UNPACK"] = unpacked;
    operators["ZEROS_LIKE"] = [](const Node& node) {
        return Values{expand(node.network, Value::of_number(0, node[0].type), node[0].shape)};
    };
}

}  // namespace weft::nn::tflite
