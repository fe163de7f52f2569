// The operations that every model format is translated into. Those on known values give known values.
#pragma once

#include "nn/network.h"

namespace weft::nn {

// ---- Element by element, with broadcasting

/// `formula` has {0}, {1}... for the operands' elements.
Value map(Network& network, Type type, const std::string& formula, const Values& operands);
/// As `map`, but where all the operands are known, `fold` gives each element, unless it returns nothing.
using Fold = FunctionRef<std::optional<Known>(const std::vector<Known>&)>;
Value map(Network& network, Type type, const std::string& formula, const Values& operands, Fold fold);
Value cast(Network& network, const Value& value, Type type);
/// Half floats are stored so, but layers compute in `f32`.
inline Type computing_type(Type type) { return is_half(type) ? Type::F32 : type; }
inline Value widened(Network& network, const Value& value) { return cast(network, value, computing_type(value.type)); }

// ---- Movement

/// Each element is the one of `value` at `source(index)`.
Value remap(Network& network, const Value& value, const Dims& shape, FunctionRef<Dims(const Dims&)> source);
Value reshape(Network& network, const Value& value, const Dims& shape);
/// Replaces a -1 in `shape` by what leaves the number of elements as it is.
Dims with_inferred_extent(const Value& value, Dims shape);
/// Axis i of the result is `axes[i]`.
Value transpose(Network& network, const Value& value, const std::vector<int64_t>& axes);
Value move_axis(Network& network, const Value& value, size_t from, size_t to);
Value expand(Network& network, const Value& value, const Dims& shape);
Value tile(Network& network, const Value& value, const Dims& repeats);
/// A vector as an array of that rank that lies along `axis`. A scalar stays as it is.
Value along_axis(Network& network, const Value& vector, size_t axis, size_t rank);
Value concatenate(Network& network, const Values& parts, size_t axis);
/// Counts a negative place from the end, and holds it between `low` and `high`.
Dim clamped_place(const Dim& place, const Dim& extent, const Dim& low, const Dim& high);
struct Run {
    Dim first;
    Dim step;
    Dim count;
};
/// What Python's `[begin:end:step]` takes of an axis.
Run run_between(const Dim& begin, const Dim& end, int64_t step, const Dim& extent);
/// Takes `shape` elements, from `first` on, `steps` apart.
Value slice(Network& network, const Value& value, const Dims& first, const Dims& steps, const Dims& shape);
Values split(Network& network, const Value& value, size_t axis, const Dims& lengths);
/// `border` is "edge", "reflect", "mirror" or "wrap"; or "with", for `outside`.
Value pad(Network& network, const Value& value, const Dims& before, const Dims& after, std::string_view border,
          const Value& outside);
/// An element of `places` as a subscript: a negative one counts from the end, and one outside is clamped.
Dim subscript_from(Network& network, const Value& places, const Dims& index, const Dim& extent);
Value gather(Network& network, const Value& value, const Value& places, size_t axis);
/// The last axis of `places` holds a subscript for each of some axes, after `batch_axes` shared ones.
Value gather_points(Network& network, const Value& value, const Value& places, size_t batch_axes);

// ---- Reductions and layers

/// `term` has {0} for the element. With `keeps_axes` those that are reduced stay, with one element.
Value reduce(Network& network, const Value& value, const std::vector<size_t>& axes, bool keeps_axes, Type type,
             std::string_view reduction, const std::string& term = "{0}");
/// As NumPy's `matmul`, in the operands' type.
Value multiply_matrices(Network& network, const Value& left, const Value& right);
/// Likewise in `i32`, for unsigned bytes less the scalar `zero`, and signed ones.
Value multiply_bytes(Network& network, const Value& left, const Value& zero, const Value& right);
/// Calls a pipeline of one input and one output, of the same shape, that works along the last axis.
Value along_last_axis(Network& network, const std::string& pipeline, const Value& value, size_t axis);

/// How a filter slides along one axis.
struct Window {
    Dim size = 1;
    Dim stride = 1;
    Dim dilation = 1;
    Dim before = 0;  ///< Padding.
    Dim after = 0;
    Dim count = 1;  ///< Of its positions.

    Dim reach() const { return (size - 1) * dilation + 1; }
    /// Pads so that there is a position for each stride. Any odd element goes after, or else before.
    void pad_evenly(const Dim& extent, bool odd_after = true);
    void count_positions(const Dim& extent);
};
using Windows = std::vector<Window>;

/// For [N, C, ...] and filters [O, C / groups, ...], with 1 to 3 further axes.
Value convolve(Network& network, const Value& value, const Value& filters, const Windows& windows, int64_t groups);
/// Likewise in `i32`, with two further axes, for unsigned bytes less the scalar `zero`, and signed ones.
Value convolve_bytes(Network& network, const Value& value, const Value& zero, const Value& filters,
                     const Windows& windows);
/// Each `count` is the result's extent. The filters are [C, O / groups, ...].
Value convolve_transposed(Network& network, const Value& value, const Value& filters, const Windows& windows,
                          int64_t groups);
enum class Pooling : uint8_t { Max, Sum, Mean, MeanWithPadding };
/// Over the last axes, one for each window.
Value pool(Network& network, const Value& value, const Windows& windows, Pooling pooling);

}  // namespace weft::nn
