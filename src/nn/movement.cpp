#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "nn/ops.h"

namespace weft::nn {
namespace {

/// Returns a known value of that shape, if it is small and `element` finds each of its elements.
std::optional<Value> tabulate(Type type, const Dims& shape, FunctionRef<std::optional<Known>(const Dims&)> element) {
    const int64_t count = product_of(shape).number().value_or(INT64_MAX);
    const auto is_extent = [](const Dim& extent) { return extent.number() >= 0; };
    if (count > kMostKnown || shape.size() > kMostAxes || !std::ranges::all_of(shape, is_extent)) return std::nullopt;
    Value made{.type = type, .shape = shape, .known = std::vector<Known>()};
    for (int64_t i = 0; i < count; ++i) {
        const std::optional<Known> item = element(unravel(i, shape));
        if (!item) return std::nullopt;
        made.known->push_back(*item);
    }
    return made;
}

std::optional<Known> known_at(const Value& value, const Dims& index) {
    // Weights are better read from their file than spelt out.
    constexpr size_t kFewWeights = 8;
    if (!value.known || (value.stored && is_float(value.type) && value.known->size() > kFewWeights))
        return std::nullopt;
    const int64_t place = ravel(index, value.shape).number().value_or(-1);
    if (place < 0 || place >= std::ssize(*value.known)) return std::nullopt;
    return (*value.known)[place];
}

Dims part_of(const Dims& dims, size_t begin, size_t end) { return {dims.begin() + begin, dims.begin() + end}; }

/// Returns the ends of the shortest runs of axes, from `from` and `to` on, that hold equally many elements.
std::pair<size_t, size_t> next_equal_runs(const Dims& old_shape, size_t from, const Dims& shape, size_t to) {
    for (size_t length = 1; length <= old_shape.size() - from + shape.size() - to; ++length) {
        for (size_t taken = 0; taken <= length; ++taken) {
            const size_t old_end = from + taken;
            const size_t end = to + length - taken;
            if (old_end <= old_shape.size() && end <= shape.size() &&
                product_of(part_of(old_shape, from, old_end)) == product_of(part_of(shape, to, end)))
                return {old_end, end};
        }
    }
    return {old_shape.size(), shape.size()};
}

}  // namespace

Value remap(Network& network, const Value& value, const Dims& shape, FunctionRef<Dims(const Dims&)> source) {
    if (value.known) {
        if (auto known = tabulate(value.type, shape, [&](const Dims& index) { return known_at(value, source(index)); }))
            return *known;
    }
    return network.stage(value.type, shape, [&](const Dims& index) { return network.read(value, source(index)); });
}

Dims with_inferred_extent(const Value& value, Dims shape) {
    const auto open = std::ranges::find(shape, Dim(-1));
    if (open == shape.end()) return shape;
    demand(std::ranges::count(shape, Dim(-1)) == 1, "a shape has more than one -1");
    Dims old_extents = value.shape;
    Dim divisor = 1;
    for (const Dim& extent : shape) {
        if (const auto same = std::ranges::find(old_extents, extent); same != old_extents.end() && extent != 0) {
            old_extents.erase(same);
        } else if (extent != -1) {
            divisor = divisor * extent;
        }
    }
    *open = product_of(old_extents) / divisor;
    return shape;
}

Value reshape(Network& network, const Value& value, const Dims& shape) {
    if (shape == value.shape) return value;
    network.same(product_of(value.shape), product_of(shape));
    const auto is_fixed = [](const Dim& extent) { return extent.number() >= 0 && extent.number() <= INT32_MAX; };
    if ((value.stored || value.known) && shape.size() <= kMostAxes && std::ranges::all_of(shape, is_fixed)) {
        Value reshaped = value;
        reshaped.shape = shape;
        return reshaped;
    }
    // Axes that the reshape leaves alone keep plain subscripts.
    return remap(network, value, shape, [&](const Dims& index) {
        Dims source;
        for (size_t to = 0; source.size() < value.rank();) {
            const auto [old_end, end] = next_equal_runs(value.shape, source.size(), shape, to);
            const Dims run = unravel(ravel(part_of(index, to, end), part_of(shape, to, end)),
                                     part_of(value.shape, source.size(), old_end));
            source.insert(source.end(), run.begin(), run.end());
            to = end;
        }
        return source;
    });
}

Value transpose(Network& network, const Value& value, const std::vector<int64_t>& axes) {
    std::vector<int64_t> all(value.rank());
    std::iota(all.begin(), all.end(), 0);
    demand(std::ranges::is_permutation(axes, all), "the order of the axes does not name each one once");
    if (axes == all) return value;
    Dims shape;
    for (const int64_t axis : axes) shape.push_back(value.shape[axis]);
    return remap(network, value, shape, [&](const Dims& index) {
        Dims source(index.size());
        for (size_t i = 0; i < index.size(); ++i) source[axes[i]] = index[i];
        return source;
    });
}

Value move_axis(Network& network, const Value& value, size_t from, size_t to) {
    demand(std::max(from, to) < value.rank(), "an operand has too few axes");
    std::vector<int64_t> axes(value.rank());
    std::iota(axes.begin(), axes.end(), 0);
    axes.erase(axes.begin() + from);
    axes.insert(axes.begin() + to, static_cast<int64_t>(from));
    return transpose(network, value, axes);
}

Value expand(Network& network, const Value& value, const Dims& shape) {
    const Dims whole = network.broadcast({value.shape, shape});
    if (whole == value.shape) return value;
    return remap(network, value, whole, [&](const Dims& index) {
        Dims source = part_of(index, index.size() - value.rank(), index.size());
        for (size_t axis = 0; axis < source.size(); ++axis) {
            if (value.shape[axis] == 1) source[axis] = 0;
        }
        return source;
    });
}

Value tile(Network& network, const Value& value, const Dims& repeats) {
    Dims shape = value.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * repeats.at(axis);
    return remap(network, value, shape, [&](Dims index) {
        for (size_t axis = 0; axis < index.size(); ++axis) {
            if (repeats[axis] != 1) index[axis] = index[axis] % value.shape[axis];
        }
        return index;
    });
}

Value along_axis(Network& network, const Value& vector, size_t axis, size_t rank) {
    if (product_of(vector.shape) == 1) return reshape(network, vector, {});
    demand(vector.rank() == 1 && axis < rank, "an operand must be a scalar, or have one axis");
    Dims shape(rank - axis, 1);
    shape[0] = vector.shape[0];
    return reshape(network, vector, shape);
}

Value concatenate(Network& network, const Values& parts, size_t axis) {
    Dims shape = parts.at(0).shape;
    Values present;
    Dims starts = {0};
    for (const Value& part : parts) {
        if (part.shape == Dims{0}) continue;  // Exporters write this for "nothing", at any rank.
        if (shape == Dims{0}) shape = part.shape;
        demand(part.rank() == shape.size() && part.type == parts[0].type, "the parts differ in type, or in their axes");
        for (size_t i = 0; i < shape.size(); ++i) {
            if (i != axis) shape[i] = network.same(shape[i], part.shape[i]);
        }
        if (part.shape.at(axis) == 0) continue;
        present.push_back(part);
        starts.push_back(starts.back() + part.shape[axis]);
    }
    if (present.size() <= 1) return present.empty() ? parts[0] : present[0];
    shape[axis] = starts.back();
    const auto within = [&](Dims index, size_t part) {
        index[axis] = index[axis] - starts[part];
        return index;
    };
    const auto known = tabulate(parts[0].type, shape, [&](const Dims& index) {
        size_t part = 0;
        while (part + 1 < present.size() && is_less(index[axis], starts[part + 1]) == 0) ++part;
        return known_at(present[part], within(index, part));
    });
    if (known) return *known;
    return network.stage(parts[0].type, shape, [&](const Dims& index) {
        // Halving keeps the nesting shallow, however many parts there are.
        const auto among = [&](const auto& self, size_t first, size_t end) -> std::string {
            if (end - first == 1) return network.read(present[first], within(index, first));
            const size_t middle = (first + end) / 2;
            const std::string early = self(self, first, middle);
            return fmt::format("select({} < {}, {}, {})", index[axis].text(), starts[middle].text(), early,
                               self(self, middle, end));
        };
        return among(among, 0, present.size());
    });
}

Dim clamped_place(const Dim& place, const Dim& extent, const Dim& low, const Dim& high) {
    if (place.number() >= INT32_MAX) return high;
    if (place.number().value_or(0) <= -INT32_MAX) return low;
    return select(is_less(place, 0), max(place + extent, low), min(place, high));
}

Run run_between(const Dim& begin, const Dim& end, int64_t step, const Dim& extent) {
    demand(step != 0, "a step is 0");
    step = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
    const Dim high = step > 0 ? extent : extent - 1;
    const Dim first = clamped_place(begin, extent, 0, high);
    const Dim span = clamped_place(end, extent, step > 0 ? 0 : -1, high) - first;
    return {first, step, max(ceil_div(step > 0 ? span : 0 - span, std::abs(step)), 0)};
}

Value slice(Network& network, const Value& value, const Dims& first, const Dims& steps, const Dims& shape) {
    if (shape == value.shape && first == Dims(shape.size(), 0) && steps == Dims(shape.size(), 1)) return value;
    return remap(network, value, shape, [&](Dims index) {
        for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = first.at(axis) + index[axis] * steps.at(axis);
        return index;
    });
}

Values split(Network& network, const Value& value, size_t axis, const Dims& lengths) {
    Values parts;
    Dims first(value.rank(), 0);
    Dims shape = value.shape;
    for (const Dim& length : lengths) {
        shape.at(axis) = length;
        parts.push_back(slice(network, value, first, Dims(value.rank(), 1), shape));
        first[axis] = first[axis] + length;
    }
    network.same(first.at(axis), value.shape[axis]);
    return parts;
}

Value pad(Network& network, const Value& value, const Dims& before, const Dims& after, std::string_view border,
          const Value& outside) {
    demand(before.size() == value.rank() && after.size() == value.rank(), "the padding has another number of axes");
    // Negative padding cuts, and what is left is then extended.
    Dims shape, first, kept;
    for (size_t axis = 0; axis < value.rank(); ++axis) {
        shape.push_back(before[axis] + value.shape[axis] + after[axis]);
        first.push_back(border == "with" ? 0 : max(0 - before[axis], 0));
        kept.push_back(value.shape[axis] - first[axis] + (border == "with" ? 0 : min(after[axis], 0)));
    }
    if (shape == value.shape && before == Dims(shape.size(), 0)) return value;
    const std::string whole = network.array(slice(network, value, first, Dims(shape.size(), 1), kept));
    const std::string fill = border == "with" ? ", " + network.read(reshape(network, outside, {}), {}) : "";
    const Value extended = network.call(fmt::format("extend_{}", border), {whole + fill}, value.type, kept);
    return network.stage(value.type, shape, [&](Dims index) {
        for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] - before[axis] - first[axis];
        return network.read(extended, index);
    });
}

Dim subscript_from(Network& network, const Value& places, const Dims& index, const Dim& extent) {
    demand(is_integer(places.type), "places must be integers");
    const bool is_single = places.known && places.known->size() == 1;
    if (const auto known = is_single ? places.known->front() : known_at(places, index)) {
        const Dim& place = known->integer;
        const Dim from_start = select(is_less(place, 0), place + extent, place);
        demand(is_less(from_start, extent) != 0 && is_less(from_start, 0) != 1, "a place lies outside its axis");
        return from_start;
    }
    return Dim::symbol(fmt::format("place_in({}, {})", network.read(places, index), extent.text()));
}

Value gather(Network& network, const Value& value, const Value& places, size_t axis) {
    Dims shape = value.shape;
    shape.insert(shape.erase(shape.begin() + axis), places.shape.begin(), places.shape.end());
    const auto source = [&](const Dims& index) {
        Dims own = index;
        own.insert(own.erase(own.begin() + axis, own.begin() + axis + places.rank()),
                   subscript_from(network, places, part_of(index, axis, axis + places.rank()), value.shape[axis]));
        return own;
    };
    if (places.known) return remap(network, value, shape, source);
    return network.stage(value.type, shape, [&](const Dims& index) { return network.read(value, source(index)); });
}

Value gather_points(Network& network, const Value& value, const Value& places, size_t batch_axes) {
    const int64_t depth = places.rank() == 0 ? -1 : places.shape.back().number().value_or(-1);
    demand(depth >= 0 && batch_axes < places.rank() && batch_axes + depth <= value.rank(),
           "the places do not fit the data");
    const size_t points = places.rank() - 1;
    Dims shape = part_of(places.shape, 0, points);
    shape.insert(shape.end(), value.shape.begin() + batch_axes + depth, value.shape.end());
    return network.stage(value.type, shape, [&](const Dims& index) {
        Dims source = part_of(index, 0, batch_axes);
        for (int64_t i = 0; i < depth; ++i) {
            Dims place = part_of(index, 0, points);
            place.emplace_back(i);
            source.push_back(subscript_from(network, places, place, value.shape[source.size()]));
        }
        source.insert(source.end(), index.begin() + points, index.end());
        return network.read(value, source);
    });
}

}  // namespace weft::nn
