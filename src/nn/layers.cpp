#include <fmt/format.h>

#include <algorithm>

#include "nn/ops.h"
#include "nn/winograd.h"

namespace weft::nn {
namespace {

using Field = Dim Window::*;

std::vector<std::string> with_fields(std::vector<std::string> arguments, const Windows& windows,
                                     std::initializer_list<Field> fields) {
    for (const Field field : fields) {
        for (const Window& window : windows) arguments.push_back((window.*field).text());
    }
    return arguments;
}

Dims with_counts(Dims leading, const Windows& windows) {
    for (const Window& window : windows) leading.push_back(window.count);
    return leading;
}

/// Adds an axis of one element before the last `from_end`.
Value with_unit_axis(Network& network, const Value& value, size_t from_end) {
    Dims shape = value.shape;
    shape.insert(shape.end() - from_end, 1);
    return reshape(network, value, shape);
}

Value convolution(Network& network, const std::string& kind, const Value& value, const Value& filters,
                  const Windows& windows, const Dim& channels, int64_t groups) {
    demand(!windows.empty() && windows.size() <= 3, "a convolution must have from 1 to 3 spatial axes");
    const Dims shape = with_counts({value.shape[0], channels}, windows);
    if (windows.size() == 1) {
        const Value plane = with_unit_axis(network, value, 1);
        const Value flat = with_unit_axis(network, filters, 1);
        return reshape(network, convolution(network, kind, plane, flat, {{}, windows[0]}, channels, groups), shape);
    }
    const std::vector<std::string> arrays = {network.array(value), network.array(filters), std::to_string(groups)};
    return network.call(
        fmt::format("{}{}d", kind, windows.size()),
        with_fields(arrays, windows, {&Window::stride, &Window::dilation, &Window::before, &Window::count}), value.type,
        shape);
}

void check_filters(const Value& value, const Value& filters, const Windows& windows, int64_t groups) {
    demand(value.rank() == windows.size() + 2 && filters.rank() == value.rank() && value.type == filters.type,
           "the filters do not fit the input");
    demand(groups > 0 && groups <= INT32_MAX && filters.shape[0] % groups == 0, "the groups do not divide the filters");
}

/// `term` has {0} and {1} for the elements.
Value sum_products(Network& network, const Value& left, const Value& right, Type type, const std::string& term) {
    demand(left.rank() > 0 && right.rank() > 0, "the operands are not matrices");
    const bool has_rows = left.rank() > 1;
    const bool has_columns = right.rank() > 1;
    const auto batch_of = [](const Value& value) {
        return Dims(value.shape.begin(), value.shape.end() - std::min<size_t>(value.rank(), 2));
    };
    Dims shape = network.broadcast({batch_of(left), batch_of(right)});
    const size_t batch = shape.size();
    if (has_rows) shape.push_back(left.shape[left.rank() - 2]);
    if (has_columns) shape.push_back(right.shape.back());
    const Ranges depth({network.same(left.shape.back(), right.shape[right.rank() - (has_columns ? 2 : 1)])});
    return network.stage(type, shape, [&](const Dims& index) {
        Dims in_left(index.begin(), index.begin() + batch + (has_rows ? 1 : 0));
        Dims in_right(index.begin(), index.begin() + batch);
        in_left.push_back(depth.variables[0]);
        in_right.push_back(depth.variables[0]);
        if (has_columns) in_right.push_back(index.back());
        const std::string first = network.read_broadcast(left, in_left);
        return depth.reduce("sum", fmt::format(fmt::runtime(term), first, network.read_broadcast(right, in_right)));
    });
}

}  // namespace

Value reduce(Network& network, const Value& value, const std::vector<size_t>& axes, bool keeps_axes, Type type,
             std::string_view reduction, const std::string& term) {
    const auto is_reduced = [&](size_t axis) { return std::ranges::count(axes, axis) > 0; };
    Dims shape;
    Dims extents;
    for (size_t axis = 0; axis < value.rank(); ++axis) {
        if (is_reduced(axis)) extents.push_back(value.shape[axis]);
        if (keeps_axes || !is_reduced(axis)) shape.push_back(is_reduced(axis) ? 1 : value.shape[axis]);
    }
    const Ranges ranges(extents);
    return network.stage(type, shape, [&](const Dims& index) {
        Dims source;
        for (size_t axis = 0, reduced = 0; axis < value.rank(); ++axis)
            source.push_back(is_reduced(axis) ? ranges.variables[reduced++]
                                              : index[keeps_axes ? axis : axis - reduced]);
        const std::string total =
            ranges.reduce(reduction, fmt::format(fmt::runtime(term), network.read(value, source)));
        // Narrow sums are held in 32 bits, and places are i32.
        return is_integer(type) ? fmt::format("{}({})", name_of(type), total) : total;
    });
}

Value multiply_matrices(Network& network, const Value& left, const Value& right) {
    demand(left.type == right.type, "the operands are not matrices of one type");
    return sum_products(network, left, right, left.type, "{0} * {1}");
}

Value multiply_bytes(Network& network, const Value& left, const Value& zero, const Value& right) {
    // In the one statement, so that what is stored is bytes.
    return sum_products(network, left, right, Type::I32, "(i32({0}) - i32(" + network.read(zero, {}) + ")) * i32({1})");
}

Value along_last_axis(Network& network, const std::string& pipeline, const Value& value, size_t axis) {
    const size_t last = value.rank() - 1;
    const Value rows = move_axis(network, widened(network, value), axis, last);
    const Value result = network.call(pipeline, {network.array(rows)}, rows.type, rows.shape);
    return cast(network, move_axis(network, result, last, axis), value.type);
}

void Window::pad_evenly(const Dim& extent, bool odd_after) {
    count = ceil_div(extent, stride);
    const Dim total = max((count - 1) * stride + reach() - extent, 0);
    before = odd_after ? total / 2 : total - total / 2;
    after = total - before;
}

void Window::count_positions(const Dim& extent) { count = (extent + before + after - reach()) / stride + 1; }

Value convolve(Network& network, const Value& value, const Value& filters, const Windows& windows, int64_t groups) {
    check_filters(value, filters, windows, groups);
    network.same(value.shape[1], filters.shape[1] * groups);
    if (auto tiled = groups == 1 ? convolve_in_tiles(network, value, filters, windows) : std::nullopt) return *tiled;
    return convolution(network, "conv", value, filters, windows, filters.shape[0], groups);
}

Value convolve_bytes(Network& network, const Value& value, const Value& zero, const Value& filters,
                     const Windows& windows) {
    demand(windows.size() == 2 && value.rank() == 4 && filters.rank() == 4, "the filters do not fit the input");
    network.same(value.shape[1], filters.shape[1]);
    const std::vector<std::string> arrays = {network.array(value), network.array(filters),
                                             network.array(expand(network, zero, {1}))};
    return network.call(
        "byte_conv2d",
        with_fields(arrays, windows, {&Window::stride, &Window::dilation, &Window::before, &Window::count}), Type::I32,
        with_counts({value.shape[0], filters.shape[0]}, windows));
}

Value convolve_transposed(Network& network, const Value& value, const Value& filters, const Windows& windows,
                          int64_t groups) {
    check_filters(value, filters, windows, groups);
    network.same(value.shape[1], filters.shape[0]);
    return convolution(network, "conv_transposed", value, filters, windows, filters.shape[1] * groups, groups);
}

Value pool(Network& network, const Value& value, const Windows& windows, Pooling pooling) {
    demand(!windows.empty() && windows.size() <= value.rank(), "the window has more axes than its input");
    const Dims shape = with_counts({value.shape.begin(), value.shape.end() - windows.size()}, windows);
    if (windows.size() == 1)
        return reshape(network, pool(network, with_unit_axis(network, value, 1), {{}, windows[0]}, pooling), shape);
    if (windows.size() > 2) {
        // A box is pooled one axis at a time.
        const size_t first = value.rank() - windows.size();
        const size_t last = value.rank() - 1;
        const Value planes = pool(network, value, {windows.begin() + 1, windows.end()}, pooling);
        return move_axis(network, pool(network, move_axis(network, planes, first, last), {windows[0]}, pooling), last,
                         first);
    }
    auto arguments = with_fields({network.array(value)}, windows,
                                 {&Window::size, &Window::stride, &Window::dilation, &Window::before, &Window::count});
    if (pooling == Pooling::MeanWithPadding) arguments = with_fields(arguments, windows, {&Window::after});
    constexpr const char* kPipelines[] = {"max_pool2d", "sum_pool2d", "mean_pool2d", "padded_mean_pool2d"};
    return network.call(kPipelines[static_cast<int>(pooling)], arguments, value.type, shape);
}

}  // namespace weft::nn
