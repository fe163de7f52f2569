#include "compiler/check/builtins.h"

#include <algorithm>

namespace weft::check {
namespace {

using enum Builtin::Kind;

constexpr Builtin kBuiltins[] = {
    {"select", Select, Op::Select, "condition, then, else", 3},
    {"min", Operation, Op::Min, "a, b"},
    {"max", Operation, Op::Max, "a, b"},
    {"clamp", Clamp, Op::Min, "x, low, high", 3},
    {"abs", Operation, Op::Abs, "x", 1},
    {"lerp", Lerp, Op::Add, "a, b, t", 3},
    {"ceil_div", Operation, Op::CeilDiv, "a, b", 2},
    {"floor", Operation, Op::Floor, "x", 1},
    {"ceil", Operation, Op::Ceil, "x", 1},
    {"trunc", Operation, Op::Trunc, "x", 1},
    {"round", Operation, Op::Round, "x", 1},
    {"sqrt", Operation, Op::Sqrt, "x", 1},
    {"rsqrt", Operation, Op::Rsqrt, "x", 1},
    {"exp", Operation, Op::Exp, "x", 1},
    {"log", Operation, Op::Log, "x", 1},
    {"pow", Operation, Op::Pow, "x, y", 2},
    {"sin", Operation, Op::Sin, "x", 1},
    {"cos", Operation, Op::Cos, "x", 1},
    {"tanh", Operation, Op::Tanh, "x", 1},
    {"atan2", Operation, Op::Atan2, "y, x", 2},
    {"erf", Operation, Op::Erf, "x", 1},
    {"exp2", Operation, Op::Exp2, "x", 1},
    {"expm1", Operation, Op::Expm1, "x", 1},
    {"log2", Operation, Op::Log2, "x", 1},
    {"log1p", Operation, Op::Log1p, "x", 1},
    {"tan", Operation, Op::Tan, "x", 1},
    {"asin", Operation, Op::Asin, "x", 1},
    {"acos", Operation, Op::Acos, "x", 1},
    {"atan", Operation, Op::Atan, "x", 1},
    {"cbrt", Operation, Op::Cbrt, "x", 1},
    {"hypot", Operation, Op::Hypot, "x, y", 2},
    {"sign", Sign, Op::Select, "x", 1},
    {"fract", Fraction, Op::Floor, "x", 1},
    {"absdiff", Distance, Op::Sub, "a, b", 2},
    {"is_float", OfType, Op::Const, "type", 1},
    {"is_signed", OfType, Op::Const, "type", 1},
    {"lowest", OfType, Op::Const, "type", 1},
    {"highest", OfType, Op::Const, "type", 1},
    {"PI", Pi},
    {"popcount", Operation, Op::Popcount, "x", 1},
    {"saturate", Saturate, Op::Cast, "x, type", 2},
    {"bitcast", Bitcast, Op::Bitcast, "x, type", 2},
    {"is_nan", Operation, Op::IsNan, "x", 1},
    {"is_inf", Operation, Op::IsInf, "x", 1},
    {"is_finite", IsFinite, Op::IsInf, "x", 1},
    {"inf", Infinity},
    {"nan", NotANumber},
    {"sum", Reduction, Op::Const, "term for i in a..b"},
    {"product", Reduction, Op::Const, "term for i in a..b"},
    {"any", Reduction, Op::Const, "term for i in a..b"},
    {"all", Reduction, Op::Const, "term for i in a..b"},
    {"argmin", Reduction, Op::Const, "term for i in a..b"},
    {"argmax", Reduction, Op::Const, "term for i in a..b"},
    {"median", Reduction, Op::Const, "term for i in a..b"},
    {"nth", Reduction, Op::Const, "rank, term for i in a..b"},
    {"extend_edge", Extend, Op::Const, "array"},
    {"extend_reflect", Extend, Op::Const, "array"},
    {"extend_mirror", Extend, Op::Const, "array"},
    {"extend_wrap", Extend, Op::Const, "array"},
    {"extend_with", Extend, Op::Const, "array, outside"},
    {"global_id", Thread},
    {"local_id", Thread, Op::LocalId},
    {"group_id", Thread, Op::GroupId},
    {"group_size", Thread},
    {"grid_size", Thread, Op::GridSize},
    {"subgroup_lane", Thread, Op::SubgroupLane},
    {"subgroup_size", Thread, Op::SubgroupSize},
    {"barrier", Cooperative, Op::Barrier},
    {"print", Cooperative, Op::Print, "\"x = {}\", x"},
    {"atomic_add", Cooperative, Op::AtomicAdd, "a[i], value", 2},
    {"atomic_min", Cooperative, Op::AtomicMin, "a[i], value", 2},
    {"atomic_max", Cooperative, Op::AtomicMax, "a[i], value", 2},
    {"atomic_and", Cooperative, Op::AtomicAnd, "a[i], value", 2},
    {"atomic_or", Cooperative, Op::AtomicOr, "a[i], value", 2},
    {"atomic_xor", Cooperative, Op::AtomicXor, "a[i], value", 2},
    {"atomic_exchange", Cooperative, Op::AtomicExchange, "a[i], value", 2},
    {"atomic_compare_exchange", Cooperative, Op::AtomicCompareExchange, "a[i], expected, value", 3},
    {"subgroup_sum", Cooperative, Op::SubgroupSum, "x", 1},
    {"subgroup_min", Cooperative, Op::SubgroupMin, "x", 1},
    {"subgroup_max", Cooperative, Op::SubgroupMax, "x", 1},
    {"subgroup_prefix_sum", Cooperative, Op::SubgroupPrefixSum, "x", 1},
    {"subgroup_shuffle", Cooperative, Op::SubgroupShuffle, "x, lane", 2},
    {"subgroup_ballot", Cooperative, Op::SubgroupBallot, "condition", 1},
    {"tile_of", TileOf, Op::Const, "x, rows, columns", 3},
    {"tile_rows", TileRows, Op::Const, "rows", 1},
    {"tile_columns", TileColumns, Op::Const, "columns", 1},
    {"tile_load", TileLoad, Op::Load, "a[y, x], rows, columns", 3},
    {"tile_store", TileStore, Op::Store, "a[y, x], tile", 2},
    {"tile_multiply_add", TileProduct, Op::Fma, "left, right, totals", 3},
    {"tile_sum", TileReduction, Op::Add, "tile, axis", 2},
    {"tile_min", TileReduction, Op::Min, "tile, axis", 2},
    {"tile_max", TileReduction, Op::Max, "tile, axis", 2},
};

}  // namespace

const Builtin* find_builtin(std::string_view name) {
    const Builtin* found = std::ranges::find(kBuiltins, name, &Builtin::name);
    return found == std::end(kBuiltins) ? nullptr : found;
}

std::vector<std::string_view> builtin_names() {
    std::vector<std::string_view> names;
    for (const Builtin& builtin : kBuiltins) names.push_back(builtin.name);
    for (int type = 0; type < static_cast<int>(Type::Index); ++type) names.push_back(name_of(static_cast<Type>(type)));
    return names;
}

std::optional<Type> language_type(std::string_view name) {
    const auto type = type_named(name);
    return type == Type::Index ? std::nullopt : type;
}

}  // namespace weft::check
