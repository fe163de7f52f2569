#include "compiler/targets/cpu/lane_effects.h"

#include <fmt/core.h>

#include "compiler/targets/cpu/addresses.h"
#include "compiler/targets/cpu/arithmetic.h"
#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/cpu/subgroups.h"

namespace weft::cpu {
namespace {

Op combining_op(Op atomic) {
    constexpr Op kOps[] = {Op::Add, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor};
    return kOps[static_cast<int>(atomic) - static_cast<int>(Op::AtomicAdd)];
}

std::string rmw_opcode(Op atomic, Type type) {
    if (atomic == Op::AtomicExchange) return "xchg";
    const Op op = combining_op(atomic);
    const char* prefix = is_float(type) ? "f" : is_unsigned(type) && (op == Op::Min || op == Op::Max) ? "u" : "";
    return fmt::format("{}{}", prefix, info_of(op).name);
}

class Atomic {
  public:
    Atomic(Context& context, const ir::Instruction& atomic)
        : context_(context),
          code_(context.code),
          atomic_(atomic),
          buffer_(context.kernel.buffers[atomic.buffer()]),
          storage_(context.buffers[atomic.buffer()]),
          offset_(atomic.operands[0]),
          guard_(atomic.operands[1]),
          form_{storage_.element, context.width} {}

    Term emit() {
        if (context_.width == 0) return guarded(context_.terms[guard_], [&] { return in_one_thread(); });
        if (context_.is_uniform(guard_))
            return guarded(context_.terms[guard_], [&] { return in_lanes(context_.mask); });
        const Mask mask = context_.narrowed(context_.terms[guard_], Mask::Kind::Some);
        return guarded(code_.any(mask.lanes), [&] { return in_lanes(mask); });
    }

  private:
    Term guarded(const Term& condition, FunctionRef<Term()> body) {
        return code_.either(
            condition, [&] { return Terms{body()}; }, [&] { return Terms{zeros(form_)}; }, Odds::Likely)[0];
    }

    bool is_contended() const { return buffer_.space == ir::Space::Global && !context_.machine.is_single_threaded; }

    Term uniform_address() { return first_address(context_, storage_, offset_); }

    Term in_one_thread() {
        return update(uniform_address(), context_.terms[atomic_.operands[2]], context_.terms[atomic_.operands.back()]);
    }

    Term in_lanes(const Mask& mask) {
        const bool is_used = context_.used[atomic_.result()];
        if (!is_used && atomic_.op <= Op::AtomicXor && context_.is_uniform(offset_) && storage_.pitch == 1 &&
            !(is_float(buffer_.type) && context_.kernel.strict_float)) {
            const Term total = reduce_lanes(context_, combining_op(atomic_.op), atomic_.operands[2], mask);
            update(uniform_address(), total, total);
            return zeros(form_);
        }
        const ScatteredAddress address = scattered_address(context_, storage_, offset_);
        const Term offsets = spilled(address.offsets);
        const Term firsts = spilled(context_.expanded(atomic_.operands[2]));
        const Term lasts = atomic_.operands.size() == 3 ? firsts : spilled(context_.expanded(atomic_.operands[3]));
        const Term results = is_used ? spilled(zeros(form_)) : Term{};
        const auto update_lane = [&](const Term& lane) {
            const Term offset = reloaded(offsets, address.offsets.element(), lane);
            const Term first = reloaded(firsts, form_.element, lane);
            const Term last = atomic_.operands.size() == 3 ? first : reloaded(lasts, form_.element, lane);
            const Term old = update(code_.advance(address.start, form_.element, offset), first, last);
            if (is_used) code_.store(old, code_.advance(results, form_.element, lane));
        };
        for_each_lane(mask, update_lane);
        return is_used ? code_.load(form_, results) : zeros(form_);
    }

    void for_each_lane(const Mask& mask, FunctionRef<void(const Term&)> body) {
        const auto unrolled = [&] {
            for (uint32_t lane = 0; lane < context_.width; ++lane) body(i64(lane));
        };
        // Beside a locked instruction the loop costs nothing.
        if (mask.is_all() && !is_contended()) return unrolled();
        code_.for_each_bit(code_.lane_bits(mask.lanes), body);
    }

    /// Loading a lane from the stack is cheaper than extracting it from a register. A scalar stays as it is.
    Term spilled(const Term& term) {
        if (term.lanes() == 0) return term;
        Term pointer = code_.stack_bytes(term.form.bytes());
        code_.store(term, pointer);
        return pointer;
    }

    Term reloaded(const Term& spill, Element element, const Term& lane) {
        return spill.element() == Element::Pointer ? code_.reload(element, spill, lane) : spill;
    }

    Term update(const Term& address, const Term& expected, const Term& value) {
        if (is_contended()) return locked_update(address, expected, value);
        Term old = code_.load(value.form, address, storage_.alias_tag);
        Term updated = value;
        if (atomic_.op == Op::AtomicCompareExchange) {
            updated = code_.select(code_.binary("icmp eq", as_bits(old), as_bits(expected)), value, old);
        } else if (atomic_.op != Op::AtomicExchange) {
            updated = combine(context_, combining_op(atomic_.op), buffer_.type, old, value);
        }
        code_.store(updated, address, storage_.alias_tag);
        return old;
    }

    Term as_bits(const Term& term) { return code_.bitcast(term, term.form.as_integer()); }

    Term locked_update(const Term& address, const Term& expected, const Term& value) {
        // For a float's minimum or maximum on WebAssembly, LLVM would call the C library.
        const bool is_extreme = atomic_.op == Op::AtomicMin || atomic_.op == Op::AtomicMax;
        if (context_.machine.is_wasm() && is_float(buffer_.type) && is_extreme) return retried_update(address, value);
        if (atomic_.op != Op::AtomicCompareExchange) {
            return code_.instruction(value.form,
                                     fmt::format("atomicrmw {} {}, {} monotonic", rmw_opcode(atomic_.op, buffer_.type),
                                                 address.typed(), value.typed()));
        }
        return compare_exchange(address, expected, value);
    }

    Term retried_update(const Term& address, const Term& value) {
        const Variable latest = code_.variable(code_.load(value.form, address));
        code_.do_while([&] {
            const Term guess = code_.get(latest);
            const Term updated = combine(context_, combining_op(atomic_.op), buffer_.type, guess, value);
            const Term found = compare_exchange(address, guess, updated);
            code_.set(latest, found);
            return code_.binary("icmp ne", as_bits(found), as_bits(guess));
        });
        return code_.get(latest);
    }

    Term compare_exchange(const Term& address, const Term& expected, const Term& value) {
        const Term before = as_bits(expected);
        const Term after = as_bits(value);
        const Term pair = code_.instruction(after.form, fmt::format("cmpxchg {}, {}, {} monotonic monotonic",
                                                                    address.typed(), before.typed(), after.typed()));
        const Term old =
            code_.instruction(after.form, fmt::format("extractvalue {{{}, i1}} {}, 0", after.form.text(), pair.text));
        return code_.bitcast(old, value.form);
    }

    Context& context_;
    Function& code_;
    const ir::Instruction& atomic_;
    const ir::Buffer& buffer_;
    const Storage& storage_;
    const ir::Value offset_;
    const ir::Value guard_;
    const Form form_;
};

/// WebAssembly imports it, since a call through a pointer would need a table.
Term print_function(Context& context) {
    if (!context.machine.is_wasm()) return launch_pointer(context, LaunchPointer::Print);
    Module& module = context.code.module();
    if (module.claim("weft.print")) module.add("declare hidden void @weft.print(ptr, ptr, i32, ptr, ptr)");
    return {{Element::Pointer}, "@weft.print"};
}

}  // namespace

Term emit_atomic(Context& context, const ir::Instruction& atomic) { return Atomic(context, atomic).emit(); }

void emit_print(Context& context, const ir::Instruction& print) {
    Function& code = context.code;
    const auto count = static_cast<int64_t>(print.operands.size());
    const Term format = code.module().add_bytes(context.kernel.formats[print.immediate] + '\0');
    std::string type_bytes;
    for (const ir::Value value : print.operands) {
        type_bytes += static_cast<char>(context.type_of(value) == Type::Index ? Type::I64 : context.type_of(value));
    }
    const Term types = code.module().add_bytes(type_bytes + '\0');
    const Term values = code.stack_bytes(8 * (count + 1));

    const auto print_lane = [&](const Term& lane) {
        for (int64_t i = 0; i < count; ++i) {
            const Type type = context.type_of(print.operands[i]);
            const Term value = context.in_lane(print.operands[i], lane);
            const Term bits = is_float(type) ? code.bitcast(value, value.form.as_integer()) : value;
            code.store(code.resize(bits, Element::I64, is_signed(type)), code.advance(values, Element::I64, i64(i)));
        }
        const Term callee = print_function(context);
        const Term owner = launch_pointer(context, LaunchPointer::PrintContext);
        code.statement(fmt::format("call void {}({}, {}, i32 {}, {}, {})", callee.text, owner.typed(), format.typed(),
                                   count, types.typed(), values.typed()));
    };
    if (context.width == 0) return print_lane(i64(0));
    code.for_each_bit(code.lane_bits(context.mask.lanes), print_lane);
}

}  // namespace weft::cpu
