#include "interpreter/signature.h"

#include <algorithm>

namespace weft::interpreter {

Signature::Signature(const graph::Entry& entry, const EntryCall& call)
    : entry_(entry), call_(call), values_(entry.exprs.size()), turns_(entry.loops.size()) {}

void Signature::set_turn(uint32_t loop, int64_t turn) {
    turns_[loop] = turn;
    std::ranges::fill(values_, std::nullopt);
}

std::optional<Scalar> Signature::leaf(const graph::Node& node) const {
    switch (node.op) {
        case Op::Const: return Scalar{node.type, node.immediate};
        case Op::Parameter: return Scalar::of_bits(node.type, call_.scalars.at(node.immediate));
        case Op::Dimension: return Scalar::of_int(node.type, call_.dimensions.at(node.immediate));
        case Op::Turn: return Scalar::of_int(node.type, turns_[node.immediate]);
        default: return std::nullopt;
    }
}

Scalar Signature::value(graph::Expr expr) {
    if (const auto& known = values_[expr]) return *known;
    const graph::Node& node = entry_.exprs[expr];
    const Type wide = is_integer(node.type) ? Type::I64 : node.type;
    std::vector<Scalar> operands;
    for (const graph::Expr operand : node.operands) operands.push_back(value(operand));
    const std::optional<Scalar> given = leaf(node);
    return values_[expr].emplace(given ? Scalar{wide, given->bits} : evaluate(node.op, wide, operands));
}

std::vector<int64_t> Signature::shape_of(const graph::Stage& stage) {
    std::vector<int64_t> shape;
    for (const graph::Expr extent : stage.shape.value_or(graph::ExprList())) {
        shape.push_back(std::max<int64_t>(integer(extent), 0));
    }
    return shape;
}

}  // namespace weft::interpreter
