// Expressions for weft/builder.hpp. Each is a piece of source text, so it means what that text means.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft::builder {

enum class Type { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };
enum class Axis { X, Y, Z };

class Expr;
using Exprs = std::vector<Expr>;

namespace detail {

/// The precedence of what needs no parentheses anywhere.
constexpr int kAtom = 11;
constexpr int kUnary = 10;
constexpr int kComparison = 3;

inline std::string spell(Type type) {
    constexpr std::array kNames = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                   "u32",  "u64", "f16", "bf16", "f32", "f64"};
    return kNames.at(static_cast<size_t>(type));
}

inline std::string spell(double value) {
    if (std::isnan(value)) return "nan";
    if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
    std::array<char, 32> digits{};
    const std::string text(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

inline std::string quote(const std::string& text) {
    std::string quoted = "\"";
    for (const char c : text) {
        if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
        quoted += c == '\n' ? 'n' : c;
    }
    return quoted + '"';
}

/// Anything else would be read as more than a name.
inline const std::string& checked_name(const std::string& name) {
    bool valid = !name.empty() && (name[0] < '0' || name[0] > '9');
    for (const char c : name) {
        const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || static_cast<unsigned char>(c) > 127;
        valid = valid && (is_letter || c == '_' || (c >= '0' && c <= '9'));
    }
    if (!valid) throw std::invalid_argument(quote(name) + " is not a name: use letters, digits and '_'");
    return name;
}

}  // namespace detail

/// A `Type`, a type parameter, or a tuple of those.
class AnyType {
  public:
    AnyType(Type type) : text_(detail::spell(type)) {}  // NOLINT(google-explicit-constructor)
    static AnyType parameter(const std::string& name) { return AnyType(detail::checked_name(name)); }
    static AnyType tuple(const std::vector<AnyType>& items) {
        std::string text;
        for (const AnyType& item : items) text += (text.empty() ? "" : ", ") + item.text();
        return AnyType("(" + text + ")");
    }
    const std::string& text() const { return text_; }

  private:
    explicit AnyType(std::string text) : text_(std::move(text)) {}

    std::string text_;
};

/// A scalar expression, or a tuple. It is computed wherever it is used: `let` computes it once.
class Expr {
  public:
    /// A C++ number becomes an untyped constant, which takes the type of the other operand.
    template <typename Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
    Expr(Number value) {  // NOLINT(google-explicit-constructor)
        if constexpr (std::is_same_v<Number, bool>) {
            text_ = value ? "true" : "false";
        } else if constexpr (std::is_integral_v<Number>) {
            text_ = std::to_string(value);
        } else {
            text_ = detail::spell(static_cast<double>(value));
        }
        if (text_[0] == '-') precedence_ = detail::kUnary;
    }
    Expr(const Expr&) = default;
    Expr(Expr&&) = default;
    ~Expr() = default;
    /// These rebind a C++ variable. `a(i) = x` would store nothing, so it does not compile.
    Expr& operator=(const Expr&) & = default;
    Expr& operator=(Expr&&) & = default;

    /// Source text that needs no parentheses around it.
    static Expr atom(std::string text) { return {std::move(text), detail::kAtom}; }
    const std::string& text() const { return text_; }

    Expr operator-() const { return unary("-"); }
    Expr operator!() const { return unary("!"); }
    Expr operator~() const { return unary("~"); }

#define WEFT_BUILDER_OPERATOR(symbol, precedence) \
    friend Expr operator symbol(const Expr& a, const Expr& b) { return binary(a, #symbol, b, precedence); }
    WEFT_BUILDER_OPERATOR(*, 9)
    WEFT_BUILDER_OPERATOR(/, 9)
    WEFT_BUILDER_OPERATOR(%, 9)
    WEFT_BUILDER_OPERATOR(+, 8)
    WEFT_BUILDER_OPERATOR(-, 8)
    WEFT_BUILDER_OPERATOR(<<, 7)
    WEFT_BUILDER_OPERATOR(>>, 7)
    WEFT_BUILDER_OPERATOR(&, 6)
    WEFT_BUILDER_OPERATOR(^, 5)
    WEFT_BUILDER_OPERATOR(|, 4)
    WEFT_BUILDER_OPERATOR(==, detail::kComparison)
    WEFT_BUILDER_OPERATOR(!=, detail::kComparison)
    WEFT_BUILDER_OPERATOR(<, detail::kComparison)
    WEFT_BUILDER_OPERATOR(<=, detail::kComparison)
    WEFT_BUILDER_OPERATOR(>, detail::kComparison)
    WEFT_BUILDER_OPERATOR(>=, detail::kComparison)
    WEFT_BUILDER_OPERATOR(&&, 2)
    WEFT_BUILDER_OPERATOR(||, 1)
#undef WEFT_BUILDER_OPERATOR

  private:
    Expr(std::string text, int precedence) : text_(std::move(text)), precedence_(precedence) {}

    std::string within(int precedence) const { return precedence_ < precedence ? "(" + text_ + ")" : text_; }
    Expr unary(const char* symbol) const { return {symbol + within(detail::kAtom), detail::kUnary}; }
    static Expr binary(const Expr& a, const char* symbol, const Expr& b, int precedence) {
        const int left = precedence == detail::kComparison ? precedence + 1 : precedence;
        return {a.within(left) + " " + symbol + " " + b.within(precedence + 1), precedence};
    }

    std::string text_;
    int precedence_ = detail::kAtom;
};

/// `variable in begin..end`.
struct Range {
    Expr variable;
    Expr begin;
    Expr end;
    bool reversed = false;  ///< Not in a reduction.
    Expr step = 1;
    Expr filter = true;  ///< Not in a loop.
};
using Ranges = std::vector<Range>;

inline Range stepped(Range range, const Expr& step) {
    range.step = step;
    return range;
}
inline Range filtered(Range range, const Expr& condition) {
    range.filter = condition;
    return range;
}

namespace detail {

inline std::string join(const Exprs& items, const std::string& before_each = "") {
    std::string text;
    for (const Expr& item : items) text += (text.empty() ? "" : ", ") + before_each + item.text();
    return text;
}

inline std::string spell(const Range& range) {
    const std::string bounds = range.begin.text() + ".." + range.end.text();
    return range.variable.text() + " in " + (range.reversed ? "rev(" + bounds + ")" : bounds) +
           (range.step.text() == "1" ? "" : " step " + range.step.text()) +
           (range.filter.text() == "true" ? "" : " if " + range.filter.text());
}

/// " for i in 0..n, ...", or nothing.
inline std::string spell(const Ranges& ranges) {
    std::string text;
    for (const Range& range : ranges) text += (text.empty() ? " for " : ", ") + spell(range);
    return text;
}

}  // namespace detail

/// A parameter, a stage, a table, or a kernel's own array.
class Array {
  public:
    explicit Array(std::string text) : text_(std::move(text)) {}

    template <typename... Subscripts>
    Expr operator()(const Subscripts&... subscripts) const {
        return at({Expr(subscripts)...});
    }
    Expr at(const Exprs& subscripts) const { return Expr::atom(text_ + "[" + detail::join(subscripts) + "]"); }
    /// Gives a stage a shape, so that it can be extended or passed to a call.
    Array cut(const Exprs& shape) const { return Array(text_ + "[" + detail::join(shape, "..") + "]"); }
    /// Each subscript is a place, which drops its axis, or a `span`. Axes left out at the end stay whole.
    Array slice(const Exprs& subscripts) const { return Array(at(subscripts).text()); }
    const std::string& text() const { return text_; }

  private:
    std::string text_;
};

inline Expr span(const Expr& begin, const Expr& end) { return Expr::atom(begin.text() + ".." + end.text()); }
inline Expr span() { return Expr::atom(".."); }

/// A dimension, an index variable, or a constant that was imported.
inline Expr name(const std::string& text) { return Expr::atom(detail::checked_name(text)); }
/// Any number of dimensions or index variables: `text...`.
inline Expr pack(const std::string& text) { return Expr::atom(detail::checked_name(text) + "..."); }
/// An extent that a `fn` does not use.
inline Expr any_extent() { return name("_"); }
/// A `fn` or a built-in.
inline Expr call(const std::string& function, const Exprs& arguments) {
    return Expr::atom(detail::checked_name(function) + "(" + detail::join(arguments) + ")");
}

/// An array, as an argument of `call`.
inline Expr pass(const Array& array) { return Expr::atom(array.text()); }

inline Expr tuple(const Exprs& items) { return Expr::atom("(" + detail::join(items) + ")"); }
inline Expr item(const Expr& tuple, size_t number) { return Expr::atom(tuple.text() + "." + std::to_string(number)); }
/// `[items...][index]`.
inline Expr pick(const Exprs& items, const Expr& index) { return Array("[" + detail::join(items) + "]")(index); }
/// `result`, in which `names` stands for `value`. It is one name, or a tuple of them.
inline Expr let_in(const Expr& names, const Expr& value, const Expr& result) {
    return Expr::atom("{ let " + names.text() + " = " + value.text() + "; " + result.text() + " }");
}

inline Expr count(const Expr& extents) { return call("count", {extents}); }
inline Expr ravel(const Expr& subscripts, const Expr& extents) { return call("ravel", {subscripts, extents}); }
inline Expr unravel(const Expr& place, const Expr& extents) { return call("unravel", {place, extents}); }
inline Expr is_float(const AnyType& type) { return call("is_float", {name(type.text())}); }
inline Expr is_signed(const AnyType& type) { return call("is_signed", {name(type.text())}); }
inline Expr lowest(const AnyType& type) { return call("lowest", {name(type.text())}); }
inline Expr highest(const AnyType& type) { return call("highest", {name(type.text())}); }

inline Expr pi() { return name("PI"); }
inline Expr cast(const AnyType& type, const Expr& x) { return call(type.text(), {x}); }
inline Expr saturate(const Expr& x, const AnyType& type) { return call("saturate", {x, name(type.text())}); }
inline Expr bitcast(const Expr& x, const AnyType& type) { return call("bitcast", {x, name(type.text())}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) { return call("select", {condition, a, b}); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return call("clamp", {x, low, high}); }
inline Expr lerp(const Expr& a, const Expr& b, const Expr& t) { return call("lerp", {a, b, t}); }
inline Expr min(const Expr& a, const Expr& b) { return call("min", {a, b}); }
inline Expr max(const Expr& a, const Expr& b) { return call("max", {a, b}); }
inline Expr ceil_div(const Expr& a, const Expr& b) { return call("ceil_div", {a, b}); }
inline Expr pow(const Expr& x, const Expr& y) { return call("pow", {x, y}); }
inline Expr atan2(const Expr& y, const Expr& x) { return call("atan2", {y, x}); }
inline Expr hypot(const Expr& x, const Expr& y) { return call("hypot", {x, y}); }
inline Expr absdiff(const Expr& a, const Expr& b) { return call("absdiff", {a, b}); }
inline Expr abs(const Expr& x) { return call("abs", {x}); }
inline Expr floor(const Expr& x) { return call("floor", {x}); }
inline Expr ceil(const Expr& x) { return call("ceil", {x}); }
inline Expr trunc(const Expr& x) { return call("trunc", {x}); }
inline Expr round(const Expr& x) { return call("round", {x}); }
inline Expr sqrt(const Expr& x) { return call("sqrt", {x}); }
inline Expr rsqrt(const Expr& x) { return call("rsqrt", {x}); }
inline Expr exp(const Expr& x) { return call("exp", {x}); }
inline Expr log(const Expr& x) { return call("log", {x}); }
inline Expr sin(const Expr& x) { return call("sin", {x}); }
inline Expr cos(const Expr& x) { return call("cos", {x}); }
inline Expr tanh(const Expr& x) { return call("tanh", {x}); }
inline Expr erf(const Expr& x) { return call("erf", {x}); }
inline Expr exp2(const Expr& x) { return call("exp2", {x}); }
inline Expr expm1(const Expr& x) { return call("expm1", {x}); }
inline Expr log2(const Expr& x) { return call("log2", {x}); }
inline Expr log1p(const Expr& x) { return call("log1p", {x}); }
inline Expr tan(const Expr& x) { return call("tan", {x}); }
inline Expr asin(const Expr& x) { return call("asin", {x}); }
inline Expr acos(const Expr& x) { return call("acos", {x}); }
inline Expr atan(const Expr& x) { return call("atan", {x}); }
inline Expr cbrt(const Expr& x) { return call("cbrt", {x}); }
inline Expr sign(const Expr& x) { return call("sign", {x}); }
inline Expr fract(const Expr& x) { return call("fract", {x}); }
inline Expr popcount(const Expr& x) { return call("popcount", {x}); }
inline Expr is_nan(const Expr& x) { return call("is_nan", {x}); }
inline Expr is_inf(const Expr& x) { return call("is_inf", {x}); }
inline Expr is_finite(const Expr& x) { return call("is_finite", {x}); }

enum class Reduction { Sum, Product, Min, Max, Any, All, ArgMin, ArgMax, Median };

inline Expr reduce(Reduction which, const Expr& term, const Ranges& ranges) {
    constexpr std::array kNames = {"sum", "product", "min", "max", "any", "all", "argmin", "argmax", "median"};
    return call(kNames.at(static_cast<size_t>(which)), {Expr::atom(term.text() + detail::spell(ranges))});
}
inline Expr sum(const Expr& term, const Ranges& ranges) { return reduce(Reduction::Sum, term, ranges); }
inline Expr nth(const Expr& rank, const Expr& term, const Ranges& ranges) {
    return call("nth", {rank, Expr::atom(term.text() + detail::spell(ranges))});
}

inline Array extend_edge(const Array& array) { return Array("extend_edge(" + array.text() + ")"); }
inline Array extend_mirror(const Array& array) { return Array("extend_mirror(" + array.text() + ")"); }
inline Array extend_reflect(const Array& array) { return Array("extend_reflect(" + array.text() + ")"); }
inline Array extend_wrap(const Array& array) { return Array("extend_wrap(" + array.text() + ")"); }
inline Array extend_with(const Array& array, const Expr& value) {
    return Array("extend_with(" + array.text() + ", " + value.text() + ")");
}

namespace detail {
inline Expr field(const std::string& owner, Axis axis) {
    return Expr::atom(owner + "." + "xyz"[static_cast<int>(axis)]);
}
}  // namespace detail

inline Expr global_id(Axis axis) { return detail::field("global_id", axis); }
inline Expr local_id(Axis axis) { return detail::field("local_id", axis); }
inline Expr group_id(Axis axis) { return detail::field("group_id", axis); }
inline Expr group_size(Axis axis) { return detail::field("group_size", axis); }
inline Expr grid_size(Axis axis) { return detail::field("grid_size", axis); }
inline Expr subgroup_lane() { return name("subgroup_lane"); }
inline Expr subgroup_size() { return name("subgroup_size"); }

}  // namespace weft::builder
