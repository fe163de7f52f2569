#include "runtime/core/plan.h"

#include "runtime/core/error.h"
#include "runtime/core/intrinsics.h"

namespace weft::runtime {
namespace {

using bundle::PlanOp;

int64_t extreme(bool negative) { return negative ? INT64_MIN : INT64_MAX; }

int64_t subtract(int64_t a, int64_t b) {
    int64_t result = 0;
    return subtract_overflows(a, b, result) ? extreme(a < 0) : result;
}

int64_t divide(int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (b == -1) return subtract(0, a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t remainder(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return 0;
    const int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

bool is_shift(int64_t count) { return count >= 0 && count < 64; }

int64_t shift_left(int64_t a, int64_t count) {
    if (!is_shift(count)) return 0;
    return (a << count) >> count == a ? a << count : extreme(a < 0);
}

float as_float(int64_t bits) { return __builtin_bit_cast(float, static_cast<uint32_t>(bits)); }
int64_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }

int32_t to_integer(float value) {
    if (value > -0x1p31F && value < 0x1p31F) return static_cast<int32_t>(value);
    return value > 0 ? INT32_MAX : value < 0 ? INT32_MIN : 0;
}

int64_t combine(PlanOp op, int64_t a, int64_t b) {
    switch (op) {
        case PlanOp::FloatAdd: return bits_of(as_float(a) + as_float(b));
        case PlanOp::FloatMul: return bits_of(as_float(a) * as_float(b));
        case PlanOp::FloatDiv: return bits_of(as_float(a) / as_float(b));
        case PlanOp::Add: return saturating_add(a, b);
        case PlanOp::Sub: return subtract(a, b);
        case PlanOp::Mul: return saturating_multiply(a, b);
        case PlanOp::Div: return divide(a, b);
        case PlanOp::Rem: return remainder(a, b);
        case PlanOp::Shl: return shift_left(a, b);
        case PlanOp::Shr: return a >> (is_shift(b) ? b : 63);
        case PlanOp::And: return a & b;
        case PlanOp::Or: return a | b;
        case PlanOp::Xor: return a ^ b;
        case PlanOp::Min: return min(a, b);
        case PlanOp::Max: return max(a, b);
        case PlanOp::Eq: return a == b ? 1 : 0;
        case PlanOp::Lt: return a < b ? 1 : 0;
        case PlanOp::Le: return a <= b ? 1 : 0;
        default: unreachable();
    }
}

bool is_extent(int64_t value) { return value >= 0 && value <= INT32_MAX; }
bool is_digit(char character) { return character >= '0' && character <= '9'; }

}  // namespace

// On a 32-bit processor these are far longer than the inliner thinks.
[[gnu::noinline]] int64_t saturating_add(int64_t a, int64_t b) {
    int64_t result = 0;
    return add_overflows(a, b, result) ? extreme(a < 0) : result;
}

[[gnu::noinline]] int64_t saturating_multiply(int64_t a, int64_t b) {
    int64_t result = 0;
    return multiply_overflows(a, b, result) ? extreme((a < 0) != (b < 0)) : result;
}

bool Call::allocate(const weft_allocator& allocator) {
    uint32_t longest = entry_.steps.count;
    for (const record::Variant& variant : reader_.variants[entry_.variants])
        longest = max(longest, variant.steps.count);
    if (!arguments.resize(allocator, entry_.parameters.count) ||
        !dimensions.resize(allocator, entry_.dimensions.count) || !registers_.resize(allocator, longest)) {
        return false;
    }
    for (uint32_t i = 0; i < entry_.parameters.count; ++i) {
        const record::Parameter& parameter = parameter_record(i);
        arguments[i].role = parameter.role;
        arguments[i].type = parameter.type;
        arguments[i].rank = parameter.extents.count;
    }
    return true;
}

weft_status Call::check_type(uint32_t parameter, weft_type type, uint32_t rank, const int64_t* extents,
                             weft_error* error) const {
    const weft_argument& wanted = arguments[parameter];
    if (wanted.role != WEFT_SCALAR && type == wanted.type && rank == wanted.rank) return WEFT_OK;
    weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' must be %s", name(parameter), weft_type_name(wanted.type));
    if (wanted.role != WEFT_SCALAR) {
        const Table<record::Extent> shape = reader_.extents[parameter_record(parameter).extents];
        append(error, "[");
        for (uint32_t i = 0; i < shape.count; ++i)
            append(error, "%s%s", i == 0 ? "" : ", ", reader_.string(shape[i].text));
        append(error, "]");
    }
    append(error, ", but ");
    append_shape(error, type, min<uint32_t>(rank, WEFT_MAX_RANK), extents);
    append(error, " was given");
    return WEFT_INVALID_ARGUMENT;
}

void Call::evaluate(record::Range steps, uint32_t compute_units, uint32_t first) {
    int64_t* const values = registers_.data();
    int64_t* next = values + first;
    for (const record::Step& step : reader_.steps[record::Range{steps.first + first, steps.count - first}]) {
        switch (const auto op = static_cast<PlanOp>(step.op)) {
            case PlanOp::Constant: *next = step.value; break;
            case PlanOp::Dimension: *next = dimensions[step.a]; break;
            case PlanOp::Scalar: *next = arguments[step.a].scalar; break;
            case PlanOp::Stride: *next = arguments[step.a].strides[step.b]; break;
            case PlanOp::Repeat:
            case PlanOp::RepeatWhile: *next = 0; break;
            case PlanOp::ToFloat: *next = bits_of(static_cast<float>(static_cast<int32_t>(values[step.a]))); break;
            case PlanOp::ToInteger: *next = to_integer(as_float(values[step.a])); break;
            case PlanOp::ComputeUnits: *next = compute_units; break;
            case PlanOp::Select: *next = values[values[step.a] != 0 ? step.b : step.c]; break;
            default: *next = combine(op, values[step.a], values[step.b]); break;
        }
        ++next;
    }
}

const record::Check* Call::first_failed(record::Range checks) const {
    for (const record::Check& check : reader_.checks[checks]) {
        if (value(check.condition) == 0) return &check;
    }
    return nullptr;
}

void Call::append_message(const record::Check& check, weft_error* error) const {
    const Table<uint32_t> values = reader_.words[check.values];
    const char* text = reader_.string(check.message);
    for (const char* at = *text != 0 ? text : "an unnamed check failed"; *at != 0; ++at) {
        const char* end = at + 1;
        uint64_t index = 0;
        for (; *at == '{' && is_digit(*end) && index < values.count; ++end) index = index * 10 + uint64_t(*end - '0');
        if (end > at + 1 && *end == '}' && index < values.count) {
            append(error, "%lld", Long{value(values[static_cast<uint32_t>(index)])});
            at = end;
        } else {
            append(error, "%.*s", 1, at);
            if (at[0] == '{' && at[1] == '{') ++at;
        }
    }
}

weft_status Call::apply(record::Range checks, weft_error* error) const {
    const record::Check* failed = first_failed(checks);
    if (failed == nullptr) return WEFT_OK;
    weft_error_set(error, WEFT_INVALID_ARGUMENT, "%s", "");
    append_message(*failed, error);
    return WEFT_INVALID_ARGUMENT;
}

weft_status Call::bind_dimensions(Given given, weft_error* error) {
    int64_t* next = dimensions.data();
    for (const record::Dimension& dimension : reader_.dimensions[entry_.dimensions]) {
        if (given != Given::Dimensions) *next = arguments[dimension.parameter].extents[dimension.axis];
        if (!is_extent(*next)) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "%s (axis %u of '%s') is %lld, outside 0 to 2147483647",
                                  reader_.string(dimension.name), dimension.axis, name(dimension.parameter),
                                  Long{*next});
        }
        ++next;
    }
    return WEFT_OK;
}

weft_status Call::settle_extents(uint32_t parameter, bool is_given, weft_error* error) {
    const Table<record::Extent> shape = reader_.extents[parameter_record(parameter).extents];
    for (uint32_t axis = 0; axis < shape.count; ++axis) {
        const int64_t wanted = value(shape[axis].value);
        const char* text = reader_.string(shape[axis].text);
        int64_t& extent = arguments[parameter].extents[axis];
        if (!is_extent(wanted)) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                                  "axis %u of '%s' would have extent %s = %lld, outside 0 to 2147483647", axis,
                                  name(parameter), text, Long{wanted});
        }
        if (!is_given) extent = wanted;
        if (extent == wanted) continue;
        weft_error_set(error, WEFT_INVALID_ARGUMENT, "axis %u of '%s' has extent %lld, but must be %s", axis,
                       name(parameter), Long{extent}, text);
        const record::Step& step = reader_.steps[entry_.steps][shape[axis].value];
        if (step.op != uint32_t(PlanOp::Constant) || !is_digit(*text)) append(error, " = %lld", Long{wanted});
        if (step.op == uint32_t(PlanOp::Dimension)) {
            const record::Dimension& source = reader_.dimensions[entry_.dimensions][step.a];
            append(error, ", as axis %u of '%s' is", source.axis, name(source.parameter));
        }
        return WEFT_INVALID_ARGUMENT;
    }
    return WEFT_OK;
}

weft_status Call::check_family(Given given, weft_error* error) {
    WEFT_RETURN_IF_FAILED(bind_dimensions(given, error));
    evaluate(entry_.steps, 1);
    WEFT_RETURN_IF_FAILED(apply(entry_.checks, error));
    for (uint32_t i = 0; i < arguments.size(); ++i) {
        const bool is_given =
            given == Given::Everything || (given == Given::Inputs && arguments[i].role != WEFT_OUTPUT);
        WEFT_RETURN_IF_FAILED(settle_extents(i, is_given, error));
    }
    return apply(entry_.bounds_checks, error);
}

}  // namespace weft::runtime
