#include "compiler/targets/cpu/lookups.h"

#include <bit>

#include <algorithm>
#include "compiler/targets/cpu/addresses.h"
#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/cpu/vector_memory.h"

namespace weft::cpu {
namespace {

/// A linear `i32` that rises from lane to lane, and does not wrap on the way.
bool rises(const Context& context, ir::Value value) {
    const ir::Facts& facts = context.facts[value];
    if (context.type_of(value) != Type::I32 || facts.spread != ir::Spread::Linear) return false;
    if (facts.stride < 1 || facts.stride > kMaxShuffledStride) return false;
    const ir::Instruction* definition = context.definitions[value];
    return facts.low > INT32_MIN / 2 || facts.high < INT32_MAX / 2 ||
           (definition != nullptr && (definition->flags & ir::flag::kPlain) != 0);
}

/// The value inside any number of `min`s and `max`es with uniform ones.
ir::Value unclamped(const Context& context, ir::Value value) {
    const ir::Instruction* definition = context.definitions[value];
    if (definition == nullptr || (definition->op != Op::Min && definition->op != Op::Max)) return value;
    if (context.is_uniform(definition->operands[1])) return unclamped(context, definition->operands[0]);
    return context.is_uniform(definition->operands[0]) ? unclamped(context, definition->operands[1]) : value;
}

class Lookup {
  public:
    Lookup(Context& context, const ir::Instruction& load, const Mask& mask, IndexedAddress address)
        : context_(context),
          code_(context.code),
          storage_(context.buffers[load.buffer()]),
          mask_(mask),
          address_(std::move(address)),
          count_(static_cast<uint32_t>(load.results.size())) {}

    std::optional<Terms> load() {
        if (std::abs(address_.scale) > kMaxShuffledStride || address_.scale == 0) return std::nullopt;
        const ir::Value inner = unclamped(context_, address_.index);
        if (inner != address_.index && rises(context_, inner)) return load_clamped(inner);

        const ir::Instruction* definition = context_.definitions[address_.index];
        const uint64_t divisor = definition != nullptr ? divisor_of(*definition) : 0;
        if (!std::has_single_bit(divisor) || divisor >= context_.width || !mask_.is_all()) return std::nullopt;
        const ir::Value dividend = definition->operands[0];
        if (!rises(context_, dividend) || context_.facts[dividend].stride != 1) return std::nullopt;
        return load_divided(dividend, static_cast<uint32_t>(divisor));
    }

  private:
    uint64_t divisor_of(const ir::Instruction& instruction) const {
        if (instruction.op != Op::Div && instruction.op != Op::Shr) return 0;
        const auto operand = static_cast<uint64_t>(context_.constant_of(instruction.operands[1]).value_or(0));
        if (instruction.op == Op::Div) return operand;
        return operand < 31 ? uint64_t{1} << operand : 0;
    }

    Term element_at(const Term& index) {
        const Term offset = code_.binary("mul", code_.resize(index, context_.address_element(), true), address_.scale);
        return code_.advance(address_.start, storage_.element, offset);
    }

    Term clamped_in_lane(ir::Value value, ir::Value inner, const Term& lane) {
        if (value == inner || context_.is_uniform(value)) return context_.in_lane(value, lane);
        const ir::Instruction& limit = *context_.definitions[value];
        const Term a = clamped_in_lane(limit.operands[0], inner, lane);
        const Term b = clamped_in_lane(limit.operands[1], inner, lane);
        return code_.elementwise(limit.op == Op::Min ? "smin" : "smax", {a, b});
    }

    /// The lanes that the clamp moved up read what the first lane reads; those that it moved down, the last.
    Terms load_clamped(ir::Value inner) {
        const Term before = context_.vector_of(inner);
        const Term& after = context_.terms[address_.index];
        const Term unmoved = code_.binary("icmp eq", before, after);
        const Term raised = code_.binary("icmp slt", before, after);
        const Mask middle = {Mask::Kind::MaybeNone, code_.binary("and", mask_.lanes, unmoved)};
        const int64_t stride = context_.facts[inner].stride * address_.scale;
        Terms values = VectorMemory(context_, storage_, middle).load(element_at(context_.terms[inner]), stride, count_);

        const Term first = element_at(clamped_in_lane(address_.index, inner, context_.first_lane(mask_)));
        const Term last = element_at(clamped_in_lane(address_.index, inner, context_.last_lane(mask_)));
        for (uint32_t i = 0; i < count_; ++i) {
            const Term low =
                code_.load({storage_.element}, code_.advance(first, storage_.element, i64(i)), storage_.alias_tag);
            const Term high =
                code_.load({storage_.element}, code_.advance(last, storage_.element, i64(i)), storage_.alias_tag);
            values[i] = code_.select(unmoved, values[i], code_.select(raised, low, high));
        }
        return values;
    }

    /// Each run of `divisor` lanes reads at most two elements: that of its first lane and that of its last.
    Terms load_divided(ir::Value dividend, uint32_t divisor) {
        const uint32_t width = context_.width;
        const Term& base = context_.terms[dividend];
        VectorMemory memory(context_, storage_, Mask::all(width / divisor));
        const auto load_from = [&](uint32_t lane) {
            const Term index = code_.binary("ashr", code_.binary("add", base, lane), std::countr_zero(divisor));
            return memory.load(element_at(index), address_.scale, count_);
        };
        const auto repeated = [&](const Term& runs) {
            return code_.shuffle(runs, width, [&](int64_t lane) { return lane / divisor; });
        };
        Terms values = load_from(0);
        const bool is_aligned = alignment_of(context_, dividend) >= divisor;
        const Terms lasts = is_aligned ? values : load_from(divisor - 1);
        for (uint32_t i = 0; i < count_; ++i) {
            if (is_aligned) {
                values[i] = repeated(values[i]);
            } else if (divisor == 2) {
                values[i] = code_.shuffle(values[i], lasts[i], width,
                                          [&](int64_t lane) { return lane / 2 + lane % 2 * (width / 2); });
            } else {
                const Form form = Form{storage_.element, width}.as_integer();
                const Term room = constant_vector(form, [&](int64_t lane) { return divisor - lane % divisor; });
                const Term phase = code_.resize(code_.binary("and", base, divisor - 1), form.element, false);
                const Term from_first = repeated(values[i]);
                const Term from_last = repeated(lasts[i]);
                values[i] = code_.select(code_.binary("icmp slt", phase, room), from_first, from_last);
            }
        }
        return values;
    }

    Context& context_;
    Function& code_;
    const Storage& storage_;
    const Mask& mask_;
    const IndexedAddress address_;
    const uint32_t count_;
};

/// A fixed pattern within two vectors, such as a butterfly's, is two loads and a shuffle. Both loads lie between the
/// lanes' own elements.
std::optional<Terms> load_shuffled(Context& context, const ir::Instruction& load) {
    const Storage& storage = context.buffers[load.buffer()];
    const auto address = patterned_address(context, storage, load.operands[0]);
    if (!address) return std::nullopt;
    const auto [lowest, highest] = std::ranges::minmax(address->steps);
    const int64_t span = highest - lowest + 1;
    if (span > int64_t{4} * context.width) return std::nullopt;
    const auto length = static_cast<uint32_t>(std::bit_floor(static_cast<uint64_t>(span)));
    Function& code = context.code;
    Terms values;
    for (int64_t i = 0; i < std::ssize(load.results); ++i) {
        const auto part_at = [&](int64_t first) {
            return code.load({storage.element, length}, code.advance(address->start, storage.element, i64(first + i)),
                             storage.alias_tag);
        };
        const Term low = part_at(lowest);
        const Term high = span == length ? low : part_at(highest + 1 - length);
        values.push_back(code.shuffle(low, high, context.width, [&, first = lowest](int64_t lane) {
            const int64_t place = address->steps[lane] - first;
            return place < length ? place : place + int64_t{2} * length - span;
        }));
    }
    return values;
}

}  // namespace

std::optional<Terms> load_without_gather(Context& context, const ir::Instruction& load, const Mask& mask) {
    if (auto values = mask.is_all() && !context.machine.is_thumb() ? load_shuffled(context, load) : std::nullopt)
        return values;
    std::optional<IndexedAddress> address = indexed_address(context, context.buffers[load.buffer()], load.operands[0]);
    return address ? Lookup(context, load, mask, *std::move(address)).load() : std::nullopt;
}

bool store_without_scatter(Context& context, const ir::Instruction& store, const Term& value) {
    const Storage& storage = context.buffers[store.buffer()];
    // Before AVX-512, a masked store is slow on AMD's processors.
    const auto address =
        context.machine.has_mask_registers ? patterned_address(context, storage, store.operands[0]) : std::nullopt;
    if (!address) return false;
    const std::vector<int64_t>& steps = address->steps;
    const auto [lowest, highest] = std::ranges::minmax(steps);
    if (highest - lowest >= int64_t{4} * context.width) return false;
    Function& code = context.code;
    for (int64_t first = lowest; first <= highest; first += context.width) {
        // Of several lanes with one place, the last wins.
        const auto lane_at = [&](int64_t place) {
            return std::find(steps.rbegin(), steps.rend(), first + place).base() - steps.begin() - 1;
        };
        const Term lanes =
            constant_vector({Element::I1, context.width}, [&](int64_t place) { return lane_at(place) >= 0 ? 1 : 0; });
        code.intrinsic(
            {}, "masked.store." + value.form.mangled() + ".p0",
            {code.shuffle(value, context.width, lane_at), code.advance(address->start, storage.element, i64(first)),
             i32(bytes_of(storage.element)), lanes},
            storage.alias_tag);
    }
    return true;
}

}  // namespace weft::cpu
