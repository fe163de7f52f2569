// A filter such as `(x + y) % 2 == 0` keeps an update's steps apart, as in a red-black sweep. Dependence analysis sees
// that only if it is the step of a loop.
#include <algorithm>
#include <bit>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".step";

/// Returns an integer as an index that differs from it only by a multiple of 2^32.
Sym without_wrapping(Pipeline& pipeline, Expr value) {
    const graph::Node node = pipeline[value];
    if (node.type != Type::I32 || (node.op != Op::Add && node.op != Op::Sub)) return pipeline.sym(value);
    return without_wrapping(pipeline, node.operands[0]) +
           without_wrapping(pipeline, node.operands[1]) * (node.op == Op::Add ? 1 : -1);
}

/// A test that holds where `value` is a multiple of `modulus`.
struct Congruence {
    Sym value;
    int64_t modulus = 1;
};

std::optional<Congruence> as_congruence(Pipeline& pipeline, Expr test) {
    const graph::Node node = pipeline[test];
    if (node.op != Op::Eq && node.op != Op::Ne) return std::nullopt;
    const graph::Node left = pipeline[node.operands[0]];
    if ((left.op != Op::Rem && left.op != Op::And) || (left.type != Type::Index && left.type != Type::I32))
        return std::nullopt;
    const int64_t modulus = pipeline.sym(left.operands[1]).number().value_or(0) + (left.op == Op::And ? 1 : 0);
    const bool is_power = std::has_single_bit(static_cast<uint64_t>(modulus));
    const Sym residue = pipeline.sym(node.operands[1]);
    if (modulus < 2 || (!is_power && (left.op == Op::And || left.type != Type::Index)) ||
        (node.op == Op::Ne && modulus != 2) || !pipeline.algebra.range(residue.expr).within({0, modulus - 1}))
        return std::nullopt;
    const Sym value = without_wrapping(pipeline, left.operands[0]) - residue + (node.op == Op::Ne ? 1 : 0);
    return pipeline.algebra.is_exact(value.expr) ? std::optional(Congruence{value, modulus}) : std::nullopt;
}

/// Returns the test without which a step leaves its element as it is. A compound update's step then joins a zero.
std::optional<Expr> filter_of(Pipeline& pipeline, StageId id) {
    const Stage& update = pipeline.stage(id);
    const Expr own = pipeline.read(id, pipeline.syms(update.site));
    const graph::Node node = pipeline[update.value];
    if (node.op == Op::Select && node.operands[2] == own) return node.operands[0];
    if ((node.op != Op::Add && node.op != Op::Sub) || node.operands[0] != own) return std::nullopt;
    const graph::Node term = pipeline[node.operands[1]];
    const bool is_filtered = term.op == Op::Select && term.operands[2] == pipeline.entry.exprs.integer(term.type, 0) &&
                             !(pipeline.strict_float && is_float(term.type));
    return is_filtered ? std::optional(term.operands[0]) : std::nullopt;
}

void stride_last_loop(Pipeline& pipeline, StageId id) {
    index::Algebra& algebra = pipeline.algebra;
    const auto filter = filter_of(pipeline, id);
    const auto congruence = filter ? as_congruence(pipeline, *filter) : std::nullopt;
    if (!filter || !congruence) return;
    Stage& update = pipeline.stage(id);
    graph::Range& loop = update.loops.back();
    const auto [value, modulus] = *congruence;
    const int64_t sign = value.linear().factor_of(loop.variable);
    const Sym rest = value - pipeline.sym(loop.variable) * sign;
    const auto moves_rest = [&](Expr variable) { return algebra.depends_on(rest.expr, variable); };
    if (std::abs(sign) != 1 || moves_rest(loop.variable) || std::ranges::any_of(update.variables, moves_rest)) return;

    const Sym begin = pipeline.sym(loop.begin);
    const Sym first = begin + (-rest * sign - begin) % modulus;
    const Sym count = ceil_div(pipeline.sym(loop.end) - first, modulus);
    const Sym step = algebra.variable(algebra.exprs.name_of(loop.variable),
                                      {0, std::clamp<int64_t>(algebra.upper_bound(count), 1, INT32_MAX) - 1});
    update.value = settle(pipeline, replace_in(pipeline, update.value, {{*filter, algebra.boolean(true)}}), {});
    index::Substitution strided = {{loop.variable, (first + step * modulus).expr}};
    for (Expr& place : update.site) place = algebra.substitute(place, strided);
    update.value = algebra.substitute(update.value, strided);
    loop = {step.expr, pipeline.number(0).expr, count.expr, loop.reversed};
}

}  // namespace

void stride_filtered_loops(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : pipeline.order) {
        const Stage& update = pipeline.stage(id);
        if (update.kind != StageKind::Update || update.loops.empty()) continue;
        // Steps that read no other's element are better masked.
        const Expr own = pipeline.read(id, pipeline.syms(update.site));
        const auto is_of_another = [&](const Access& access) { return access.read != own; };
        if (std::ranges::any_of(own_accesses(pipeline, id), is_of_another) &&
            setting.permissions.may_replace(pipeline, id, kSuffix))
            stride_last_loop(pipeline, id);
    }
}

}  // namespace weft::transforms
