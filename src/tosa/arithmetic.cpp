#include "tosa/arithmetic.h"

#include <algorithm>
#include <numeric>

namespace weft::tosa {
namespace {

__extension__ using Wide = __int128;
constexpr int32_t kEntries = 256;  ///< Of a table.
constexpr std::string_view kTooWide = "a value in it may need more than 32 bits";

int64_t fitted(Wide number) {
    constexpr Wide kLargest = Wide{1} << 62;
    require(number <= kLargest && number >= -kLargest, kTooWide);
    return static_cast<int64_t>(number);
}

Interval hull_of(std::initializer_list<Wide> ends) { return {fitted(std::min(ends)), fitted(std::max(ends))}; }
Interval moved(Interval range, int64_t by) { return hull_of({Wide{range.low} + by, Wide{range.high} + by}); }
bool holds(Interval range, int64_t number) { return Interval{number, number}.within(range); }

/// RESCALE's multiplier and shift for `factor / divisor`, if with them each number of `range` rounds as its exact
/// product does. That product must never lie within `1 / (2 * divisor)` of a tie, unless the scale is exact.
std::optional<std::pair<int64_t, int>> scale_for(int64_t factor, int64_t divisor, Interval range) {
    constexpr int kLeastShift = 2, kMostShift = 62;
    const Wide largest = std::max(-Wide{range.low}, Wide{range.high});
    for (int shift = kMostShift; shift >= kLeastShift && factor > 0 && factor <= INT32_MAX; --shift) {
        const Wide exact = Wide{factor} << shift;
        const Wide multiplier = (exact + divisor / 2) / divisor;
        if (multiplier > INT32_MAX) continue;
        const Wide error = std::max(multiplier * divisor - exact, exact - multiplier * divisor);
        if (largest >= Wide{1} << (shift - 1) || 2 * largest * error >= Wide{1} << shift) break;
        return std::pair(static_cast<int64_t>(multiplier), shift);
    }
    return std::nullopt;
}

}  // namespace

void require(bool condition, std::string_view otherwise) {
    if (!condition) throw Refusal{std::string(otherwise)};
}

Interval range_of(Element type) {
    return Interval::of(type == Element::I8 ? Type::I8 : type == Element::I16 ? Type::I16 : Type::I32);
}

bool spans_at_most(Interval range, int64_t count) { return Wide{range.high} - range.low < count; }

Interval Value::free_range() const {
    const auto at = [&](int64_t t) { return index::floor_div(fitted(Wide{t} * factor + offset), divisor); };
    return hull_of({at(stored.low), at(stored.high)});
}

bool Value::is_plain() const { return factor == 1 && divisor == 1 && free_range().within(range); }

Value Arithmetic::add(Value a, Value b) {
    if (!a.tensor) std::swap(a, b);
    const Interval range = hull_of({Wide{a.range.low} + b.range.low, Wide{a.range.high} + b.range.high});
    if (!b.tensor) {
        a.offset = fitted(a.offset + Wide{b.range.low} * a.divisor);
        a.range = range;
        return a;
    }
    const bool subtracts = b.factor == -1 && b.divisor == 1;
    a = widened(a);
    b = widened(subtracts ? multiply(b, Value::of(-1)) : b);
    const int64_t offset = fitted(subtracts ? Wide{a.offset} - b.offset : Wide{a.offset} + b.offset);
    require(moved(range, -offset).within(range_of(Element::I32)), kTooWide);
    return {graph.elementwise(subtracts ? Opcode::Sub : Opcode::Add, {a.tensor.value(), b.tensor.value()}),
            moved(range, -offset), range, 1, offset};
}

Value Arithmetic::subtract(const Value& a, const Value& b) { return add(a, multiply(b, Value::of(-1))); }

Value Arithmetic::multiply(Value a, Value b) {
    if (!a.tensor) std::swap(a, b);
    const Wide low = a.range.low;
    const Wide high = a.range.high;
    const Interval range = hull_of({low * b.range.low, low * b.range.high, high * b.range.low, high * b.range.high});
    if (range.low == range.high) return Value::of(range.low);
    if (b.tensor) {
        require(range.within(range_of(Element::I32)), kTooWide);
        const std::vector operands = {store(a, Element::I32), store(b, Element::I32), graph.scalar(Element::I8, 0)};
        return Value::of(graph.elementwise(Opcode::Mul, operands), range);
    }
    if (a.divisor != 1) a = narrowed(a);
    a.factor = fitted(Wide{a.factor} * b.range.low);
    a.offset = fitted(Wide{a.offset} * b.range.low);
    a.range = range;
    return a;
}

Value Arithmetic::divide(Value a, int64_t divisor) {
    a.range = {index::floor_div(a.range.low, divisor), index::floor_div(a.range.high, divisor)};
    if (a.range.low == a.range.high) return Value::of(a.range.low);
    a.divisor = fitted(Wide{a.divisor} * divisor);
    const int64_t common = std::gcd(a.factor, a.divisor);
    a.factor /= common;
    a.divisor /= common;
    a.offset = index::floor_div(a.offset, common);
    return a;
}

Value Arithmetic::remainder(const Value& a, int64_t divisor) {
    const Value rest = subtract(a, multiply(divide(a, divisor), Value::of(divisor)));
    if (!rest.tensor || spans_at_most(rest.range, divisor)) return rest;
    // The two terms cancel, which their ranges do not show.
    Value known = widened(rest);
    known.range = {0, divisor - 1};
    known.stored = moved(known.range, -known.offset);
    return known;
}

Value Arithmetic::clamp(Value a, Interval bounds) {
    a.range = {std::clamp(a.range.low, bounds.low, bounds.high), std::clamp(a.range.high, bounds.low, bounds.high)};
    return a.range.low == a.range.high ? Value::of(a.range.low) : a;
}

Value Arithmetic::extremum(Opcode opcode, Value a, Value b) {
    if (!a.tensor) std::swap(a, b);
    const bool is_max = opcode == Opcode::Maximum;
    if (!b.tensor) return clamp(a, is_max ? Interval{.low = b.range.low} : Interval{.high = b.range.low});
    const auto better = [&](int64_t x, int64_t y) { return is_max ? std::max(x, y) : std::min(x, y); };
    const Interval range = {better(a.range.low, b.range.low), better(a.range.high, b.range.high)};
    // TOSA compares only in 32 bits.
    a = widened(a);
    const std::vector operands = {a.tensor.value(), store(b, Element::I32, a.offset)};
    return {graph.elementwise(opcode, operands, {kPropagateNan}), moved(range, -a.offset), range, 1, a.offset};
}

Value Arithmetic::wrap(const Value& a, Interval type) {
    if (a.range.within(type)) return a;
    require(spans_at_most(type, 1 << 16), "its arithmetic may wrap around in 32 bits or more");
    return add(remainder(add(a, Value::of(-type.low)), type.high - type.low + 1), Value::of(type.low));
}

Value Arithmetic::look_up(const Value& a, const Numbers& results) {
    const Interval range = {std::ranges::min(results), std::ranges::max(results)};
    if (range.low == range.high) return Value::of(range.low);
    if (!spans_at_most(range, kEntries)) {
        require(spans_at_most(range, int64_t{1} << 31), kTooWide);
        Numbers upper, lower;
        for (const int64_t result : results) {
            upper.push_back((result - range.low) / kEntries);
            lower.push_back((result - range.low) % kEntries + range.low);
        }
        return clamp(add(multiply(look_up(a, upper), Value::of(kEntries)), look_up(a, lower)), range);
    }
    const Value place = narrowed(a);
    const int64_t zero = range.within(range_of(Element::I8))    ? 0
                         : range.within(Interval::of(Type::U8)) ? -INT8_MIN
                                                                : range.low - INT8_MIN;
    Numbers table;
    for (int64_t t = INT8_MIN; t <= INT8_MAX; ++t)
        table.push_back(results[std::clamp(t + place.offset, a.range.low, a.range.high) - a.range.low] - zero);
    return {through(place.tensor.value(), std::move(table)), moved(range, -zero), range, 1, zero};
}

Value Arithmetic::narrowed(const Value& a, std::optional<int64_t> also) {
    const Interval all = hull_of({a.range.low, a.range.high, also.value_or(a.range.low)});
    for (const Element type : {Element::I8, Element::I16, Element::I32}) {
        const Interval room = range_of(type);
        // A tensor that serves as it is comes first. Then come the zeros with which arrays are stored.
        for (const int64_t zero : {a.is_plain() ? a.offset : 0, int64_t{0}, -room.low, all.low - room.low}) {
            if (moved(all, -zero).within(room)) return {store(a, type, zero), moved(a.range, -zero), a.range, 1, zero};
        }
    }
    throw Refusal{std::string(kTooWide)};
}

Value Arithmetic::widened(const Value& a) {
    if (!a.is_plain()) return Value::of(store(a, Element::I32), a.range);
    return {as_words(a.tensor.value()), a.stored, a.range, 1, a.offset};
}

TensorId Arithmetic::as_words(TensorId id) {
    return graph[id].type == Element::I32 ? id : graph.add({Element::I32, graph[id].shape, Opcode::Cast, {id}});
}

TensorId Arithmetic::plus(TensorId id, int64_t number) {
    if (number == 0) return id;
    require(holds(range_of(Element::I32), number), kTooWide);
    Tensor copy = graph[id];
    if (copy.opcode == Opcode::Reshape) return graph.reshape(plus(copy.operands[0], number), copy.shape);
    if (copy.opcode == Opcode::Conv2d || copy.opcode == Opcode::DepthwiseConv2d) {
        constexpr size_t kFilter = 1, kBias = 2;
        Tensor bias = graph[copy.operands[kBias]];
        for (int64_t& item : bias.values) item += number;
        if (std::ranges::all_of(bias.values, [](int64_t item) { return holds(range_of(Element::I32), item); })) {
            copy.operands[kFilter] =
                graph.add(graph[copy.operands[kFilter]]);  // No two may share one; see serialise.cpp.
            copy.operands[kBias] = graph.add(std::move(bias));
            return graph.add(std::move(copy));
        }
    }
    return graph.elementwise(Opcode::Add, {id, graph.scalar(Element::I32, number, copy.shape.size())});
}

TensorId Arithmetic::linear(const Value& a, int64_t factor, int64_t offset) {
    const Interval words = range_of(Element::I32);
    const Interval products = hull_of({Wide{a.stored.low} * factor, Wide{a.stored.high} * factor});
    require(holds(words, factor) && products.within(words) && moved(products, offset).within(words), kTooWide);
    TensorId id = as_words(a.tensor.value());
    if (factor != 1) {
        const TensorId by = graph.scalar(Element::I32, factor, graph[id].shape.size());
        id = graph.elementwise(Opcode::Mul, {id, by, graph.scalar(Element::I8, 0)});
    }
    return plus(id, offset);
}

TensorId Arithmetic::rescale(TensorId id, int64_t input_zero, std::pair<int64_t, int> scale, Element type,
                             int64_t output_zero) {
    // Vela makes it part of a convolution only if it follows at once.
    if (const Tensor own = graph[id]; own.opcode == Opcode::Reshape)
        return graph.reshape(rescale(own.operands[0], input_zero, scale, type, output_zero), own.shape);
    // In 32 bits, Vela would rescale each piece of a concatenation, and write them all to its start.
    if (graph[id].type == Element::I32 && (graph[id].opcode == Opcode::Concat || graph[id].opcode == Opcode::Pad))
        id = graph.elementwise(Opcode::Add, {id, graph.scalar(Element::I32, 0, graph[id].shape.size())});
    const std::vector operands = {id, graph.scalar(Element::I32, scale.first), graph.scalar(Element::I8, scale.second),
                                  graph.scalar(graph[id].type, input_zero), graph.scalar(type, output_zero)};
    return graph.add({type, graph[id].shape, Opcode::Rescale, operands, {true, kSingleRound, false, false, false}});
}

/// RESCALE rounds to nearest. It serves where the offset is half the divisor, plus whole steps of its input and of its
/// output.
std::optional<TensorId> Arithmetic::rescale_at_once(const Value& a, Element type) {
    const bool has_ties = a.divisor % 2 == 0;
    if (a.factor <= 0 || (has_ties && (a.divisor & (a.divisor - 1)) != 0)) return std::nullopt;
    std::optional<std::pair<int64_t, int64_t>> best;  // What is added before, and after.
    const Interval zeros = type == Element::I8 ? range_of(type) : Interval{0, 0};
    for (int64_t zero = zeros.low; zero <= zeros.high; ++zero) {
        const Wide rest = Wide{a.offset} - a.divisor / 2 - Wide{zero} * a.divisor;
        if (rest % a.factor != 0 || rest / a.factor > INT32_MAX || rest / a.factor < -INT32_MAX) continue;
        const auto before = static_cast<int64_t>(rest / a.factor);
        if (!best || std::abs(before) < std::abs(best->first)) best = {before, zero};
    }
    if (!best) return std::nullopt;
    const auto [before, after] = *best;
    const auto scale = scale_for(a.factor, a.divisor, moved(a.stored, before));
    if (!scale || !moved(a.stored, before).within(range_of(Element::I32))) return std::nullopt;
    const TensorId id = a.tensor.value();
    const bool has_zero = before == 0 || (graph[id].type == Element::I8 && holds(range_of(Element::I8), -before));
    if (has_zero && type != Element::I32) return rescale(id, -before, *scale, type, after);
    return rescale(linear(a, 1, before), 0, *scale, type, after);
}

/// Rounding n / d down is rounding (2n + 1 - d) / 2d to nearest, and that has no ties.
TensorId Arithmetic::rescale_in_steps(const Value& a, Element type) {
    const int64_t times = a.divisor % 2 == 0 && (a.divisor & (a.divisor - 1)) != 0 ? 2 : 1;
    const int64_t factor = fitted(Wide{a.factor} * times);
    const int64_t offset = fitted(times == 2 ? Wide{a.offset} * 2 + 1 - a.divisor : Wide{a.offset} - a.divisor / 2);
    const TensorId id = linear(a, factor, offset);
    const Interval numerators = hull_of({Wide{a.stored.low} * factor + offset, Wide{a.stored.high} * factor + offset});
    const auto scale = scale_for(1, fitted(Wide{a.divisor} * times), numerators);
    if (!scale) throw Refusal{"it divides a value that is too large for the NPU to divide exactly"};
    return rescale(id, 0, *scale, type, 0);
}

TensorId Arithmetic::held(TensorId id, Interval now, Interval wanted) {
    if (const Tensor own = graph[id]; own.opcode == Opcode::Reshape)
        return graph.reshape(held(own.operands[0], now, wanted), own.shape);
    const Element type = graph[id].type;
    const Interval room = range_of(type);
    now = {std::max(now.low, room.low), std::min(now.high, room.high)};
    if (now.within(wanted)) return id;
    if (type != Element::I32)
        return graph.elementwise(Opcode::Clamp, {id},
                                 {packed(type, {wanted.low}), packed(type, {wanted.high}), kPropagateNan});
    const auto limit = [&](Opcode opcode, int64_t end) {
        id = graph.elementwise(opcode, {id, graph.scalar(type, end, graph[id].shape.size())}, {kPropagateNan});
    };
    if (now.low < wanted.low) limit(Opcode::Maximum, wanted.low);
    if (now.high > wanted.high) limit(Opcode::Minimum, wanted.high);
    return id;
}

TensorId Arithmetic::store(const Value& a, Element type, int64_t zero) {
    require(a.tensor.has_value(), "it does not depend on any array");
    const Value wanted = add(a, Value::of(-zero));
    const Interval free = wanted.free_range();
    require(wanted.range.within(range_of(type)) && free.within(range_of(Element::I32)), kTooWide);
    TensorId id = a.tensor.value();
    if (type == Element::I32 && a.divisor == 1) {
        id = linear(wanted, wanted.factor, wanted.offset);
    } else if (graph[id].type != type || wanted.factor != 1 || wanted.divisor != 1 || wanted.offset != 0) {
        const std::optional<TensorId> direct = rescale_at_once(wanted, type);
        id = direct ? *direct : rescale_in_steps(wanted, type);
    }
    return held(id, free, wanted.range);
}

// RESCALE has flags for this, but Vela loses them when it joins that to its neighbours.
TensorId Arithmetic::flip_sign(TensorId id) {
    const Tensor own = graph[id];
    if (own.opcode == Opcode::Reshape) return graph.reshape(flip_sign(own.operands[0]), own.shape);
    const bool is_table = own.opcode == Opcode::Table;
    Numbers table;
    for (int64_t t = INT8_MIN; t <= INT8_MAX; ++t)
        table.push_back((is_table ? graph[own.operands[1]].values[t - INT8_MIN] : t) ^ INT8_MIN);
    return through(is_table ? own.operands[0] : id, std::move(table));
}

TensorId Arithmetic::through(TensorId id, Numbers table) {
    const TensorId entries = graph.constant(Element::I8, {kEntries}, std::move(table));
    return graph.add({Element::I8, graph[id].shape, Opcode::Table, {id, entries}});
}

}  // namespace weft::tosa
