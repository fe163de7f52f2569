// Exact integer arithmetic on TOSA tensors. Every value has a proved range, so nothing wraps or saturates by accident.
#pragma once

#include "compiler/index/algebra.h"
#include "tosa/graph.h"

namespace weft::tosa {

using index::Interval;

/// Says why the NPU cannot compute something exactly.
struct Refusal {
    std::string reason;
};

/// Throws `Refusal`, unless the condition holds.
void require(bool condition, std::string_view otherwise);

/// `(t * factor + offset) / divisor`, rounded down and held to `range`, for each element `t` of a tensor. Steps with
/// constants only change those numbers, so a whole requantisation becomes one RESCALE.
struct Value {
    std::optional<TensorId> tensor;  ///< None for a constant.
    Interval stored;                 ///< Of `t`.
    Interval range;
    int64_t factor = 1, offset = 0, divisor = 1;

    static Value of(int64_t number) { return {.range = {number, number}}; }
    static Value of(TensorId id, Interval elements) { return {id, elements, elements}; }

    /// What `range` would be if it held nothing in.
    Interval free_range() const;
    /// Whether it is just `t + offset`.
    bool is_plain() const;
};

Interval range_of(Element type);
/// Whether it has at most so many values.
bool spans_at_most(Interval range, int64_t count);

class Arithmetic {
  public:
    explicit Arithmetic(Graph& written) : graph(written) {}

    Graph& graph;

    Value add(Value a, Value b);
    Value subtract(const Value& a, const Value& b);
    Value multiply(Value a, Value b);
    /// `divisor` is positive.
    static Value divide(Value a, int64_t divisor);
    Value remainder(const Value& a, int64_t divisor);
    static Value clamp(Value a, Interval bounds);
    /// `opcode` is `Minimum` or `Maximum`.
    Value extremum(Opcode opcode, Value a, Value b);
    /// What is left of it in a type of that range.
    Value wrap(const Value& a, Interval type);
    /// `results` has an item for each number in the range of `a`, which has at most 256.
    Value look_up(const Value& a, const Numbers& results);

    /// Returns a tensor of that type that holds `a - zero`, which must fit.
    TensorId store(const Value& a, Element type, int64_t zero = 0);
    /// Returns it as a plain value, in the narrowest type that also has room for `also`.
    Value narrowed(const Value& a, std::optional<int64_t> also = {});
    /// From the bits of unsigned bytes to the signed ones that are 128 lower, or back.
    TensorId flip_sign(TensorId id);

  private:
    /// Returns it as a plain value in 32 bits.
    Value widened(const Value& a);
    TensorId through(TensorId id, Numbers table);
    TensorId as_words(TensorId id);
    TensorId plus(TensorId id, int64_t number);
    /// `t * factor + offset`, in 32 bits.
    TensorId linear(const Value& a, int64_t factor, int64_t offset);
    std::optional<TensorId> rescale_at_once(const Value& a, Element type);
    TensorId rescale_in_steps(const Value& a, Element type);
    TensorId rescale(TensorId id, int64_t input_zero, std::pair<int64_t, int> scale, Element type, int64_t output_zero);
    TensorId held(TensorId id, Interval now, Interval wanted);
};

}  // namespace weft::tosa
