#include "compiler/check/arithmetic.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

constexpr int kMaxDeferredDepth = 64;

bool needs_floats(Op op) { return (op >= Op::Floor && op <= Op::Atan2) || op == Op::IsNan || op == Op::IsInf; }
bool is_bitwise(Op op) { return op == Op::Not || op == Op::And || op == Op::Or || op == Op::Xor; }
bool is_shift(Op op) { return op == Op::Shl || op == Op::Shr; }
bool needs_integers(Op op) { return is_bitwise(op) || is_shift(op) || op == Op::CeilDiv || op == Op::Popcount; }

void require_domain(Op op, Type type, Site site) {
    if (type == Type::Bool ? is_bitwise(op) || op == Op::Eq || op == Op::Ne
                           : !(is_float(type) ? needs_integers(op) : needs_floats(op))) {
        return;
    }
    const std::string_view wanted = needs_floats(op) ? "floats" : needs_integers(op) ? "integers" : "numbers";
    fail(site.location, fmt::format("'{}' takes {}, not {}", site.spelling, wanted, name_of(type)),
         fmt::format("cast first: '{}(...)'", needs_floats(op) ? "f32" : "i32"));
}

std::string range_of(Type type) {
    if (is_float(type)) return "use a wider type, or 'inf'";
    return fmt::format("{} holds {} to {}; a cast from another type wraps, as in 'u32(i32(-1))'", name_of(type),
                       Scalar::lowest(type).to_string(), Scalar::highest(type).to_string());
}

}  // namespace

Type type_of_sum(Type term) {
    if (is_half(term)) return Type::F32;
    return is_integer(term) && bits_of(term) < 32 ? integer_type(32, is_signed(term)) : term;
}

Type Arithmetic::likely_type(const Value& value) const {
    if (value.number) return value.number->fallback();
    return value.deferred ? value.deferred->fallback : type_of(value.id);
}

Id Arithmetic::materialise(const Value& value, Type type) {
    if (value.is_typed()) return emit_cast(type, value.id, value.location);
    if (value.deferred) {
        const bool is_held_wide = value.deferred->holds_sum && is_integer(type);
        return emit_cast(type, value.deferred->build(is_held_wide ? type_of_sum(type) : type), value.location);
    }
    const auto scalar = value.number->to(type);
    if (!scalar) {
        fail(value.location, fmt::format("{} does not fit {}", value.number->to_string(), name_of(type)),
             range_of(type));
    }
    return constant(*scalar);
}

bool Arithmetic::can_become(const Value& value, Type type) const {
    const Type own = likely_type(value);
    if (value.is_typed() || type == Type::Bool) return own == type || value.stands_for == type;
    if (is_float(own) == is_float(type)) return true;
    return is_float(type) && (value.number || value.deferred->only_chooses);
}

Id Arithmetic::typed(const Value& value) { return materialise(value, likely_type(value)); }

Id Arithmetic::convert(const Value& value, Type type, std::string_view what) {
    if (can_become(value, type)) return materialise(value, type);
    const std::string found =
        value.number ? value.number->to_string() : std::string(name_of(value.stands_for.value_or(likely_type(value))));
    fail(value.location, fmt::format("{} must be {}, but this is {}", what, name_of(type), found),
         type == Type::Bool ? "compare it: '... != 0'" : fmt::format("cast it: '{}(...)'", name_of(type)));
}

Id Arithmetic::integer(const Value& value, std::string_view what) {
    const Type type = likely_type(value);
    if (!is_integer(type)) {
        fail(value.location, fmt::format("{} must be an integer, but this is {}", what, name_of(type)),
             "cast it: 'i32(...)'");
    }
    return typed(value);
}

Id Arithmetic::range_bound(const Value& value) {
    return saturate({value.location, integer(value, "a bound of a range")}, Type::I32, value.location).id;
}

Value Arithmetic::defer(Deferred deferred, const Values& operands, Location location) {
    for (const Value& operand : operands) {
        if (!operand.deferred) continue;
        deferred.depth = std::max(deferred.depth, operand.deferred->depth + 1);
        deferred.holds_sum = deferred.holds_sum || operand.deferred->holds_sum;
    }
    if (deferred.depth > kMaxDeferredDepth && !deferred.only_chooses) {
        return {location, deferred.build(deferred.fallback)};
    }
    return {.location = location, .deferred = std::make_shared<const Deferred>(std::move(deferred))};
}

/// The type of the typed operands, which the others must be able to take.
std::optional<Type> Arithmetic::shared_type(const Values& operands, Site site) const {
    const auto anchor = std::ranges::find_if(operands, &Value::is_typed);
    if (anchor == operands.end()) return std::nullopt;
    for (const Type type : {anchor->stands_for.value_or(type_of(anchor->id)), type_of(anchor->id)}) {
        if (std::ranges::all_of(operands, [&](const Value& operand) { return can_become(operand, type); })) return type;
    }

    const auto written_type = [&](const Value& value) { return value.stands_for.value_or(likely_type(value)); };
    const auto shown = [&](const Value& value) {
        return value.number ? "the constant " + value.number->to_string() : std::string(name_of(written_type(value)));
    };
    const auto rank = [](Type t) { return bits_of(t) + (is_float(t) ? 100 : 0) - (t == Type::Bool ? 1 : 0); };
    const Type a = written_type(operands.front());
    const Type b = written_type(operands.back());
    const bool first_wins = rank(a) >= rank(b);
    fail(site.location,
         fmt::format("'{}' mixes {} and {}", site.spelling, shown(operands.front()), shown(operands.back())),
         fmt::format("types never convert by themselves: cast the {} with '{}(...)'", name_of(first_wins ? b : a),
                     name_of(first_wins ? a : b)));
}

Value Arithmetic::build_shared(Type type, const Values& operands, Location location,
                               FunctionRef<Id(Type)> build) const {
    const auto holds_sum = [](const Value& value) {
        return value.stands_for || (value.deferred && value.deferred->holds_sum);
    };
    const Type working = is_integer(type) && std::ranges::any_of(operands, holds_sum) ? type_of_sum(type) : type;
    Value result{location, build(working)};
    if (working != type && type_of(result.id) == working) result.stands_for = type;
    return result;
}

Id Arithmetic::summand(const Value& value, Type type) {
    if (value.factors.empty() || is_half(type)) return materialise(value, type);
    return emit_fusible(type, value.factors, value.location);
}

/// The commonest powers are plain arithmetic, which is faster than the general formula and as exact.
Id Arithmetic::emit_power(Type type, Id base, Id exponent, const Value& written, Location location) {
    const long double power = written.number ? written.number->as_real() : 0;
    if (power == -1) return emit(Op::Div, type, {constant(Scalar::of_int(type, 1)), base}, location);
    if (power != 1 && power != 2 && power != 3) return emit(Op::Pow, type, {base, exponent}, location);
    Id result = base;
    for (int i = 1; i < power; ++i) result = emit(Op::Mul, type, {result, base}, location);
    return result;
}

Type Arithmetic::shared_fallback(const Values& operands) const {
    Type type = Type::I32;
    for (const Value& operand : operands) {
        if (!is_float(type) && likely_type(operand) != Type::I32) type = likely_type(operand);
        if (is_float(likely_type(operand))) type = Type::F32;
    }
    return type;
}

Id Arithmetic::emit_typed(Op op, Type type, const Values& operands, Site site) {
    const Type working = is_half(type) ? Type::F32 : type;
    Ids ids;
    for (const Value& operand : operands) {
        const Id id = op == Op::Add || op == Op::Sub ? summand(operand, type) : materialise(operand, type);
        ids.push_back(emit_cast(working, id, site.location));
    }
    if (op == Op::Pow)
        return emit_cast(type, emit_power(working, ids[0], ids[1], operands[1], site.location), site.location);
    if (yields_bool(op)) return emit(op, Type::Bool, std::move(ids), site.location);
    return emit_cast(type, emit(op, working, std::move(ids), site.location), site.location);
}

Value Arithmetic::apply(Op op, Values operands, Site site) {
    const Location start = site.location;
    if (is_shift(op)) return shift(op, operands[0], operands[1], site);
    if (const auto type = shared_type(operands, site)) {
        require_domain(op, *type, site);
        Value result =
            build_shared(*type, operands, start, [&](Type as) { return emit_typed(op, as, operands, site); });
        if (op == Op::Mul && is_float(*type))
            result.factors = {materialise(operands[0], *type), materialise(operands[1], *type)};
        return result;
    }
    const Type fallback = needs_floats(op) ? Type::F32 : shared_fallback(operands);
    require_domain(op, fallback, site);
    if (std::ranges::all_of(operands, [](const Value& operand) { return operand.number.has_value(); })) {
        std::vector<Number> numbers;
        for (const Value& operand : operands) {
            numbers.push_back(is_float(fallback) ? Number::of_real(operand.number->as_real()) : *operand.number);
        }
        const Number result = fold(op, numbers, site.location);
        if (yields_bool(op)) return {start, constant(Scalar::of_bool(result.integer != 0))};
        return {.location = start, .number = result};
    }
    for (Value& operand : operands) {
        if (can_become(operand, fallback)) continue;
        operand = {operand.location, typed(operand)};
        return apply(op, std::move(operands), site);
    }
    const auto build = [=, this](Type type) { return emit_typed(op, type, operands, site); };
    return yields_bool(op) ? Value{start, build(fallback)} : defer({build, fallback}, operands, start);
}

/// The count in the shifted type, still shifting everything out if it did before.
Id Arithmetic::shift_count(const Value& count, Type type) {
    const int width = bits_of(type);
    if (count.number) {
        const auto value = count.number->integer;
        return constant(Scalar::of_int(type, value < 0 || value > width ? width : static_cast<int64_t>(value)));
    }
    Id id = typed(count);
    if (bits_of(type_of(id)) > width) {
        const Type wide = integer_type(bits_of(type_of(id)), false);
        id = emit(Op::Min, wide, {emit_cast(wide, id, count.location), constant(Scalar::of_int(wide, width))},
                  count.location);
    }
    return emit_cast(type, id, count.location);
}

Value Arithmetic::shift(Op op, const Value& value, const Value& count, Site site) {
    require_domain(op, likely_type(value), site);
    require_domain(op, likely_type(count), site);
    if (value.number && count.number) {
        const Number numbers[] = {*value.number, *count.number};
        return {.location = value.location, .number = fold(op, numbers, site.location)};
    }
    const auto build = [=, this](Type type) {
        return emit(op, type, {materialise(value, type), shift_count(count, type)}, site.location);
    };
    if (value.is_typed())
        return {.location = value.location, .id = build(type_of(value.id)), .stands_for = value.stands_for};
    return defer({build, likely_type(value.number ? count : value)}, {value, count}, value.location);
}

Value Arithmetic::select(Id condition, const Value& then, const Value& otherwise, Site site) {
    const Values arms = {then, otherwise};
    const auto build = [=, this](Type type) {
        return emit(Op::Select, type, {condition, materialise(then, type), materialise(otherwise, type)},
                    site.location);
    };
    if (const auto type = shared_type(arms, site)) return build_shared(*type, arms, site.location, build);
    const Type fallback = shared_fallback(arms);
    if (!can_become(then, fallback)) return select(condition, {then.location, typed(then)}, otherwise, site);
    if (!can_become(otherwise, fallback)) return select(condition, then, {otherwise.location, typed(otherwise)}, site);
    const auto chooses = [](const Value& arm) { return arm.number || arm.deferred->only_chooses; };
    return defer({build, fallback, chooses(then) && chooses(otherwise)}, arms, site.location);
}

Value Arithmetic::cast(const Value& value, Type type, Location location) {
    // Arithmetic that waits for a type takes the cast's only if that cannot lose anything on the way.
    const bool adapts =
        value.number || (value.deferred && can_become(value, type) &&
                         (value.deferred->only_chooses || bits_of(type) >= bits_of(likely_type(value))));
    return {location, adapts ? materialise(value, type) : emit_cast(type, typed(value), location)};
}

Value Arithmetic::saturate(const Value& value, Type type, Location location) {
    if (is_float(type)) return cast(value, type, location);
    if (!is_integer(type)) fail(location, "'saturate' converts to a number type", "compare with zero");
    const Scalar low = Scalar::lowest(type);
    const Scalar high = Scalar::highest(type);
    if (const auto& number = value.number) {
        const Scalar far = number->as_real() < 0 ? low : number->as_real() > 0 ? high : Scalar{type, 0};
        return {location, constant(number->to(type).value_or(far))};
    }
    Id id = typed(value);
    const Type from = type_of(id);
    if (is_integer(from) && from != type) {
        if (const auto limit = Number::of_scalar(low).to(from)) {
            id = emit(Op::Max, from, {id, constant(*limit)}, location);
        }
        if (const auto limit = Number::of_scalar(high).to(from)) {
            id = emit(Op::Min, from, {id, constant(*limit)}, location);
        }
    }
    return {location, emit_cast(type, id, location)};
}

Value Arithmetic::bitcast(const Value& value, Type type, Location location) {
    Type from = value.stands_for && bits_of(type) < 32 ? *value.stands_for : likely_type(value);
    if (value.number && !value.number->is_float) from = integer_type(bits_of(type), value.number->integer < 0);
    if (value.number && value.number->is_float && bits_of(type) == 64) from = Type::F64;
    if (from == Type::Bool || type == Type::Bool || bits_of(from) != bits_of(type)) {
        fail(location,
             fmt::format("'bitcast' needs two number types of one size, not {} and {}", name_of(from), name_of(type)),
             "cast to the right size first");
    }
    return {location, emit(Op::Bitcast, type, {materialise(value, from)}, location)};
}

}  // namespace weft::check
