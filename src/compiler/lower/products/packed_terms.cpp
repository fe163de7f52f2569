#include "compiler/lower/products/packed_terms.h"

#include "compiler/lower/products/terms.h"

namespace weft::lower {
namespace {

/// Sees through widening, padding and the zero points of quantised values, and through a few stages of those.
index::Interval range_of(Pipeline& pipeline, Expr expr, int depth = 0) {
    constexpr int kDeepest = 4;
    const graph::Node& node = pipeline[expr];
    const index::Interval any = index::Interval::of(node.type);
    if (const auto constant = pipeline.entry.exprs.constant_of(expr)) return {constant->as_int(), constant->as_int()};
    if (node.op == Op::Read && pipeline.stage(node.stage()).kind == StageKind::Pure && depth < kDeepest)
        return range_of(pipeline, pipeline.stage(node.stage()).value, depth + 1);
    if (node.op == Op::Select && depth < kDeepest) {
        const index::Interval a = range_of(pipeline, node.operands[1], depth + 1);
        const index::Interval b = range_of(pipeline, node.operands[2], depth + 1);
        return {std::min(a.low, b.low), std::max(a.high, b.high)};
    }
    if (node.op != Op::Cast && node.op != Op::Add && node.op != Op::Sub) return any;
    const Type from = pipeline[node.operands[0]].type;
    if (!is_integer(from) || bytes_of(from) > 4) return any;
    const index::Interval a = range_of(pipeline, node.operands.front(), depth);
    const index::Interval b =
        node.op == Op::Cast ? index::Interval{0, 0} : range_of(pipeline, node.operands.back(), depth);
    const index::Interval found = node.op == Op::Sub ? index::Interval{a.low - b.high, a.high - b.low}
                                                     : index::Interval{a.low + b.low, a.high + b.high};
    return found.within(any) ? found : any;
}

/// Returns a byte that makes an unsigned byte of the operand when it is added, such as a zero point that was taken
/// away.
std::optional<Expr> bias_of(Pipeline& pipeline, Expr operand) {
    graph::Exprs& exprs = pipeline.entry.exprs;
    const index::Interval range = range_of(pipeline, operand);
    const int64_t bias = std::max<int64_t>(-range.low, 0);
    if (bias <= UINT8_MAX && range.high + bias <= UINT8_MAX) return exprs.integer(Type::I32, bias);
    const graph::Node node = pipeline[operand];
    const auto is_byte = [&](Expr expr) { return range_of(pipeline, expr).within(index::Interval::of(Type::U8)); };
    const bool is_centred = node.op == Op::Sub && is_byte(node.operands[0]) && is_byte(node.operands[1]) &&
                            pipeline.algebra.variables_of(node.operands[1]).empty();
    return is_centred ? std::optional(node.operands[1]) : std::nullopt;
}

bool subtracts(const graph::Node& node, Expr bias) { return node.op == Op::Sub && node.operands[1] == bias; }

Expr with_bias(Pipeline& pipeline, Expr term, Expr bias) {
    if (bias == pipeline.entry.exprs.integer(Type::I32, 0)) return term;
    return subtracts(pipeline[term], bias) ? pipeline[term].operands[0] : pipeline.algebra.op(Op::Add, {term, bias});
}

}  // namespace

void pack_terms(Pipeline& pipeline, const Machine& machine, Contraction& contraction) {
    if (!contraction.is_sum_of_products || pipeline[contraction.reduce].type != Type::I32) return;
    const auto fits = [&](Expr operand, Type type) {
        return range_of(pipeline, operand).within(index::Interval::of(type));
    };
    const auto [left, right] = std::pair(contraction.left[0], contraction.right[0]);
    if (machine.has_mixed_dots && fits(right, Type::I8)) contraction.left_bias = bias_of(pipeline, left);
    const int count = contraction.left_bias ? 4 : machine.dot_terms;
    const int bits = 32 / count;
    const Type part = integer_type(bits, true);
    if (count == 1 || !(contraction.left_bias || (fits(left, part) && fits(right, part)))) return;
    graph::Exprs& exprs = pipeline.entry.exprs;
    graph::Range& range = contraction.ranges.back();
    const Sym begin = pipeline.sym(range.begin);
    const Sym last = pipeline.sym(range.end) - 1;
    const bool is_whole = ((last + 1 - begin) % count).number() == 0;
    const Sym word = pipeline.algebra.variable("word", {0, INT32_MAX / count - 1});
    const auto integer = [&](int64_t value) { return exprs.integer(Type::I32, value); };
    // Flipping the sign bits of four bytes adds 128 to each.
    constexpr int32_t kSignBits = INT32_MIN | 0x808080;
    const bool flips = contraction.left_bias == integer(128) && !subtracts(pipeline[left], integer(128));
    for (Expr* operand : {contraction.left.data(), contraction.right.data()}) {
        Expr packed = integer(0);
        for (int i = 0; i < count; ++i) {
            const Sym k = begin + word * count + i;
            const bool exists = is_whole || i == 0;
            Expr term = at(pipeline, *operand, with({}, range.variable, exists ? k : min(k, last)));
            if (!exists && operand == contraction.left.data())
                term = exprs.op(Op::Select, {at_most(k, last), term, integer(0)});
            if (operand == contraction.left.data() && contraction.left_bias && !flips)
                term = with_bias(pipeline, term, *contraction.left_bias);
            if (i + 1 < count) term = exprs.op(Op::And, {term, integer((1 << bits) - 1)});
            packed = exprs.op(Op::Or, {packed, exprs.op(Op::Shl, {term, integer(int64_t{i} * bits)})});
        }
        *operand = packed;
    }
    if (flips) contraction.left[0] = exprs.op(Op::Xor, {contraction.left[0], integer(kSignBits)});
    range = {word.expr, pipeline.number(0).expr, ceil_div(max(last + 1, begin) - begin, count).expr};
    contraction.packed_terms = count;
}

}  // namespace weft::lower
