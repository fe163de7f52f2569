// The type rules of scalar operations, for any target of code: a stage graph or kernel IR.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/check/number.h"
#include "support/function_ref.h"

namespace weft::check {

/// A `graph::Expr` or an `ir::Value`.
using Id = uint32_t;
using Ids = std::vector<Id>;

/// Computed at run time from untyped constants, as `select(c, 1, 0)` and `1 << n` are. It too waits for its type.
struct Deferred {
    std::function<Id(Type)> build;
    Type fallback = Type::I32;
    bool only_chooses = false;  ///< It is one of its constants, whatever the type.
    int depth = 1;
    bool holds_sum = false;  ///< A `sum` or `product` is part of it, so it is never built in fewer than 32 bits.
};

/// The outcome of an expression: `number`, `deferred`, or else the typed `id`.
struct Value {
    Location location;
    Id id = 0;
    std::optional<Number> number;
    std::shared_ptr<const Deferred> deferred;
    /// For a sum of 8- or 16-bit integers, and whatever is computed from one: the terms' type, for which it may stand.
    /// `id` has 32 bits.
    std::optional<Type> stands_for;
    /// For a float product as it is written, which a sum that it is an operand of may fuse: its two factors.
    Ids factors;

    std::vector<Value> items;  ///< Of a tuple or a list, which has nothing else but a location.

    bool is_tuple() const { return !items.empty(); }
    bool is_typed() const { return !number && !deferred; }
};
using Values = std::vector<Value>;

/// Returns the type in which a `sum` or `product` of such terms is held.
Type type_of_sum(Type term);

/// An operator or built-in, as messages show it.
struct Site {
    std::string_view spelling;
    Location location;
};

class Arithmetic {
  public:
    Arithmetic() = default;
    virtual ~Arithmetic() = default;
    Arithmetic(const Arithmetic&) = delete;
    Arithmetic& operator=(const Arithmetic&) = delete;

    /// Gives an untyped value its fallback type.
    Id typed(const Value& value);
    /// Gives an untyped value this type, and refuses a typed one of another. `what` names the destination.
    Id convert(const Value& value, Type type, std::string_view what);
    /// Of any integer type.
    Id integer(const Value& value, std::string_view what);
    /// Any integer, as the nearest i32.
    Id range_bound(const Value& value);

    /// An operation whose operands share one type; or a shift.
    Value apply(Op op, Values operands, Site site);
    Value select(Id condition, const Value& then, const Value& otherwise, Site site);
    Value cast(const Value& value, Type type, Location location);
    Value saturate(const Value& value, Type type, Location location);
    Value bitcast(const Value& value, Type type, Location location);

  protected:
    virtual Id emit(Op op, Type type, Ids operands, Location location) = 0;
    /// Emits a `mul` that is marked `kFusible`.
    virtual Id emit_fusible(Type type, Ids factors, Location location) = 0;
    virtual Id constant(Scalar value) = 0;
    virtual Type type_of(Id id) const = 0;

    /// What the value has, or would fall back to.
    Type likely_type(const Value& value) const;
    Id emit_cast(Type type, Id id, Location location) { return emit(Op::Cast, type, {id}, location); }
    /// Returns the value as `type`, for use as an operand of a sum.
    Id summand(const Value& value, Type type);
    /// Calls `build` on a type, now if the deferral has grown too deep and otherwise when it is known.
    static Value defer(Deferred deferred, const Values& operands, Location location);

  private:
    Id materialise(const Value& value, Type type);
    bool can_become(const Value& value, Type type) const;
    std::optional<Type> shared_type(const Values& operands, Site site) const;
    /// Calls `build` on the operands' shared `type`, or on 32 bits if one of them holds a narrow sum.
    Value build_shared(Type type, const Values& operands, Location location, FunctionRef<Id(Type)> build) const;
    Id emit_power(Type type, Id base, Id exponent, const Value& written, Location location);
    Type shared_fallback(const Values& operands) const;
    Id emit_typed(Op op, Type type, const Values& operands, Site site);
    Value shift(Op op, const Value& value, const Value& count, Site site);
    Id shift_count(const Value& count, Type type);
};

}  // namespace weft::check
