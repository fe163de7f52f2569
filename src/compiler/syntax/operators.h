#pragma once

#include <optional>
#include <string_view>

#include "compiler/scalar/op.h"

namespace weft::ast {

// clang-format off
enum class Operator : uint8_t {
    Negate, LogicalNot, Complement,
    Multiply, Divide, Remainder, Add, Subtract, ShiftLeft, ShiftRight, BitAnd, BitXor, BitOr,
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
    LogicalAnd, LogicalOr,
};
// clang-format on

struct OperatorInfo {
    std::string_view spelling;
    int precedence;  ///< Higher binds tighter; 0 for a unary operator.
    Op op;
    bool swapped = false;  ///< `op` takes the operands the other way round.
};

const OperatorInfo& info_of(Operator which);
std::optional<Operator> unary_operator(std::string_view spelling);
std::optional<Operator> binary_operator(std::string_view spelling);

}  // namespace weft::ast
