// The operators that make arrays, or move their elements.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

Value constant(const Node& node) {
    for (const auto& [name, given] : node.attributes) {
        if (given.tensor) return *given.tensor;
        if (name == "value_int") return Value::of_integer(given.integer);
        if (name == "value_float") return Value::of_number(given.real, Type::F32);
        if (name == "value_ints") {
            const std::string bytes(reinterpret_cast<const char*>(given.integers.data()), 8 * given.integers.size());
            return Value::of_tensor({Type::I64, {std::ssize(given.integers)}, SharedBytes::of(bytes)}, "integers");
        }
        if (name != "value_floats") continue;
        const std::vector<float> reals(given.reals.begin(), given.reals.end());
        const std::string bytes(reinterpret_cast<const char*>(reals.data()), 4 * reals.size());
        return Value::of_tensor({Type::F32, {std::ssize(reals)}, SharedBytes::of(bytes)}, "reals");
    }
    throw Error{"it is sparse, or holds text"};
}

Value filled(const Node& node) {
    const Attribute* given = node.find("value");
    const Value item = given != nullptr && given->tensor ? *given->tensor : Value::of_number(0, Type::F32);
    return expand(node.network, reshape(node.network, item, {}), node[0].dims("its shape"));
}

Value shape_of(const Node& node) {
    const Dim rank = std::ssize(node[0].shape);
    const auto end_named = [&](const char* name, int64_t otherwise) {
        return clamped_place(node.integer(name, otherwise), rank, 0, rank).number().value_or(0);
    };
    const int64_t start = end_named("start", 0);
    const auto begin = node[0].shape.begin();
    return Value::of_integers({begin + start, begin + std::max(start, end_named("end", INT32_MAX))});
}

Value range(const Node& node) {
    const Type type = node[0].type;
    if (is_float(type)) {
        const auto number = [&](size_t input) { return node[input].reals("the range").at(0); };
        const double count = std::ceil((number(1) - number(0)) / number(2));
        demand(count <= INT32_MAX, "the range is too long");
        return node.network.stage(type, {static_cast<int64_t>(std::max(count, 0.0))}, [&](const Dims& index) {
            const Type wide = computing_type(type);
            return fmt::format("{}({} + {}({}) * {})", name_of(type), literal(wide, number(0)), name_of(wide),
                               index[0].text(), literal(wide, number(2)));
        });
    }
    const Dim first = node[0].dims("its start").at(0);
    const Dim step = node[2].dims("its step").at(0);
    const Dim count = max(0 - (first - node[1].dims("its limit").at(0)) / step, 0);
    // A short one may be a list of axes.
    if (const auto known = count.number(); known && *known <= static_cast<int64_t>(kMostAxes)) {
        Dims items;
        for (int64_t i = 0; i < *known; ++i) items.push_back(first + step * i);
        return Value::of_integers(items, type);
    }
    return node.network.stage(type, {count},
                              [&](const Dims& index) { return literal(type, {first + step * index[0]}); });
}

Value reshaped(const Node& node) {
    Dims shape = node[1].dims("its shape");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 0 && node.integer("allowzero", 0) == 0) shape[axis] = node[0].shape.at(axis);
    }
    return reshape(node.network, node[0], with_inferred_extent(node[0], shape));
}

Value flattened(const Node& node) {
    const Dims& shape = node[0].shape;
    const auto middle = shape.begin() + (node.integer("axis", 1) == std::ssize(shape) ? shape.size() : node.axis(1));
    return reshape(node.network, node[0], {product_of({shape.begin(), middle}), product_of({middle, shape.end()})});
}

Value squeezed(const Node& node) {
    const auto axes = node.axes(1, node[0].rank());
    Dims shape;
    for (size_t axis = 0; axis < node[0].rank(); ++axis) {
        const bool goes = axes && !axes->empty() ? std::ranges::count(*axes, axis) > 0 : node[0].shape[axis] == 1;
        goes ? static_cast<void>(node.network.same(node[0].shape[axis], 1)) : shape.push_back(node[0].shape[axis]);
    }
    return reshape(node.network, node[0], shape);
}

Value unsqueezed(const Node& node) {
    const size_t rank = node[0].rank() + node.list(1, "axes").value_or(Dims()).size();
    std::vector<size_t> axes = node.axes(1, rank).value_or(std::vector<size_t>());
    std::ranges::sort(axes);
    Dims shape = node[0].shape;
    for (const size_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return reshape(node.network, node[0], shape);
}

Value transposed(const Node& node) {
    std::vector<int64_t> reversed(node[0].rank());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return transpose(node.network, node[0], node.integers("perm", reversed));
}

Value concatenated(const Node& node) {
    const Values parts = node.all_inputs();
    return concatenate(node.network, parts,
                       axis_among(node.integer("axis"), std::ranges::max(parts, {}, &Value::rank).rank()));
}

Values parts_of(const Node& node) {
    const size_t axis = node.axis(0);
    Dims lengths = node.list(1, "split").value_or(Dims());
    if (lengths.empty()) {
        const int64_t count = std::ssize(node.wanted);
        const Dim extent = node[0].shape[axis];
        lengths.assign(count, node.version >= 18 ? ceil_div(extent, count) : extent / count);
        lengths.back() = extent - lengths[0] * (count - 1);
    }
    return split(node.network, node[0], axis, lengths);
}

Value sliced(const Node& node) {
    const Value& value = node[0];
    const Dims starts = node.list(1, "starts").value_or(Dims());
    const Dims ends = node.list(2, "ends").value_or(Dims());
    const auto axes = node.axes(3, value.rank());
    const std::vector<int64_t> given =
        node.has(4) ? node[4].integers("its steps") : std::vector<int64_t>(starts.size(), 1);
    Dims first(value.rank(), 0);
    Dims steps(value.rank(), 1);
    Dims shape = value.shape;
    for (size_t i = 0; i < starts.size(); ++i) {
        const size_t axis = axes ? axes->at(i) : i;
        const Run run = run_between(starts[i], ends.at(i), given.at(i), value.shape.at(axis));
        first[axis] = run.first;
        steps[axis] = run.step;
        shape[axis] = run.count;
    }
    return slice(node.network, value, first, steps, shape);
}

Value padded(const Node& node) {
    const Dims pads = node.list(1, "pads").value_or(Dims());
    const auto axes = node.axes(3, node[0].rank());
    Dims before(node[0].rank(), 0);
    Dims after = before;
    for (size_t i = 0; i < pads.size() / 2; ++i) {
        const size_t axis = axes ? axes->at(i) : i;
        before.at(axis) = pads[i];
        after[axis] = pads[pads.size() / 2 + i];
    }
    const std::string mode = node.text("mode", "constant");
    demand(mode == "constant" || mode == "edge" || mode == "reflect" || mode == "wrap", "its mode is unknown");
    return pad(node.network, node[0], before, after, mode == "constant" ? "with" : mode,
               node.input_or(2, node.real("value", 0), node[0].type));
}

Dims with_place(const Node& node, Dims index, size_t axis) {
    index.at(axis) = subscript_from(node.network, node[1], index, node[0].shape.at(axis));
    return index;
}

Value gathered_elements(const Node& node) {
    return node.network.stage(node[0].type, node[1].shape, [&](const Dims& index) {
        return node.network.read(node[0], with_place(node, index, node.axis(0)));
    });
}

/// `site` says where each of the updates, the third input, goes.
Value scattered(const Node& node, FunctionRef<Dims(const Dims&)> site) {
    Network& network = node.network;
    const auto scatter = [&](const Value& start, const Value& updates, const std::string& formula) {
        Value made = network.stage(start.type, node[0].shape,
                                   [&](const Dims& index) { return network.read_broadcast(start, index); });
        network.update(made, node[2].shape, [&](const Dims& index) {
            const Dims place = site(index);
            return fmt::format("[{}] ", text_of(place)) + fmt::format(fmt::runtime(formula), network.read(made, place),
                                                                      network.read_broadcast(updates, index));
        });
        return made;
    };
    const std::map<std::string, std::string> formulas = {{"none", "= {1}"},          {"add", "+= {1}"},
                                                         {"mean", "+= {1}"},         {"mul", "*= {1}"},
                                                         {"max", "= max({0}, {1})"}, {"min", "= min({0}, {1})"}};
    const std::string reduction = node.text("reduction", "none");
    Value result = scatter(node[0], node[2], formulas.at(reduction));
    if (reduction != "mean") return result;
    const Value one = Value::of_integer(1, Type::I32);
    return map(network, result.type, fmt::format("{{0}} / {}({{1}})", name_of(result.type)),
               {result, scatter(one, one, "+= {1}")});
}

Value scattered_points(const Node& node) {
    const size_t points = axis_among(-1, node[1].rank());
    const int64_t depth = node[1].shape[points].number().value_or(-1);
    demand(depth >= 0 && node[2].rank() + depth == points + node[0].rank() && points <= node[2].rank(),
           "the places do not fit the data");
    return scattered(node, [&](const Dims& index) {
        Dims site;
        for (int64_t i = 0; i < depth; ++i) {
            Dims place(index.begin(), index.begin() + points);
            place.emplace_back(i);
            site.push_back(subscript_from(node.network, node[1], place, node[0].shape.at(i)));
        }
        site.insert(site.end(), index.begin() + points, index.end());
        return site;
    });
}

Value triangle(const Node& node) {
    const size_t rows = axis_among(-2, node[0].rank());
    const std::string diagonal = node.network.read(reshape(node.network, node.input_or(1, 0, Type::I64), {}), {});
    return node.network.stage(node[0].type, node[0].shape, [&](const Dims& index) {
        return fmt::format("select({} {} saturate({}, i32), {}, {})", (index[rows + 1] - index[rows]).text(),
                           node.integer("upper", 1) != 0 ? ">=" : "<=", diagonal, node.network.read(node[0], index),
                           literal(node[0].type, 0));
    });
}

Value identity_like(const Node& node) {
    const Type type = node.find("dtype") != nullptr ? type_numbered(node.integer("dtype")) : node[0].type;
    return node.network.stage(type, node[0].shape, [&](const Dims& index) {
        return fmt::format("{}({} == {})", name_of(type), (index.at(1) - index[0]).text(), node.integer("k", 0));
    });
}

Value one_hot(const Node& node) {
    Network& network = node.network;
    const Dim depth = cast(network, node[1], Type::I64).dims("its depth").at(0);
    const size_t axis = axis_among(node.integer("axis", -1), node[0].rank() + 1);
    Dims shape = node[0].shape;
    shape.insert(shape.begin() + axis, depth);
    return network.stage(node[2].type, shape, [&](Dims index) {
        const Dim own = index[axis];
        index.erase(index.begin() + axis);
        const std::string place = fmt::format("saturate({}, i32)", network.read(node[0], index));
        const std::string on = network.read(node[2], {1});
        return fmt::format("select({0} == {1} || {0} == {2}, {3}, {4})", place, own.text(), (own - depth).text(), on,
                           network.read(node[2], {0}));
    });
}

Value between_depth_and_space(const Node& node, bool to_space) {
    const Dims& old = node[0].shape;
    const int64_t block = node.integer("blocksize");
    demand(old.size() == 4 && block > 0, "it needs an image, and a positive block size");
    const bool blocks_first = node.text("mode", "DCR") == "DCR";
    const Dim area = Dim(block) * block;
    if (to_space) {
        const Dim channels = old[1] / area;
        return remap(node.network, node[0], {old[0], channels, old[2] * block, old[3] * block}, [&](const Dims& at) {
            const Dim inside = at[2] % block * block + at[3] % block;
            return Dims{at[0], blocks_first ? inside * channels + at[1] : at[1] * area + inside, at[2] / block,
                        at[3] / block};
        });
    }
    return remap(node.network, node[0], {old[0], old[1] * area, old[2] / block, old[3] / block}, [&](const Dims& at) {
        const Dim inside = blocks_first ? at[1] / old[1] : at[1] % area;
        return Dims{at[0], blocks_first ? at[1] % old[1] : at[1] / area, at[2] * block + inside / block,
                    at[3] * block + inside % block};
    });
}

}  // namespace

void add_movement(Operators& operators) {
    operators["Concat"] = concatenated;
    operators["Constant"] = constant;
    operators["ConstantOfShape"] = filled;
    operators["DepthToSpace"] = [](const Node& node) { return between_depth_and_space(node, true); };
    operators["Expand"] = [](const Node& node) { return expand(node.network, node[0], node[1].dims("its shape")); };
    operators["EyeLike"] = identity_like;
    operators["Flatten"] = flattened;
    operators["Gather"] = [](const Node& node) { return gather(node.network, node[0], node[1], node.axis(0)); };
    operators["GatherElements"] = gathered_elements;
    operators["GatherND"] = [](const Node& node) {
        return gather_points(node.network, node[0], node[1], node.integer("batch_dims", 0));
    };
    operators["OneHot"] = one_hot;
    operators["Pad"] = padded;
    operators["Range"] = range;
    operators["Reshape"] = reshaped;
    operators["ScatterElements"] = [](const Node& node) {
        return scattered(node, [&](const Dims& index) { return with_place(node, index, node.axis(0)); });
    };
    operators["ScatterND"] = scattered_points;
    operators["Shape"] = shape_of;
    operators["Size"] = [](const Node& node) { return Value::of_integer(product_of(node[0].shape)); };
    operators["Slice"] = sliced;
    operators["SpaceToDepth"] = [](const Node& node) { return between_depth_and_space(node, false); };
    operators["Split"] = parts_of;
    operators["Squeeze"] = squeezed;
    operators["Tile"] = [](const Node& node) { return tile(node.network, node[0], node[1].dims("its repeats")); };
    operators["Transpose"] = transposed;
    operators["Trilu"] = triangle;
    operators["Unsqueeze"] = unsqueezed;
}

}  // namespace weft::nn::onnx
