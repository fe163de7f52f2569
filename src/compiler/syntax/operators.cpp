#include "compiler/syntax/operators.h"

#include <iterator>

namespace weft::ast {
namespace {

constexpr OperatorInfo kOperators[] = {
    {"-", 0, Op::Neg}, {"!", 0, Op::Not}, {"~", 0, Op::Not},      {"*", 9, Op::Mul},       {"/", 9, Op::Div},
    {"%", 9, Op::Rem}, {"+", 8, Op::Add}, {"-", 8, Op::Sub},      {"<<", 7, Op::Shl},      {">>", 7, Op::Shr},
    {"&", 6, Op::And}, {"^", 5, Op::Xor}, {"|", 4, Op::Or},       {"==", 3, Op::Eq},       {"!=", 3, Op::Ne},
    {"<", 3, Op::Lt},  {"<=", 3, Op::Le}, {">", 3, Op::Lt, true}, {">=", 3, Op::Le, true}, {"&&", 2, Op::And},
    {"||", 1, Op::Or},
};

std::optional<Operator> find(std::string_view spelling, bool unary) {
    for (size_t i = 0; i < std::size(kOperators); ++i) {
        const OperatorInfo& info = kOperators[i];
        if ((info.precedence == 0) == unary && info.spelling == spelling) return static_cast<Operator>(i);
    }
    return std::nullopt;
}

}  // namespace

const OperatorInfo& info_of(Operator which) { return kOperators[static_cast<size_t>(which)]; }
std::optional<Operator> unary_operator(std::string_view spelling) { return find(spelling, true); }
std::optional<Operator> binary_operator(std::string_view spelling) { return find(spelling, false); }

}  // namespace weft::ast
