// Scalar operations as WGSL. Each operand is a name, a literal or a call, so none needs parentheses.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/kernel.h"

namespace weft::wgsl {

struct Operand {
    std::string text;
    Type type = Type::I32;
    std::optional<Scalar> constant;
};

/// Declares the function behind the literals that WGSL cannot spell.
extern const char* const kFloatOfBits;

std::string_view type_name(Type type);
std::string literal(Scalar value);

/// A scalar or subgroup operation of a legalised kernel, whose result has `type`.
std::string expression(Op op, Type type, const std::vector<Operand>& operands);

}  // namespace weft::wgsl
