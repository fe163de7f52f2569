// The built-in names. A user's name hides any of them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/scalar/op.h"
#include "compiler/scalar/type.h"

namespace weft::check {

struct Builtin {
    enum class Kind : uint8_t {
        Operation,  ///< `op`, on operands of one type.
        Select,
        Clamp,
        Lerp,
        Saturate,
        Bitcast,
        IsFinite,
        Sign,
        Fraction,
        Distance,
        OfType,  ///< A fact about a type.
        Pi,
        Infinity,
        NotANumber,
        Reduction,  ///< `min` and `max` are reductions too, when they have ranges.
        Extend,
        Thread,       ///< A kernel's value.
        Cooperative,  ///< A kernel's call of `op`.
        TileOf,
        TileRows,
        TileColumns,
        TileLoad,
        TileStore,
        TileProduct,
        TileReduction,
    };

    std::string_view name;
    Kind kind = Kind::Operation;
    Op op = Op::Const;
    std::string_view usage;  ///< Its arguments, for messages.
    size_t arguments = 0;    ///< 0 when the count varies.

    bool is_for_tiles() const { return kind >= Kind::TileOf; }
    bool is_cooperative() const { return kind >= Kind::Cooperative; }
};

const Builtin* find_builtin(std::string_view name);
std::vector<std::string_view> builtin_names();

/// One of the language's types.
std::optional<Type> language_type(std::string_view name);

}  // namespace weft::check
