#include "compiler/targets/cpu/emit.h"

#include <algorithm>

#include "compiler/targets/cpu/accesses.h"
#include "compiler/targets/cpu/arithmetic.h"
#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/cpu/control.h"
#include "compiler/targets/cpu/dot_products.h"
#include "compiler/targets/cpu/lane_effects.h"
#include "compiler/targets/cpu/subgroups.h"
#include "support/check.h"

namespace weft::cpu {
namespace {

class Emitter {
  public:
    Emitter(const ir::Kernel& kernel, const Machine& machine)
        : module_(machine.is_thumb(), machine.is_wasm()), code_(module_), context_(kernel, machine, code_) {
        module_.unused_low_bytes = machine.unused_low_bytes;
    }

    EmittedKernel run(bool flushes_subnormals) {
        context_.launch = code_.parameter({Element::Pointer});
        for (int axis = 0; axis < 3; ++axis) group_id_.push_back(code_.parameter({Element::I32}));
        const uint64_t static_shared_bytes = place_buffers(context_, code_.parameter({Element::Pointer}));
        flushes_subnormals ? emit_flushing(context_.kernel.body) : emit_body(context_.kernel.body);
        // Streaming stores are not ordered with the store that tells another thread that the group is done.
        if (context_.has_streamed) code_.intrinsic({}, "x86.sse.sfence", {});
        code_.finish("dso_local", context_.kernel.name, {}, "");
        return {module_.finish(), static_shared_bytes, polls_interrupt_};
    }

  private:
    void emit_body(const ir::Region& body) {
        polls_interrupt_ = code_.leavable([&] { emit(body); });
    }

    void emit(const ir::Region& region) {
        for (const ir::Instruction& instruction : region.body) {
            const Terms results = results_of(instruction);
            for (size_t i = 0; i < results.size(); ++i) {
                const ir::Value value = instruction.results[i];
                context_.terms[value] =
                    context_.is_varying(value) ? code_.splat(results[i], context_.width) : results[i];
                if (pinned_.contains(value)) context_.terms[value] = pin(context_.terms[value]);
            }
        }
    }

    /// Where a loop's totals all but fill the registers, LLVM would start every load first, and spill.
    void find_pinned(const ir::Instruction& loop) {
        const Machine& machine = context_.machine;
        if (loop.op != Op::For || !machine.is_x86() || context_.width * 4 < machine.vector_bytes) return;
        const ir::Region& body = loop.regions[0];
        const auto is_total = [&](ir::Value value) {
            return context_.is_varying(value) && bytes_of(context_.type_of(value)) == 4 &&
                   context_.definitions[value] != nullptr;
        };
        const auto is_flat = [](const ir::Instruction& inner) { return inner.regions.empty(); };
        const size_t registers = body.yields.size() * context_.width * 4 / machine.vector_bytes;
        if (registers * 2 > machine.vector_registers && registers < machine.vector_registers &&
            std::ranges::all_of(body.yields, is_total) && std::ranges::all_of(body.body, is_flat))
            pinned_.insert(body.yields.begin(), body.yields.end());
    }

    /// No later load can start before the value is ready.
    Term pin(const Term& value) {
        return code_.in_pieces(value, context_.machine.vector_bytes / 4, [&](const Term& piece) {
            return code_.instruction(piece.form, "call " + piece.form.text() + R"( asm sideeffect "", "=v,0"()" +
                                                     piece.typed() + ") nounwind");
        });
    }

    void emit_flushing(const ir::Region& region) {
        constexpr int64_t kFlushToZero = 0x8000;
        const Term saved = code_.stack_bytes(4);
        const Term changed = code_.stack_bytes(4);
        code_.intrinsic({}, "x86.sse.stmxcsr", {saved});
        code_.store(code_.binary("or", code_.load({Element::I32}, saved), kFlushToZero), changed);
        code_.intrinsic({}, "x86.sse.ldmxcsr", {changed});
        emit_body(region);
        code_.intrinsic({}, "x86.sse.ldmxcsr", {saved});
    }

    Terms results_of(const ir::Instruction& instruction) {
        switch (info_of(instruction.op).op_class) {
            case OpClass::Leaf: return {leaf(instruction)};
            case OpClass::Scalar: return {emit_arithmetic(context_, instruction)};
            case OpClass::Pure: return {emit_dot_product(context_, instruction)};
            case OpClass::Memory: return emit_load(context_, instruction);
            case OpClass::Effect: return effect(instruction);
            case OpClass::Subgroup: return {emit_subgroup(context_, instruction)};
            case OpClass::Control:
                find_pinned(instruction);
                return emit_control(context_, instruction, [&](const ir::Region& inner) { emit(inner); });
            default: WEFT_UNREACHABLE("an operation was not lowered");
        }
    }

    Term leaf(const ir::Instruction& instruction) {
        const uint64_t immediate = instruction.immediate;
        switch (instruction.op) {
            case Op::Const: return constant({context_.type_of(instruction.result()), immediate});
            case Op::Parameter: return kernel_parameter(context_, immediate);
            case Op::GroupId: return group_id_[immediate];
            case Op::GridSize: return grid_size(context_, immediate);
            case Op::LocalId:
            case Op::SubgroupLane: return i32(0);
            case Op::SubgroupSize: return i32(std::max(context_.width, 1U));
            default: WEFT_UNREACHABLE("a stride was not resolved");
        }
    }

    Terms effect(const ir::Instruction& instruction) {
        switch (instruction.op) {
            case Op::Store: emit_store(context_, instruction); return {};
            case Op::Prefetch: emit_prefetch(context_, instruction); return {};
            case Op::Print: emit_print(context_, instruction); return {};
            case Op::Barrier:
                // Lanes are in step already. Outside them, it orders this group's accesses as other groups see them.
                if (context_.width == 0 && !context_.machine.is_single_threaded) code_.statement("fence acq_rel");
                return {};
            default: return {emit_atomic(context_, instruction)};
        }
    }

    Module module_;
    Function code_;
    Context context_;
    Terms group_id_;
    std::set<ir::Value> pinned_;
    bool polls_interrupt_ = false;
};

}  // namespace

EmittedKernel emit_kernel(const ir::Kernel& kernel, const Machine& machine, bool flushes_subnormals) {
    return Emitter(kernel, machine).run(flushes_subnormals);
}

}  // namespace weft::cpu
