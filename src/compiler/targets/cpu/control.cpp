#include "compiler/targets/cpu/control.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "compiler/targets/cpu/interrupts.h"

namespace weft::cpu {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Value;
using ir::Values;

/// Arithmetic up to this long costs less than a branch around it.
constexpr size_t kMaxSpeculated = 24;
/// A guarded region up to this long gets a second copy, for when all lanes pass.
constexpr size_t kMaxDuplicated = 600;

/// LLVM's strength reduction saves a short loop an instruction or two. In a loop with more accesses than this it takes
/// half the compile time, and often runs out of registers for its pointers; so it is not shown the counter.
constexpr size_t kMaxStrengthReduced = 6;

size_t size_of(const Region& region) {
    size_t size = 0;
    ir::walk(region, [&](const Instruction& instruction) { size += instruction.op == Op::Const ? 0 : 1; });
    return size;
}

bool is_speculable(const Region& region) {
    return size_of(region) <= kMaxSpeculated &&
           std::all_of(region.body.begin(), region.body.end(), [](const Instruction& instruction) {
               return info_of(instruction.op).op_class <= OpClass::Scalar;
           });
}

size_t access_count(const Region& region) {
    size_t count = 0;
    ir::walk(region, [&](const Instruction& instruction) { count += is_access(instruction.op) ? 1 : 0; });
    return count;
}

class Control {
  public:
    Control(Context& context, const Instruction& control, FunctionRef<void(const Region&)> emit_region)
        : context_(context), code_(context.code), control_(control), emit_region_(emit_region) {}

    Terms emit() {
        switch (control_.op) {
            case Op::If: return context_.is_uniform(control_.operands[0]) ? uniform_if() : divergent_if();
            case Op::For: return for_loop();
            case Op::While: return while_loop();
            default: return lanes();
        }
    }

  private:
    /// `source` in the form in which `target` is held.
    Term held_as(Value target, Value source) const {
        return context_.is_varying(target) ? context_.vector_of(source) : context_.terms[source];
    }

    Terms run(const Region& region) {
        emit_region_(region);
        Terms yields;
        for (size_t i = 0; i < region.yields.size(); ++i)
            yields.push_back(held_as(control_.results[i], region.yields[i]));
        return yields;
    }

    Terms run_under(Mask mask, const Region& region) {
        Mask outer = std::exchange(context_.mask, std::move(mask));
        Terms yields = run(region);
        context_.mask = std::move(outer);
        return yields;
    }

    Terms lanes() {
        const Region& body = control_.regions[0];
        const Value count = control_.operands[0];
        const auto width = static_cast<uint32_t>(control_.immediate);
        context_.width = width;
        context_.lane = body.arguments[0];
        context_.terms[context_.lane] = i32(0);
        // WebAssembly names no registers.
        if (!context_.machine.is_wasm() && 2 * most_carried_registers() >= context_.machine.vector_registers)
            vacate_registers();
        const bool is_full = context_.facts[count].low >= width || width == 1;
        Terms yields =
            run_under(is_full ? Mask::all(width) : context_.leading_mask(context_.terms[count], width), body);
        context_.width = 0;
        return yields;
    }

    uint32_t most_carried_registers() const {
        uint32_t most = 0;
        ir::walk(control_.regions[0], [&](const Instruction& loop) {
            uint32_t bytes = 0;
            for (const Value result : loop.results) {
                if (loop.op == Op::For && context_.is_varying(result))
                    bytes += context_.width * bytes_of(context_.type_of(result));
            }
            most = std::max(most, bytes / context_.machine.vector_bytes);
        });
        return most;
    }

    /// LLVM hoists the constants of neighbouring regions over this one, and would then rather shuffle accumulators
    /// between registers on every turn of a loop than give them up.
    void vacate_registers() {
        const Machine& machine = context_.machine;
        const char* prefix = machine.is_x86() ? "xmm" : machine.is_thumb() ? "q" : "v";
        std::string clobbers;
        for (uint32_t i = 0; i < machine.vector_registers; ++i) {
            clobbers += fmt::format("{}~{{{}{}}}", i == 0 ? "" : ",", prefix, i);
        }
        code_.statement(fmt::format(
            R"(call void asm sideeffect "", "{}"() nounwind willreturn memory(inaccessiblemem: readwrite))", clobbers));
    }

    Terms uniform_if() {
        return code_.either(
            context_.terms[control_.operands[0]], [&] { return run(control_.regions[0]); },
            [&] { return run(control_.regions[1]); });
    }

    /// Compares linear values only, so that all lanes agree except in the few vectors that straddle a bound.
    bool is_bounds_test(Value condition, int depth = 8) const {
        if (context_.is_uniform(condition)) return true;
        const Instruction* definition = context_.definitions[condition];
        if (definition == nullptr || depth == 0 || !is_scalar(definition->op)) return false;
        const Values& operands = definition->operands;
        if (definition->op == Op::Lt || definition->op == Op::Le) {
            return !context_.is_varying(operands[0]) && !context_.is_varying(operands[1]);
        }
        return std::all_of(operands.begin(), operands.end(), [&](Value operand) {
            return context_.type_of(operand) == Type::Bool && is_bounds_test(operand, depth - 1);
        });
    }

    Terms divergent_if() {
        const Term condition = context_.terms[control_.operands[0]];
        const size_t larger = size_of(control_.regions[1]) > size_of(control_.regions[0]) ? 1 : 0;
        const Region& main = control_.regions[larger];
        if (!context_.mask.is_all() || !is_bounds_test(control_.operands[0]) || access_count(main) == 0 ||
            size_of(main) > kMaxDuplicated) {
            return masked_if(condition);
        }
        return code_.either(
            code_.all(larger == 0 ? condition : code_.invert(condition)), [&] { return run(main); },
            [&] { return masked_if(condition); }, Odds::Likely);
    }

    Terms masked_if(const Term& condition) {
        Terms results = masked_arm(condition, control_.regions[0]);
        const Terms others = masked_arm(code_.invert(condition), control_.regions[1]);
        for (size_t i = 0; i < results.size(); ++i) results[i] = code_.select(condition, results[i], others[i]);
        return results;
    }

    Terms masked_arm(const Term& condition, const Region& arm) {
        if (is_speculable(arm)) return run(arm);
        const Mask mask = context_.narrowed(condition, Mask::Kind::Some);
        const auto skipped = [&] {
            Terms nothing;
            for (const Value result : control_.results) {
                nothing.push_back(zeros({element_of(context_.type_of(result)), context_.width}));
            }
            return nothing;
        };
        return code_.either(code_.any(mask.lanes), [&] { return run_under(mask, arm); }, skipped);
    }

    /// Without mask registers, LLVM would squeeze a vector of `i1` into 16 bytes on each turn of a loop.
    Term to_carried(const Term& term) {
        if (term.element() != Element::I1 || term.lanes() == 0 || context_.machine.has_mask_registers) return term;
        return code_.resize(term, term.lanes() <= context_.machine.vector_bytes / 2 ? Element::I32 : Element::I8, true);
    }

    Term from_carried(const Variable& variable, Type type) {
        const Term term = code_.get(variable);
        return type == Type::Bool && term.element() != Element::I1 ? code_.binary("icmp slt", term, 0) : term;
    }

    void start_carrying(size_t first_operand) {
        for (size_t i = 0; i < control_.results.size(); ++i) {
            carried_.push_back(
                code_.variable(to_carried(held_as(control_.results[i], control_.operands[first_operand + i]))));
        }
    }

    Terms carried_values() {
        Terms values;
        for (size_t i = 0; i < carried_.size(); ++i) {
            values.push_back(from_carried(carried_[i], context_.type_of(control_.results[i])));
        }
        return values;
    }

    void bind_carried(const Region& region) {
        const Terms values = carried_values();
        const size_t first = region.arguments.size() - values.size();
        for (size_t i = 0; i < values.size(); ++i) context_.terms[region.arguments[first + i]] = values[i];
    }

    /// One turn of a loop. Lanes that have left it keep the values that are used after it.
    void take_turn(const Region& body, const std::optional<Term>& active) {
        bind_carried(body);
        const Terms yields = active ? run_under({Mask::Kind::Some, *active}, body) : run(body);
        for (size_t i = 0; i < yields.size(); ++i) {
            const Term next = to_carried(yields[i]);
            const bool keeps = active && context_.used[control_.results[i]];
            code_.set(carried_[i], keeps ? code_.select(*active, next, code_.get(carried_[i])) : next);
        }
        // Last, since LLVM hoists no load from behind a way out of the loop.
        if (!stretch_turns_ && turns_between_polls(context_, control_)) poll_interrupt(context_);
    }

    Terms for_loop() {
        const auto is_uniform = [&](Value value) { return context_.is_uniform(value); };
        start_carrying(3);
        if (std::all_of(control_.operands.begin(), control_.operands.begin() + 3, is_uniform)) {
            uniform_for();
        } else {
            divergent_for();
        }
        return carried_values();
    }

    void uniform_for() {
        const Region& body = control_.regions[0];
        const Term begin = context_.address_base(control_.operands[0]);
        const Term end = context_.address_base(control_.operands[1]);
        const Term step = context_.address_base(control_.operands[2]);
        const Variable position = code_.variable(begin);
        if (const auto turns = turns_between_polls(context_, control_); turns > 1) stretch_turns_ = turns;
        const auto turn = [&](const Term& limit) {
            const Term counter = code_.get(position);
            // On WebAssembly it would also take the displacements out of the accesses.
            const bool hides = context_.machine.is_wasm() || access_count(body) > kMaxStrengthReduced;
            const Term shown = hides ? code_.opaque(counter) : counter;
            context_.wide_counters[body.arguments[0]] = shown;
            context_.terms[body.arguments[0]] = code_.convert("trunc nsw", shown, Element::I32);
            take_turn(body, std::nullopt);
            const Term next = code_.binary("add nsw", counter, step);
            code_.set(position, next);
            return code_.binary("icmp slt", next, limit);
        };
        // A long loop runs in stretches with a poll between them, so that each turn stays as it is.
        const auto stretch = [&] {
            if (!stretch_turns_) return turn(end);
            const Term reach =
                code_.binary("add nsw", code_.get(position), code_.binary("mul nsw", step, *stretch_turns_));
            const Term limit = code_.elementwise("smin", {reach, end});
            code_.do_while([&] { return turn(limit); });
            poll_interrupt(context_);
            return code_.binary("icmp slt", code_.get(position), end);
        };
        code_.when(code_.binary("icmp slt", begin, end), [&] { code_.do_while(stretch); }, Odds::Likely);
    }

    void divergent_for() {
        const Region& body = control_.regions[0];
        const Value counter = body.arguments[0];
        Term& current = context_.terms[counter];
        current = held_as(counter, control_.operands[0]);
        const Variable position = code_.variable(current);
        const auto goes_on = [&] {
            const Term end = context_.expanded(control_.operands[1]);
            return code_.binary("icmp slt", context_.expanded(counter), end);
        };
        const Term entering = context_.narrowed(goes_on(), Mask::Kind::Some).lanes;
        const Variable running = code_.variable(to_carried(entering));
        const auto turn = [&] {
            const Term active = from_carried(running, Type::Bool);
            current = code_.get(position);
            take_turn(body, active);
            current = code_.binary("add", current, context_.expanded(control_.operands[2]));
            code_.set(position, current);
            const Term staying = code_.binary("and", active, goes_on());
            code_.set(running, to_carried(staying));
            return code_.any(staying);
        };
        code_.when(code_.any(entering), [&] { code_.do_while(turn); });
    }

    Terms while_loop() {
        const Region& test = control_.regions[0];
        const Region& body = control_.regions[1];
        start_carrying(0);
        const auto condition = [&] {
            bind_carried(test);
            emit_region_(test);
            return context_.terms[test.yields[0]];
        };
        if (context_.is_uniform(test.yields[0])) {
            code_.while_loop(condition, [&] { take_turn(body, std::nullopt); });
            return carried_values();
        }
        const Mask outer = context_.mask;
        const Variable running = code_.variable(to_carried(outer.lanes));
        Term active;
        const auto any_stays = [&] {
            context_.mask = {Mask::Kind::Some, from_carried(running, Type::Bool)};
            active = context_.narrowed(condition(), Mask::Kind::Some).lanes;
            code_.set(running, to_carried(active));
            return code_.any(active);
        };
        if (is_speculable(body)) {
            // One turn too many buys a loop of one block, in which the mask stays as the comparison left it.
            code_.do_while([&] {
                Term again = any_stays();
                take_turn(body, active);
                return again;
            });
        } else {
            code_.while_loop(any_stays, [&] { take_turn(body, active); });
        }
        context_.mask = outer;
        return carried_values();
    }

    Context& context_;
    Function& code_;
    const Instruction& control_;
    FunctionRef<void(const Region&)> emit_region_;
    std::vector<Variable> carried_;
    std::optional<int64_t> stretch_turns_;  ///< Of a loop that polls between stretches, and not in each turn.
};

}  // namespace

Terms emit_control(Context& context, const Instruction& control, FunctionRef<void(const Region&)> emit_region) {
    return Control(context, control, emit_region).emit();
}

}  // namespace weft::cpu
