#include "compiler/targets/cpu/accesses.h"

#include <algorithm>

#include "compiler/targets/cpu/addresses.h"
#include "compiler/targets/cpu/lookups.h"
#include "compiler/targets/cpu/tables.h"
#include "compiler/targets/cpu/vector_memory.h"
#include "compiler/targets/cpu/windows.h"

namespace weft::cpu {
namespace {

class Access {
  public:
    Access(Context& context, const ir::Instruction& instruction)
        : context_(context),
          code_(context.code),
          instruction_(instruction),
          buffer_(context.kernel.buffers[instruction.buffer()]),
          storage_(context.buffers[instruction.buffer()]),
          offset_(instruction.operands[0]),
          guard_(instruction.operands[1]),
          stride_(context.facts[offset_].stride),
          has_scalar_guard_(context.is_uniform(guard_) && context.constant_of(guard_) != 1),
          is_per_lane_(buffer_.space == ir::Space::Private && context.width != 0),
          mask_(context.is_uniform(guard_) ? context.mask
                                           : context.narrowed(context.terms[guard_], Mask::Kind::MaybeNone)) {}

    Terms load() {
        Terms values = context_.is_uniform(offset_) ? load_uniform() : load_spread();
        for (Term& value : values) {
            if (buffer_.type == Type::Bool) value = code_.binary("icmp ne", value, 0);
        }
        return values;
    }

    void store() {
        if (has_scalar_guard_) {
            code_.when(context_.terms[guard_], [&] { store_unguarded(); }, Odds::Likely);
        } else {
            store_unguarded();
        }
    }

  private:
    uint32_t load_count() const { return static_cast<uint32_t>(instruction_.results.size()); }
    Term next(const Term& pointer, size_t elements) {
        return code_.advance(pointer, storage_.element, i64(static_cast<int64_t>(elements * storage_.pitch)));
    }

    Term start() { return first_address(context_, storage_, offset_); }

    /// Whether the guard lets any lane through, where that is in doubt.
    std::optional<Term> any_passes() {
        if (has_scalar_guard_) return context_.terms[guard_];
        return mask_.kind == Mask::Kind::MaybeNone ? std::optional(code_.any(mask_.lanes)) : std::nullopt;
    }

    /// Reads a block of zeros when the guard fails, which needs no branch and lets LLVM move the load.
    Term load_or_zeros(Form form, const Term& address, const std::optional<Term>& passes) {
        if (!passes) return code_.load(form, address, storage_.alias_tag);
        const Term block = code_.module().add_bytes(std::string(form.bytes(), '\0'));
        return code_.load(form, code_.select(*passes, address, block), storage_.alias_tag);
    }

    /// Applies a varying guard to what was loaded without it.
    Term zero_unless_guard(const Term& value) {
        return context_.is_uniform(guard_) ? value : code_.select(context_.terms[guard_], value, zeros(value.form));
    }

    Terms load_uniform() {
        const Form form = {storage_.element, is_per_lane_ ? context_.width : 0};
        const std::optional<Term> passes = any_passes();
        const Term first = start();
        Terms values;
        for (uint32_t i = 0; i < load_count(); ++i) {
            values.push_back(zero_unless_guard(load_or_zeros(form, next(first, i), passes)));
        }
        return values;
    }

    Terms load_spread() {
        if (!has_scalar_guard_) return load_unguarded();
        const Form form = {storage_.element, context_.width};
        if (is_linear() && stride_ == 1 && load_count() == 1 && mask_.is_all()) {
            return {load_or_zeros(form, start(), context_.terms[guard_])};
        }
        return code_.either(
            context_.terms[guard_], [&] { return load_unguarded(); }, [&] { return Terms(load_count(), zeros(form)); },
            Odds::Likely);
    }

    bool is_linear() const { return !context_.is_varying(offset_) && !is_per_lane_; }

    /// Whether every value is converted to, or from, a type of 32 bits or more.
    bool values_are_wide() const {
        const auto is_wide = [&](ir::Value value) {
            if (instruction_.op == Op::Load) return !context_.is_used_as_is[value];
            const ir::Instruction* cast = context_.defined_by(value, Op::Cast);
            return cast != nullptr && bytes_of(context_.type_of(cast->operands[0])) >= 4;
        };
        const ir::Values& values = instruction_.op == Op::Load ? instruction_.results : instruction_.operands;
        return std::all_of(values.begin() + (instruction_.op == Op::Load ? 0 : 2), values.end(), is_wide);
    }

    Terms load_unguarded() {
        if (is_linear())
            return VectorMemory(context_, storage_, mask_, values_are_wide()).load(start(), stride_, load_count());
        if (mask_.kind != Mask::Kind::MaybeNone && !is_per_lane_) {
            if (std::optional<Terms> values = load_without_gather(context_, instruction_, mask_)) return *values;
        }
        if (std::optional<Terms> values = load_from_small_table(context_, instruction_)) {
            for (Term& value : *values) value = zero_unless_guard(value);
            return *values;
        }
        const auto gather = [&] {
            const ScatteredAddress address = scattered_address(context_, storage_, offset_);
            return Gathers(context_, storage_, mask_).gather(address.start, address.offsets, load_count());
        };
        if (const auto address = mask_.kind != Mask::Kind::MaybeNone && !is_per_lane_
                                     ? indexed_address(context_, storage_, offset_)
                                     : std::nullopt) {
            if (auto values = load_through_windows(context_, storage_, *address, mask_, load_count(), gather))
                return *values;
        }
        return gather();
    }

    Term stored(const Term& value) {
        return buffer_.type == Type::Bool ? code_.resize(value, Element::I8, false) : value;
    }

    void store_unguarded() {
        const ir::Values values(instruction_.operands.begin() + 2, instruction_.operands.end());
        if (context_.is_uniform(offset_) && !is_per_lane_) return store_last_lane(values);

        Terms vectors;
        for (const ir::Value value : values) vectors.push_back(stored(context_.vector_of(value)));
        VectorMemory memory(context_, storage_, mask_, values_are_wide());
        if (context_.is_uniform(offset_)) {
            store_own_copies(vectors);
        } else if (!is_linear()) {
            if (mask_.is_all() && !is_per_lane_ && vectors.size() == 1 &&
                store_without_scatter(context_, instruction_, vectors[0]))
                return;
            const ScatteredAddress address = scattered_address(context_, storage_, offset_);
            Gathers(context_, storage_, mask_).scatter(address.start, address.offsets, vectors);
        } else if ((instruction_.flags & ir::flag::kStreaming) != 0 &&
                   stride_ == static_cast<int64_t>(vectors.size())) {
            const uint64_t offset_alignment = alignment_of(context_, offset_) * bytes_of(storage_.element);
            memory.stream(start(), vectors, std::min<uint64_t>(buffer_.alignment, offset_alignment));
        } else {
            memory.store(start(), stride_, vectors);
        }
    }

    void when_any_lane(FunctionRef<void()> body) {
        if (mask_.kind != Mask::Kind::MaybeNone) return body();
        code_.when(code_.any(mask_.lanes), body);
    }

    void store_last_lane(const ir::Values& values) {
        when_any_lane([&] {
            const Term first = start();
            for (size_t i = 0; i < values.size(); ++i) {
                const Term value = context_.is_uniform(values[i])
                                       ? context_.terms[values[i]]
                                       : context_.in_lane(values[i], context_.last_lane(mask_));
                code_.store(stored(value), next(first, i), storage_.alias_tag);
            }
        });
    }

    /// Plain loads and stores, which LLVM can turn into registers.
    void store_own_copies(const Terms& vectors) {
        when_any_lane([&] {
            const Term first = start();
            for (size_t i = 0; i < vectors.size(); ++i) {
                const Term address = next(first, i);
                const Term old = code_.load(vectors[i].form, address, storage_.alias_tag);
                code_.store(code_.select(mask_.lanes, vectors[i], old), address, storage_.alias_tag);
            }
        });
    }

    Context& context_;
    Function& code_;
    const ir::Instruction& instruction_;
    const ir::Buffer& buffer_;
    const Storage& storage_;
    const ir::Value offset_;
    const ir::Value guard_;
    const int64_t stride_;
    const bool has_scalar_guard_;
    const bool is_per_lane_;
    const Mask mask_;
};

}  // namespace

Terms emit_load(Context& context, const ir::Instruction& load) { return Access(context, load).load(); }

void emit_store(Context& context, const ir::Instruction& store) { Access(context, store).store(); }

void emit_prefetch(Context& context, const ir::Instruction& prefetch) {
    if (context.machine.is_wasm() || context.machine.is_thumb()) return;
    Function& code = context.code;
    const Storage& storage = context.buffers[prefetch.buffer()];
    const ir::Value offset = prefetch.operands[0];
    const int64_t lane_bytes =
        std::abs(std::clamp(context.facts[offset].stride, -kLineBytes, kLineBytes)) * bytes_of(storage.element);
    const int64_t lanes_per_line = lane_bytes == 0 ? 1 : std::max<int64_t>(kLineBytes / lane_bytes, 1);
    const int64_t lanes = context.is_uniform(offset) ? 1 : context.width;
    for (int64_t lane = 0; lane < lanes; lane += lanes_per_line) {
        const Term address = context.is_varying(offset)
                                 ? code.advance(storage.pointer, storage.element, context.in_lane(offset, i64(lane)))
                                 : code.advance(first_address(context, storage, offset), storage.element,
                                                i64(lane * context.facts[offset].stride));
        cpu::prefetch(code, address);
    }
}

}  // namespace weft::cpu
