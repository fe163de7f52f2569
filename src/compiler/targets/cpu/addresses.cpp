#include "compiler/targets/cpu/addresses.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace weft::cpu {
namespace {

constexpr int64_t kMaxFactor = INT32_MAX;
constexpr int64_t kStencilReach = 16;

struct Summand {
    ir::Value value = 0;
    int64_t scale = 1;
};

using Sum = std::vector<Summand>;

/// Writes values as sums of others, as far as the arithmetic cannot wrap.
class Splitter {
  public:
    /// `deep` also looks inside 32-bit sums. Their parts may have wider ranges than they do.
    Splitter(const Context& context, bool deep) : context_(context), deep_(deep) {}

    Sum split(const Sum& whole) {
        for (const auto& [value, scale] : whole) add(value, scale);
        std::erase_if(parts_, [](const Summand& part) { return part.scale == 0; });
        return std::move(parts_);
    }

  private:
    void add(ir::Value value, int64_t scale) {
        if (budget_-- > 0 && add_parts(value, scale)) return;
        const auto same =
            std::find_if(parts_.begin(), parts_.end(), [&](const Summand& part) { return part.value == value; });
        if (same == parts_.end()) {
            parts_.push_back({value, scale});
        } else {
            same->scale += scale;
        }
    }

    bool add_parts(ir::Value value, int64_t scale) {
        const ir::Instruction* definition = context_.definitions[value];
        if (definition == nullptr || !is_scalar(definition->op)) return false;
        const Type type = context_.type_of(value);
        const bool is_exact =
            type == Type::Index || (deep_ && type == Type::I32 && (definition->flags & ir::flag::kPlain) != 0);
        const ir::Value a = definition->operands.front();
        const ir::Value b = definition->operands.back();
        switch (definition->op) {
            case Op::Cast: {
                const Type from = context_.type_of(a);
                const bool widens = is_integer(from) && bytes_of(from) < bytes_of(type) && is_signed(type);
                return (widens || (is_exact && from == Type::Index)) && add_scaled(a, scale, 1);
            }
            case Op::Add: return is_exact && add_scaled(a, scale, 1) && add_scaled(b, scale, 1);
            case Op::Sub: return is_exact && add_scaled(a, scale, 1) && add_scaled(b, scale, -1);
            case Op::Mul:
                return is_exact &&
                       (add_scaled(a, scale, context_.constant_of(b)) || add_scaled(b, scale, context_.constant_of(a)));
            default: return false;
        }
    }

    /// Never fails for a factor of 1 or -1.
    bool add_scaled(ir::Value value, int64_t scale, std::optional<int64_t> factor) {
        if (!factor || *factor < -kMaxFactor || *factor > kMaxFactor) return false;
        if (std::abs(*factor) > 1 && std::abs(*factor * scale) > kMaxFactor) return false;
        add(value, *factor * scale);
        return true;
    }

    const Context& context_;
    const bool deep_;
    int budget_ = 128;  ///< Values may be shared, so a sum can have exponentially many parts.
    Sum parts_;
};

/// Takes the summands that differ between lanes out of `sum`.
Sum take_spread(const Context& context, Sum& sum) {
    const auto spread = std::stable_partition(sum.begin(), sum.end(),
                                              [&](const Summand& part) { return context.is_uniform(part.value); });
    Sum taken(spread, sum.end());
    sum.erase(spread, sum.end());
    return taken;
}

/// Lane 0's address, for summands that are not varying. What changes least is added first, so that LLVM hoists a
/// pointer out of each loop; constants come last, where they become displacements.
Term address_of(Context& context, const Storage& storage, const Sum& sum) {
    Function& code = context.code;
    Sum parts = Splitter(context, true).split(sum);
    std::sort(parts.begin(), parts.end(), [&](const Summand& a, const Summand& b) {
        return std::tie(context.loop_depths[a.value], a.value) < std::tie(context.loop_depths[b.value], b.value);
    });
    // WebAssembly has no negative displacements, so a stencil's are made positive. The stack's arrays stay plain, for
    // LLVM to keep in registers.
    const int64_t bias = context.machine.is_wasm() && !storage.is_on_stack ? kStencilReach : 0;
    Term address = code.advance(storage.pointer, storage.element, i64(-bias));
    uint64_t displacement = bias;
    for (const auto& [value, scale] : parts) {
        if (const std::optional<int64_t> known = context.constant_of(value)) {
            displacement += static_cast<uint64_t>(*known) * static_cast<uint64_t>(scale);
        } else if (value != context.lane || context.width == 0) {
            const Term base = context.address_base(value);
            address = code.advance(address, storage.element, scale == 1 ? base : code.binary("mul", base, scale));
        }
    }
    return code.advance(address, storage.element, i64(static_cast<int64_t>(displacement)));
}

Term in_each_lane(Context& context, const Sum& sum, Element element) {
    Function& code = context.code;
    std::optional<Term> total;
    for (const auto& [value, scale] : sum) {
        Term term = code.resize(context.expanded(value), element, is_signed(context.type_of(value)));
        if (scale != 1) term = code.binary("mul", term, scale);
        total = total ? code.binary("add", *total, term) : term;
    }
    return code.splat(total.value_or(integer({element}, 0)), context.width);
}

/// Returns a value in one lane, if it depends on nothing but the lane.
std::optional<Scalar> known_in_lane(const Context& context, ir::Value value, int64_t lane, int& budget) {
    const Type type = context.type_of(value);
    if (value == context.lane) return Scalar::of_int(type, lane);
    const ir::Instruction* definition = context.definitions[value];
    if (definition == nullptr || is_float(type) || --budget < 0) return std::nullopt;
    if (definition->op == Op::Const) return Scalar{type, definition->immediate};
    if (!is_scalar(definition->op)) return std::nullopt;
    std::vector<Scalar> operands;
    for (const ir::Value operand : definition->operands) {
        const auto known = known_in_lane(context, operand, lane, budget);
        if (!known) return std::nullopt;
        operands.push_back(*known);
    }
    return evaluate(definition->op, type, operands);
}

bool fits_i32(const Context& context, const Sum& sum) {
    double low = 0;
    double high = 0;
    for (const auto& [value, scale] : sum) {
        const double a = static_cast<double>(context.facts[value].low) * static_cast<double>(scale);
        const double b = static_cast<double>(context.facts[value].high) * static_cast<double>(scale);
        if (std::max(std::abs(a), std::abs(b)) > 0x1p40) return false;
        low += std::min(a, b);
        high += std::max(a, b);
    }
    return low >= INT32_MIN && high <= INT32_MAX;
}

}  // namespace

Term first_address(Context& context, const Storage& storage, ir::Value offset) {
    return address_of(context, storage, {{offset, storage.pitch}});
}

ScatteredAddress scattered_address(Context& context, const Storage& storage, ir::Value offset) {
    Function& code = context.code;
    if (storage.pitch != 1) {
        const Term rows = code.binary("mul", wrapped_offsets(context, offset, Element::I32), storage.pitch);
        return {storage.pointer,
                code.binary("add", rows, constant_vector(rows.form, [](int64_t lane) { return lane; }))};
    }
    Sum uniform = Splitter(context, false).split({{offset, 1}});
    const Sum spread = take_spread(context, uniform);
    const bool is_narrow = fits_i32(context, spread);
    if (!is_narrow && (context.kernel.small_indices || storage.padding != 0 || fits_i32(context, {{offset, 1}}))) {
        // Only the whole is known to fit, so its parts must wrap together.
        return {storage.pointer, wrapped_offsets(context, offset, Element::I32)};
    }
    return {address_of(context, storage, uniform),
            in_each_lane(context, spread, is_narrow ? Element::I32 : context.address_element())};
}

std::optional<IndexedAddress> indexed_address(Context& context, const Storage& storage, ir::Value offset) {
    Sum uniform = Splitter(context, true).split({{offset, 1}});
    const Sum spread = take_spread(context, uniform);
    if (spread.size() != 1 || storage.pitch != 1) return std::nullopt;
    return IndexedAddress{address_of(context, storage, uniform), spread[0].value, spread[0].scale};
}

std::optional<PatternedAddress> patterned_address(Context& context, const Storage& storage, ir::Value offset) {
    Sum uniform = Splitter(context, true).split({{offset, 1}});
    std::vector<int64_t> steps(context.width);
    for (const auto& [value, scale] : take_spread(context, uniform)) {
        for (size_t lane = 0; lane < steps.size(); ++lane) {
            int budget = 64;
            const auto known = known_in_lane(context, value, static_cast<int64_t>(lane), budget);
            if (!known || known->as_int() < -kMaxFactor || known->as_int() > kMaxFactor) return std::nullopt;
            steps[lane] += known->as_int() * scale;
        }
    }
    return PatternedAddress{address_of(context, storage, uniform), std::move(steps)};
}

Term wrapped_offsets(Context& context, ir::Value offset, Element element) {
    Sum sum = Splitter(context, false).split({{offset, 1}});
    const Sum spread = take_spread(context, sum);
    sum.insert(sum.end(), spread.begin(), spread.end());
    return in_each_lane(context, sum, element);
}

uint64_t alignment_of(const Context& context, ir::Value value, int depth) {
    constexpr uint64_t kEnough = 64;
    const ir::Facts& facts = context.facts[value];
    const uint64_t either = facts.modulus | facts.remainder | kEnough;
    const uint64_t in_every_lane = either & (0 - either);
    const ir::Instruction* definition = context.definitions[value];
    if (context.is_uniform(value)) return in_every_lane;
    if (value == context.lane || context.defined_by(value, Op::SubgroupLane) != nullptr) return kEnough;
    if (definition == nullptr || depth == 0) return in_every_lane;

    const auto operand = [&](size_t i) { return alignment_of(context, definition->operands[i], depth - 1); };
    switch (definition->op) {
        case Op::Add:
        case Op::Sub: return std::min(operand(0), operand(1));
        case Op::Mul: return std::min(operand(0) * operand(1), kEnough);
        case Op::Shl:
        case Op::Cast: return operand(0);
        default: return in_every_lane;
    }
}

}  // namespace weft::cpu
