#include "tosa/window.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace weft::tosa {
namespace {

constexpr std::string_view kNoWindow = "it is no sum or maximum over a window of one array";

/// One term: a product of constants, and of an element unless it is a bias.
struct Tap {
    std::optional<Access> access;
    Bindings bindings;  ///< Of the reductions around it.
    ExprList factors;
    int64_t scale = 1;
};

/// Looks through casts that change none of an array's values.
std::optional<Access> access_under_casts(const Space& space, Expr expr) {
    const graph::Node& node = space.pipeline[expr];
    if (node.op != Op::Cast) return space.as_access(expr);
    const std::optional<Access> access =
        is_integer(node.type) ? access_under_casts(space, node.operands[0]) : std::nullopt;
    if (!access) return std::nullopt;
    const Interval range = space.array_of(space.pipeline[access->read].stage()).value.range;
    const int64_t outside = access->outside.value_or(range.low);
    return Interval{std::min(range.low, outside), std::max(range.high, outside)}.within(Interval::of(node.type))
               ? access
               : std::nullopt;
}

/// A tap whose guard fails everywhere is a constant.
void add_tap(const Space& space, Tap tap, std::vector<Tap>& taps) {
    constexpr size_t kMostTaps = 1 << 16;
    require(taps.size() < kMostTaps, "it has too many terms");
    const auto fails = [&](Expr condition) {
        return !space.axis_of(condition) && space.constants.number(condition, tap.bindings) == 0;
    };
    if (tap.access && std::ranges::any_of(tap.access->guard, fails)) {
        tap.scale *= tap.access->outside.value_or(0);
        tap.access.reset();
    }
    taps.push_back(std::move(tap));
}

void collect_terms(const Space& space, Expr expr, Tap tap, std::vector<Tap>& taps) {
    const graph::Node& node = space.pipeline[expr];
    const auto is_data = [&](Expr operand) { return space.constants.depends_on_data(operand); };
    if (!is_data(expr)) {
        tap.factors.push_back(expr);
        return add_tap(space, tap, taps);
    }
    if (node.op == Op::Add || node.op == Op::Sub || node.op == Op::Neg) {
        if (node.op != Op::Neg) collect_terms(space, node.operands[0], tap, taps);
        tap.scale *= node.op == Op::Add ? 1 : -1;
        collect_terms(space, node.operands.back(), tap, taps);
    } else if (node.op == Op::Mul && is_data(node.operands[0]) != is_data(node.operands[1])) {
        const size_t data = is_data(node.operands[0]) ? 0 : 1;
        tap.factors.push_back(node.operands[1 - data]);
        collect_terms(space, node.operands[data], tap, taps);
    } else if (node.op == Op::Reduce && node.reduction() == graph::Reduction::Sum) {
        space.constants.for_each_point(node.ranges(), tap.bindings, [&](const Bindings& point) {
            collect_terms(space, node.operands[0], {{}, point, tap.factors, tap.scale}, taps);
        });
    } else {
        tap.access = access_under_casts(space, expr);
        require(tap.access.has_value(), kNoWindow);
        add_tap(space, tap, taps);
    }
}

/// How the taps move along one axis of their array.
struct Slide {
    Line line;  ///< Output `i` of a tap with offset `k` reads `line[stride * i + k]`.
    int32_t stride = 1, size = 1;
    std::vector<int32_t> offsets;  ///< One for each tap.

    bool is_window() const { return size > 1 || stride > 1; }
};

/// Returns what is read at each place from `first` on. No tap reads a gap, so it continues whatever run it is in.
Line with_gaps_filled(const std::map<int64_t, std::optional<int64_t>>& places, int64_t first) {
    Line line;
    for (int64_t at = first; at <= places.rbegin()->first; ++at) {
        const auto& [place, next] = *places.lower_bound(at);
        const std::optional<int64_t> last = line.empty() ? std::nullopt : line.back();
        if (place == at) {
            line.push_back(next);
        } else {
            line.push_back(last && next ? std::min(*last + 1, *next) : last);
        }
    }
    return line;
}

/// Each tap's step and offset are measured in the middle, away from the borders. The line then shows if they all agree.
Slide slide_of(const Space& space, const std::vector<Tap>& taps, size_t place) {
    std::map<int64_t, std::optional<int64_t>> places;
    std::map<std::pair<std::vector<Expr>, std::vector<uint64_t>>, int64_t> seen;
    std::optional<int64_t> stride;
    Numbers offsets;
    for (const Tap& tap : taps) {
        const Access& access = tap.access.value();
        std::vector<Expr> exprs = access.guard;
        exprs.push_back(space.pipeline[access.read].operands[place]);
        std::vector<uint64_t> values;
        for (const auto& [variable, value] : tap.bindings) {
            const auto uses_it = [&, used = variable](Expr expr) {
                return space.pipeline.algebra.depends_on(expr, used);
            };
            if (std::ranges::any_of(exprs, uses_it)) values.push_back(value.bits);
        }
        const auto [known, is_new] = seen.try_emplace({exprs, values});
        if (is_new) {
            const Line raw = space.line_of(access, place, tap.bindings, false);
            const size_t middle = (raw.size() - 1) / 2;
            const int64_t step = raw.size() > 1 ? raw[middle + 1].value() - raw[middle].value() : 1;
            require(step >= 1 && step <= 3 && step == stride.value_or(step),
                    "its window does not move in steps of 1, 2 or 3");
            stride = step;
            known->second = raw[middle].value() - step * static_cast<int64_t>(middle);
            int64_t at = known->second;
            for (const std::optional<int64_t>& read : space.line_of(access, place, tap.bindings)) {
                require(places.try_emplace(at, read).first->second == read, kNoWindow);
                at += step;
            }
        }
        offsets.push_back(known->second);
    }
    const auto [least, most] = std::ranges::minmax(offsets);
    require(most - least < 1 << 16, "its window is too large");
    Slide slide = {.stride = static_cast<int32_t>(stride.value_or(1)), .size = static_cast<int32_t>(most - least + 1)};
    for (const int64_t offset : offsets) slide.offsets.push_back(static_cast<int32_t>(offset - least));
    slide.line = with_gaps_filled(places, least);
    return slide;
}

/// The array that some taps read, laid out as the NPU's operators take it: [N, H, W, C].
class Window {
  public:
    /// `varying` is the stage's axis along which the weights differ.
    Window(const Space& space, const std::vector<Tap>& taps, std::optional<size_t> varying) : space_(space) {
        require(!taps.empty(), kNoWindow);
        const Access& first = taps[0].access.value();
        axes_ = space.axes_of(first);
        for (const Tap& tap : taps) {
            const Access& access = tap.access.value();
            require(space.pipeline[access.read].stage() == space.pipeline[first.read].stage() &&
                        space.axes_of(access) == axes_ && access.outside == first.outside,
                    kNoWindow);
        }
        std::vector<Line> lines;
        for (size_t place = 0; place < axes_.size(); ++place)
            lines.push_back(slides_.emplace_back(slide_of(space, taps, place)).line);
        assign_roles(varying);
        input = space.gather(first, lines);
        lay_out();
    }

    Value input;
    bool is_depthwise = true;
    Shape kernel = {1, 1}, strides = {1, 1};

    const Tensor& tensor() const { return space_.arithmetic.graph[input.tensor.value()]; }
    int32_t depth() const { return tensor().shape[3]; }
    bool does_anything() const { return !is_depthwise || count_of(kernel) * count_of(strides) > 1; }

    /// Of a tap, in a kernel of [H, W, C], or of [H, W] if it is depthwise.
    size_t place_of(size_t tap) const {
        size_t place = 0;
        for (const std::vector<int32_t>* group : {&image_, &channels_}) {
            for (const int32_t axis : *group) place = place * slides_[axis].size + slides_[axis].offsets[tap];
        }
        return place;
    }

    Shape result_shape(int32_t channels) const {
        const Shape& in = tensor().shape;
        return {in[0], (in[1] - kernel[0]) / strides[0] + 1, (in[2] - kernel[1]) / strides[1] + 1, channels};
    }

    /// From the operator's result to the stage's axes.
    TensorId finish(TensorId result, std::optional<size_t> varying) const {
        Axes axes;
        for (const int32_t place : image_) axes.push_back(axes_[place]);
        if (is_depthwise && !channels_.empty()) axes.push_back(axes_[channels_[0]]);
        if (!is_depthwise && varying) axes.push_back(varying);
        Shape shape;
        for (const std::optional<size_t>& axis : axes) shape.push_back(axis ? space_.area.shape[*axis] : 1);
        return space_.align(space_.arithmetic.graph.reshape(result, shape.empty() ? Shape{1} : shape), axes);
    }

  private:
    void assign_roles(std::optional<size_t> varying) {
        const bool varies_with_array = varying && std::ranges::count(axes_, varying) != 0;
        for (int32_t place = 0; place < std::ssize(axes_); ++place) {
            const bool is_summed = !axes_[place] && slides_[place].size > 1;
            if (is_summed) is_depthwise = false;
            (is_summed || (varying && axes_[place] == varying) ? channels_ : image_).push_back(place);
        }
        if (varying && !varies_with_array) is_depthwise = false;
        const auto slides = [&](int32_t place) { return slides_[place].is_window(); };
        require(!varies_with_array || (is_depthwise && !slides(channels_[0])),
                "its weights change as its window moves");
        if (is_depthwise && channels_.empty() && !image_.empty() && !slides(image_.back())) {
            channels_ = {image_.back()};
            image_.pop_back();
        }
        require(std::ranges::count_if(image_, slides) <= 2, "its window has more than two axes");
        if (image_.size() > 2 && std::any_of(image_.begin(), image_.end() - 2, slides))
            std::ranges::stable_sort(image_, {}, slides);
    }

    void lay_out() {
        Graph& graph = space_.arithmetic.graph;
        const Shape extents = tensor().shape;
        Shape shape = {1, 1, 1, 1};
        for (size_t i = 0; i < image_.size(); ++i) {
            const size_t slot = image_.size() - i > 2 ? 0 : 3 - (image_.size() - i);
            shape[slot] *= extents[image_[i]];
            if (slot == 0) continue;
            kernel[slot - 1] = slides_[image_[i]].size;
            strides[slot - 1] = slides_[image_[i]].stride;
        }
        for (const int32_t axis : channels_) shape[3] *= extents[axis];
        require(kernel[0] <= 64 && count_of(kernel) <= 4096, "its window is too large");
        std::vector<int32_t> order = image_;
        order.insert(order.end(), channels_.begin(), channels_.end());
        const TensorId id = input.tensor.value();
        input.tensor = graph.reshape(order.empty() ? id : graph.transpose(id, order), shape);
    }

    const Space& space_;
    Axes axes_;
    std::vector<Slide> slides_;
    std::vector<int32_t> image_, channels_;  ///< The array's axes that become N, H and W; and C.
};

std::optional<size_t> varying_axis(const Space& space, const std::vector<Tap>& taps) {
    std::set<size_t> axes;
    for (const Tap& tap : taps) {
        for (const Expr factor : tap.factors) std::ranges::copy(space.axes_of(factor), std::inserter(axes, axes.end()));
    }
    require(axes.size() <= 1, "its weights depend on several axes");
    return axes.empty() ? std::nullopt : std::optional(*axes.begin());
}

class Filter {
  public:
    Filter(const Space& space, std::vector<Tap> terms) : space_(space), varying_(varying_axis(space, terms)) {
        for (Tap& term : terms) (term.access ? taps_ : biases_).push_back(std::move(term));
    }

    Value lower() {
        const Window window(space_, taps_, varying_);
        require(window.does_anything(), kNoWindow);
        require(window.tensor().type != Element::I32, "it filters values of more than 16 bits");
        const int32_t channels = window.is_depthwise ? window.depth() : varying_ ? space_.area.shape[*varying_] : 1;
        const auto size = static_cast<size_t>(count_of(window.kernel) * (window.is_depthwise ? 1 : window.depth()));
        Numbers weights(size * channels), biases(channels);
        Interval range = {INT64_MAX, INT64_MIN};
        for (int32_t channel = 0; channel < channels; ++channel) {
            const auto weight_at = [&](size_t place) -> int64_t& {
                return weights[window.is_depthwise ? place * channels + channel : channel * size + place];
            };
            for (size_t i = 0; i < taps_.size(); ++i) weight_at(window.place_of(i)) += weight_of(taps_[i], channel);
            for (const Tap& bias : biases_) biases[channel] += weight_of(bias, channel);
            Interval own = {biases[channel], biases[channel]};
            for (size_t place = 0; place < size; ++place) {
                const int64_t weight = weight_at(place);
                require(std::abs(weight) < 1 << 16, kHeavy);
                own.low += std::min(weight * window.input.range.low, weight * window.input.range.high);
                own.high += std::max(weight * window.input.range.low, weight * window.input.range.high);
                biases[channel] += weight * window.input.offset;
            }
            require(own.within(range_of(Element::I32)) && std::abs(biases[channel]) <= INT32_MAX,
                    "its sum may need more than 32 bits");
            range = {std::min(range.low, own.low), std::max(range.high, own.high)};
        }
        return Value::of(window.finish(convolve(window, std::move(weights), std::move(biases)), varying_), range);
    }

  private:
    static constexpr std::string_view kHeavy = "its weights do not fit 8 bits";

    int64_t weight_of(const Tap& tap, int32_t channel) const {
        Bindings bindings = tap.bindings;
        if (varying_) bindings[space_.variables[*varying_]] = index_of(space_.area.first[*varying_] + channel);
        int64_t weight = 1;
        const auto times = [&](int64_t factor) {
            require(!__builtin_mul_overflow(weight, factor, &weight) && weight >= INT32_MIN && weight <= INT32_MAX,
                    kHeavy);
        };
        times(tap.scale);
        for (const Expr factor : tap.factors) times(space_.constants.number(factor, bindings));
        return weight;
    }

    TensorId convolve(const Window& window, Numbers weights, Numbers biases) const {
        Graph& graph = space_.arithmetic.graph;
        const auto [least, most] = std::ranges::minmax(weights);
        const int64_t zero = Interval{least, most}.within(range_of(Element::I8))
                                 ? 0
                                 : std::clamp<int64_t>(INT8_MIN - least, INT8_MIN, INT8_MAX);
        require(Interval{least + zero, most + zero}.within(range_of(Element::I8)), kHeavy);
        for (int64_t& weight : weights) weight += zero;

        const auto channels = static_cast<int32_t>(biases.size());
        const Element type = window.tensor().type;
        const Element total = type == Element::I8 ? Element::I32 : Element::I48;
        const Shape filters = window.is_depthwise ? Shape{window.kernel[0], window.kernel[1], channels, 1}
                                                  : Shape{channels, window.kernel[0], window.kernel[1], window.depth()};
        const std::vector operands = {window.input.tensor.value(),
                                      graph.constant(Element::I8, filters, std::move(weights)),
                                      graph.constant(total, {channels}, std::move(biases)), graph.scalar(type, 0),
                                      graph.scalar(Element::I8, zero)};
        const Shape shape = window.result_shape(channels);
        const TensorId sums =
            graph.add({total,
                       shape,
                       window.is_depthwise ? Opcode::DepthwiseConv2d : Opcode::Conv2d,
                       operands,
                       {Shape(4, 0), window.strides, Shape{1, 1}, false, static_cast<uint32_t>(total)}});
        if (total == Element::I32) return sums;
        // Totals of 48 bits can only be rescaled, here by one.
        const std::vector by_one = {sums, graph.scalar(Element::I16, 1 << 14), graph.scalar(Element::I8, 14),
                                    graph.scalar(total, 0), graph.scalar(Element::I32, 0)};
        return graph.add({Element::I32, shape, Opcode::Rescale, by_one, {false, kSingleRound, false, false, false}});
    }

    const Space& space_;
    std::optional<size_t> varying_;
    std::vector<Tap> taps_, biases_;
};

}  // namespace

Value lower_filter(const Space& space, Expr expr) {
    std::vector<Tap> terms;
    collect_terms(space, expr, {}, terms);
    return Filter(space, std::move(terms)).lower();
}

Value lower_pool(const Space& space, Expr expr) {
    const graph::Node& node = space.pipeline[expr];
    const std::optional<Access> access = access_under_casts(space, node.operands[0]);
    require(node.reduction() == graph::Reduction::Max && access, kNoWindow);
    std::vector<Tap> taps;
    space.constants.for_each_point(node.ranges(), {},
                                   [&](const Bindings& point) { add_tap(space, {access, point}, taps); });
    require(std::ranges::all_of(taps, [](const Tap& tap) { return tap.access.has_value(); }), kNoWindow);
    const Window window(space, taps, std::nullopt);
    std::set<size_t> places;
    for (size_t i = 0; i < taps.size(); ++i) places.insert(window.place_of(i));
    require(
        window.is_depthwise && std::ssize(places) == count_of(window.kernel) && window.tensor().type != Element::I32,
        kNoWindow);
    Value result = window.input;
    result.tensor =
        window.finish(space.arithmetic.graph.add({window.tensor().type,
                                                  window.result_shape(window.depth()),
                                                  Opcode::MaxPool2d,
                                                  {window.input.tensor.value()},
                                                  {window.kernel, window.strides, Shape(4, 0), kPropagateNan}}),
                      std::nullopt);
    return result;
}

}  // namespace weft::tosa
