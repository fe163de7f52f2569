#include "compiler/targets/ptx/matrix.h"

#include <algorithm>
#include <set>

#include "compiler/ir/rewriter.h"

namespace weft::ptx {
namespace {

using ir::MatrixForm;
using Operands = std::vector<Operand>;

Operands fresh(Assembler& out, Type type, size_t count) {
    Operands registers;
    while (registers.size() < count) registers.push_back(out.fresh(type));
    return registers;
}

Operands in_registers(Assembler& out, std::span<const Operand> operands) {
    Operands registers;
    for (const Operand& operand : operands) registers.push_back(operand.constant ? out.copy(operand) : operand);
    return registers;
}

int depth_of(Type type) { return type == Type::F64 ? 8 : 32 / bytes_of(type); }
std::string_view suffix_of(Type type) { return type == Type::I8 ? "s8" : name_of(type); }

Operands multiply_fragments(Assembler& out, Type type, std::span<const Operand> operands) {
    const Operands held = in_registers(out, operands);
    const std::span<const Operand> all = held;
    Operands totals = fresh(out, held.back().type, 4);
    out.line("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{2}.{1} {3}, {4}, {5}, {6}", depth_of(type),
             arithmetic_suffix(totals[0].type), suffix_of(type), listed(totals), listed(all.first(4)),
             listed(all.subspan(4, 2)), listed(all.last(4)));
    return totals;
}

/// In 16-byte units: the start, the step to the next stretch of a turned panel's lines, and the step to the next 8.
Operand descriptor(Assembler& out, const Address& address, uint32_t lines) {
    constexpr uint32_t kEightLinesSwizzled = 64U | 1U << 30U;
    const Operand start =
        out.value(Type::U32, "shr.u32 {}, 4", out.value(Type::U32, "and.b32 {}, 0x3ffff", address.base));
    const Operand low = out.value(Type::U32, "add.s32 {}, {}", start, address.displacement / 16 + (lines * 8 << 16U));
    return out.value(Type::U64, "mov.b64 {{{}, {}}}", low, out.copy(out.constant({Type::U32, kEightLinesSwizzled})));
}

/// The totals stay where they are, since the unit is still at work when the next instruction starts.
Operands multiply_panels(Assembler& out, MatrixForm form, std::span<const Address> addresses,
                         std::span<const Operand> operands) {
    const bool is_held = form.has(MatrixForm::kLeftInRegisters);
    Operands totals(operands.begin() + (is_held ? 4 : 0), operands.end());
    const bool starts = std::all_of(totals.begin(), totals.end(),
                                    [](const Operand& total) { return total.constant && total.constant->bits == 0; });
    std::set<std::string> taken;
    for (Operand& total : totals) {
        if (total.constant || !taken.insert(total.text).second)
            total = starts ? out.fresh(total.type) : out.copy(total);
    }
    const std::string left =
        is_held ? listed(in_registers(out, operands.first(4))) : descriptor(out, addresses[0], form.left_lines).text;
    const Operand right = descriptor(out, addresses.back(), form.right_lines);

    std::string options = starts ? "0" : "1";
    if (is_float(form.type)) {
        options += is_held ? ", 1, 1" : form.has(MatrixForm::kLeftTurned) ? ", 1, 1, 1" : ", 1, 1, 0";
        options += form.has(MatrixForm::kRightTurned) ? ", 1" : ", 0";
    }
    if (form.has(MatrixForm::kOpens)) out.line("wgmma.fence.sync.aligned");
    out.line("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, {6}, {7}", totals.size() * 2,
             depth_of(form.type), arithmetic_suffix(totals[0].type), suffix_of(form.type), listed(totals), left, right,
             options);
    if (form.has(MatrixForm::kCloses)) out.line("wgmma.commit_group.sync.aligned");
    return totals;
}

void await_signal(Assembler& out, const Address& signal, const Operand& parity) {
    const std::string again = out.new_label();
    out.place(again);
    out.line("@!{} bra {}",
             out.value(Type::Bool, "mbarrier.try_wait.parity.shared.b64 {}, {}", bracketed(signal), parity), again);
}

void copy_box(Assembler& out, int number, std::span<const Address> addresses, const Operands& coordinates) {
    const Operand map = out.value(Type::U64, "cvta.param.u64 {}", out.value(Type::U64, "mov.u64 $map{}", number));
    out.line("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes {}, [{}, {}], {}",
             coordinates.size(), bracketed(addresses[0]), map,
             coordinates.size() == 1 ? '{' + coordinates[0].text + '}' : listed(coordinates), bracketed(addresses[1]));
}

}  // namespace

bool multiplies_panels(const ir::Kernel& kernel) {
    return ir::any_instruction(kernel, [](const ir::Instruction& found) { return found.op == Op::MultiplyPanels; });
}

bool needs_hopper(const ir::Kernel& kernel) {
    return ir::any_instruction(kernel, [](const ir::Instruction& found) {
        return found.op == Op::MultiplyPanels ||
               (found.op == Op::MultiplyFragments && MatrixForm::of(found.immediate).type == Type::F64);
    });
}

std::unordered_map<const ir::Instruction*, const ir::Instruction*> find_copies(const ir::Kernel& kernel) {
    std::unordered_map<const ir::Instruction*, const ir::Instruction*> copies;
    std::unordered_map<ir::Value, const ir::Instruction*> loads;
    std::set<ir::Value> truths;
    ir::walk(kernel.body, [&](const ir::Instruction& found) {
        if (found.op == Op::Const && found.immediate == 1) truths.insert(found.result());
        if (found.op == Op::Load) {
            const ir::Buffer& source = kernel.buffers[found.buffer()];
            if (source.space == ir::Space::Global && !source.written &&
                found.results.size() * bytes_of(source.type) >= 4)
                loads[found.results[0]] = &found;
        }
        if (found.op != Op::Store || (found.flags & ir::flag::kDeferred) == 0 || !truths.contains(found.operands[1]))
            return;
        const auto load = loads.find(found.operands[2]);
        if (load != loads.end() &&
            load->second->results == ir::Values(found.operands.begin() + 2, found.operands.end()))
            copies[&found] = load->second;
    });
    return copies;
}

void emit_copy(Assembler& out, const Address& to, const Address& from, size_t bytes) {
    std::string taken;  // What is not taken from the source becomes zeros.
    if (!from.predicate.empty()) {
        const std::string guard = from.predicate.substr(1, from.predicate.size() - 2);
        taken = ", " + out.value(Type::U32, "selp.b32 {}, 0, {}", bytes, guard).text;
    }
    out.line("cp.async.{}.shared.global {}, {}, {}{}", bytes == 16 ? "cg" : "ca", bracketed(to), bracketed(from), bytes,
             taken);
}

std::vector<std::pair<size_t, ir::Value>> find_restarted_totals(const ir::Region& body) {
    std::unordered_map<ir::Value, ir::Value> unfinished;
    for (const ir::Instruction& found : body.body) {
        if (found.op != Op::MultiplyPanels && (found.op != Op::AwaitPanels || found.immediate == 0)) continue;
        const auto totals = std::span(found.operands).last(found.results.size());
        for (size_t i = 0; i < totals.size(); ++i) {
            if (unfinished.contains(totals[i])) {
                unfinished[found.results[i]] = unfinished[totals[i]];
            } else if (found.op == Op::MultiplyPanels) {
                unfinished[found.results[i]] = totals[i];
            }
        }
    }
    std::vector<std::pair<size_t, ir::Value>> restarted;
    for (size_t slot = 0; slot < body.yields.size(); ++slot) {
        const auto first = unfinished.find(body.yields[slot]);
        if (first != unfinished.end() && first->second != body.arguments[slot + 1])
            restarted.emplace_back(slot, first->second);
    }
    return restarted;
}

Operands emit_matrix(Assembler& out, const ir::Instruction& instruction, std::span<const Address> addresses,
                     std::span<const Operand> operands) {
    const MatrixForm form = MatrixForm::of(instruction.immediate);
    switch (instruction.op) {
        case Op::CloseCopies: out.line("cp.async.commit_group"); return {};
        case Op::AwaitCopies:
            out.line("cp.async.wait_group {}", instruction.immediate);
            // The matrix unit reads shared memory by a path of its own.
            if (multiplies_panels(out.kernel)) out.line("fence.proxy.async.shared::cta");
            return {};
        case Op::InitSignal:
            out.line("mbarrier.init.shared.b64 {}, {}", bracketed(addresses[0]), form.left_lines);
            if (form.has(MatrixForm::kCloses)) out.line("fence.proxy.async.shared::cta");
            return {};
        case Op::ExpectBytes:
            out.line("mbarrier.arrive{}.shared.b64 _, {}{}", form.left_lines > 0 ? ".expect_tx" : "",
                     bracketed(addresses[0]), form.left_lines > 0 ? fmt::format(", {}", form.left_lines * 16) : "");
            return {};
        case Op::AwaitSignal: await_signal(out, addresses[0], operands[0]); return {};
        case Op::CopyBox: copy_box(out, form.left_lines, addresses, in_registers(out, operands)); return {};
        case Op::PackPair: return {out.value(Type::U32, "mov.b32 {}", listed(in_registers(out, operands)))};
        case Op::LoadFragments: {
            Operands fragments = fresh(out, Type::U32, 4);
            out.line("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, {}",
                     form.has(MatrixForm::kLeftTurned) ? ".trans" : "", listed(fragments), bracketed(addresses[0]));
            return fragments;
        }
        case Op::MultiplyFragments: return multiply_fragments(out, form.type, operands);
        case Op::MultiplyPanels: return multiply_panels(out, form, addresses, operands);
        default:
            out.line("wgmma.wait_group.sync.aligned {}", instruction.immediate);
            return {operands.begin(), operands.end()};
    }
}

}  // namespace weft::ptx
