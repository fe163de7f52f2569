#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

Context::Context(const ir::Kernel& kernel, const Machine& machine, Function& code)
    : kernel(kernel),
      machine(machine),
      code(code),
      facts(ir::analyse(kernel)),
      definitions(kernel.types.size()),
      used(kernel.types.size()),
      terms(kernel.types.size()) {
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        for (const ir::Value result : instruction.results) definitions[result] = &instruction;
        for (const ir::Value operand : instruction.operands) used[operand] = true;
        for (const ir::Region& region : instruction.regions) {
            for (const ir::Value yielded : region.yields) used[yielded] = true;
        }
    });
}

std::optional<int64_t> Context::constant_of(ir::Value value) const {
    const ir::Instruction* definition = defined_by(value, Op::Const);
    return definition != nullptr ? std::optional(static_cast<int64_t>(definition->immediate)) : std::nullopt;
}

const ir::Instruction* Context::defined_by(ir::Value value, Op op) const {
    const ir::Instruction* definition = definitions[value];
    return definition != nullptr && definition->op == op ? definition : nullptr;
}

Term Context::expanded(ir::Value value) const {
    const Term& term = terms[value];
    if (facts[value].spread != ir::Spread::Linear) return term;
    const auto stride = static_cast<uint64_t>(facts[value].stride);
    const Term steps = constant_vector({term.element(), width}, [&](int64_t lane) {
        return static_cast<int64_t>(stride * static_cast<uint64_t>(lane));
    });
    return code.binary("add", term, steps);
}

Term Context::in_lane(ir::Value value, const Term& lane) const {
    const Term& term = terms[value];
    if (facts[value].spread != ir::Spread::Linear) return code.extract(term, lane);
    return code.binary("add", term, code.binary("mul", code.resize(lane, term.element(), false), facts[value].stride));
}

Mask Context::narrowed(const Term& condition, Mask::Kind kind) const {
    return {kind, mask.is_all() ? code.splat(condition, width) : code.binary("and", mask.lanes, condition)};
}

Term Context::first_lane(const Mask& of) const {
    if (of.kind <= Mask::Kind::Leading) return i64(0);
    return code.intrinsic({Element::I64}, "cttz.i64", {code.lane_bits(of.lanes), integer({Element::I1}, 1)});
}

Term Context::last_lane(const Mask& of) const {
    if (of.is_all()) return i64(width - 1);
    if (of.kind == Mask::Kind::Leading) return code.binary("sub", code.resize(of.count, Element::I64, false), 1);
    const Term above =
        code.intrinsic({Element::I64}, "ctlz.i64", {code.lane_bits(of.lanes), integer({Element::I1}, 1)});
    return code.binary("xor", above, 63);
}

}  // namespace weft::cpu
