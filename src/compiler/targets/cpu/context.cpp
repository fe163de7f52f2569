#include "compiler/targets/cpu/context.h"

#include <algorithm>

namespace weft::cpu {
namespace {

void find_loop_depths(const ir::Region& region, uint32_t depth, std::vector<uint32_t>& depths) {
    for (const ir::Instruction& instruction : region.body) {
        const bool is_loop = instruction.op == Op::For || instruction.op == Op::While;
        for (const ir::Region& inner : instruction.regions) {
            for (const ir::Value argument : inner.arguments) depths[argument] = is_loop ? depth + 1 : 0;
            find_loop_depths(inner, is_loop ? depth + 1 : depth, depths);
        }
        uint32_t deepest = info_of(instruction.op).op_class <= OpClass::Scalar ? 0 : depth;
        for (const ir::Value operand : instruction.operands) deepest = std::max(deepest, depths[operand]);
        for (const ir::Value result : instruction.results) depths[result] = deepest;
    }
}

}  // namespace

Context::Context(const ir::Kernel& kernel, const Machine& machine, Function& code)
    : kernel(kernel),
      machine(machine),
      code(code),
      facts(ir::analyse(kernel)),
      definitions(kernel.types.size()),
      used(kernel.types.size()),
      is_used_as_is(kernel.types.size()),
      loop_depths(kernel.types.size()),
      terms(kernel.types.size()),
      wide_counters(kernel.types.size()) {
    find_loop_depths(kernel.body, 0, loop_depths);
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        for (const ir::Value result : instruction.results) definitions[result] = &instruction;
        const bool widens = instruction.op == Op::Cast && bytes_of(type_of(instruction.result())) >= 4;
        for (const ir::Value operand : instruction.operands) {
            used[operand] = true;
            is_used_as_is[operand] = is_used_as_is[operand] || !widens;
        }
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

Term Context::address_base(ir::Value value) const {
    if (!wide_counters[value].text.empty()) return wide_counters[value];
    return code.resize(terms[value], address_element(), is_signed(type_of(value)));
}

Term Context::in_lane(ir::Value value, const Term& lane) const {
    const Term& term = terms[value];
    if (facts[value].spread != ir::Spread::Linear) return code.extract(term, lane);
    return code.binary("add", term, code.binary("mul", code.resize(lane, term.element(), false), facts[value].stride));
}

Mask Context::narrowed(const Term& condition, Mask::Kind kind) const {
    return {kind, mask.is_all() ? code.splat(condition, width) : code.binary("and", mask.lanes, condition)};
}

Mask Context::leading_mask(const Term& count, uint32_t lanes) const {
    if (machine.has_mask_registers && lanes >= 8) {
        const Term bits =
            code.binary("lshr", i64(-1), code.binary("sub", i64(64), code.resize(count, Element::I64, false)));
        const Term packed = code.resize(bits, integer_element(lanes / 8), false);
        return {Mask::Kind::Leading, code.bitcast(packed, {Element::I1, lanes}), count};
    }
    const Form form = {integer_element(lanes <= machine.vector_bytes / 2 ? 4 : 1), lanes};
    const Term numbers = constant_vector(form, [](int64_t lane) { return lane; });
    return {Mask::Kind::Leading, code.binary("icmp slt", numbers, code.resize(count, form.element, false)), count};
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
