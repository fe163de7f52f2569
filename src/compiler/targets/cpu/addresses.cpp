#include "compiler/targets/cpu/addresses.h"

#include <algorithm>
#include <cmath>

namespace weft::cpu {
namespace {

constexpr int64_t kMaxScale = INT32_MAX;

struct Summand {
    ir::Value value = 0;
    int64_t scale = 1;
};

struct Sum {
    std::vector<Summand> uniform;
    std::vector<Summand> spread;
};

class Splitter {
  public:
    /// `deep` also looks inside 32-bit sums that do not wrap. Their parts may have wider ranges than they do.
    Splitter(const Context& context, bool deep) : context_(context), deep_(deep) {}

    Sum split(ir::Value offset) {
        add(offset, 1);
        return std::move(sum_);
    }

  private:
    void add(ir::Value value, int64_t scale) {
        if (context_.is_uniform(value)) {
            sum_.uniform.push_back({value, scale});
        } else if (budget_-- <= 0 || !add_parts(value, scale)) {
            sum_.spread.push_back({value, scale});
        }
    }

    bool add_parts(ir::Value value, int64_t scale) {
        const ir::Instruction* definition = context_.definitions[value];
        if (definition == nullptr || !is_scalar(definition->op)) return false;
        const Type type = context_.type_of(value);
        const bool is_plain = (definition->flags & ir::flag::kPlain) != 0;
        const ir::Value a = definition->operands.front();
        const ir::Value b = definition->operands.back();
        if (definition->op == Op::Cast) {
            if (!is_integer(context_.type_of(a)) || bytes_of(context_.type_of(a)) > 4) return false;
            if (type != Type::Index && (type != Type::I32 || bytes_of(context_.type_of(a)) == 4)) return false;
            add(a, scale);
            return true;
        }
        if (type != Type::Index && !(deep_ && type == Type::I32 && is_plain)) return false;
        switch (definition->op) {
            case Op::Add:
            case Op::Sub:
                add(a, scale);
                add(b, definition->op == Op::Add ? scale : -scale);
                return true;
            case Op::Mul:
                return add_scaled(a, scale, context_.constant_of(b)) || add_scaled(b, scale, context_.constant_of(a));
            default: return false;
        }
    }

    bool add_scaled(ir::Value value, int64_t scale, std::optional<int64_t> factor) {
        if (!factor || *factor < -kMaxScale || *factor > kMaxScale || std::abs(*factor * scale) > kMaxScale)
            return false;
        add(value, *factor * scale);
        return true;
    }

    const Context& context_;
    const bool deep_;
    int budget_ = 64;  ///< Values may be shared, so a sum can have exponentially many parts.
    Sum sum_;
};

Term total(Context& context, const std::vector<Summand>& summands, Element element) {
    Function& code = context.code;
    std::optional<Term> sum;
    for (const auto& [value, scale] : summands) {
        Term term = code.resize(context.expanded(value), element, is_signed(context.type_of(value)));
        if (scale != 1) term = code.binary("mul", term, scale);
        sum = sum ? code.binary("add", *sum, term) : term;
    }
    return sum.value_or(integer({element}, 0));
}

bool fits_i32(const Context& context, const std::vector<Summand>& summands) {
    double low = 0;
    double high = 0;
    for (const auto& [value, scale] : summands) {
        const double a = static_cast<double>(context.facts[value].low) * static_cast<double>(scale);
        const double b = static_cast<double>(context.facts[value].high) * static_cast<double>(scale);
        if (std::max(std::abs(a), std::abs(b)) > 0x1p40) return false;
        low += std::min(a, b);
        high += std::max(a, b);
    }
    return low >= INT32_MIN && high <= INT32_MAX;
}

Term start_of(Context& context, const Storage& storage, const Sum& sum) {
    return context.code.advance(storage.pointer, storage.element, total(context, sum.uniform, Element::I64));
}

}  // namespace

ScatteredAddress scattered_address(Context& context, const Storage& storage, ir::Value offset) {
    Function& code = context.code;
    Sum sum = Splitter(context, false).split(offset);
    bool is_narrow = fits_i32(context, sum.spread);
    const bool is_small_buffer = storage.padding != 0 || storage.pitch != 1;
    if (!is_narrow && (context.kernel.small_indices || is_small_buffer || fits_i32(context, {{offset, 1}}))) {
        // Only the whole is known to fit, so its parts must wrap together.
        sum.spread.insert(sum.spread.end(), sum.uniform.begin(), sum.uniform.end());
        sum.uniform.clear();
        is_narrow = true;
    }
    const Term offsets = code.splat(total(context, sum.spread, is_narrow ? Element::I32 : Element::I64), context.width);
    if (storage.pitch == 1) return {start_of(context, storage, sum), offsets};

    const Term rows = code.binary("add", offsets, total(context, sum.uniform, offsets.element()));
    const Term lanes = constant_vector(offsets.form, [](int64_t lane) { return lane; });
    return {storage.pointer, code.binary("add", code.binary("mul", rows, storage.pitch), lanes)};
}

std::optional<IndexedAddress> indexed_address(Context& context, const Storage& storage, ir::Value offset) {
    const Sum sum = Splitter(context, true).split(offset);
    if (sum.spread.size() != 1 || storage.pitch != 1) return std::nullopt;
    return IndexedAddress{start_of(context, storage, sum), sum.spread[0].value, sum.spread[0].scale};
}

Term wrapped_offsets(Context& context, ir::Value offset, Element element) {
    Sum sum = Splitter(context, false).split(offset);
    sum.spread.insert(sum.spread.end(), sum.uniform.begin(), sum.uniform.end());
    return total(context, sum.spread, element);
}

uint64_t alignment_of(const Context& context, ir::Value value) {
    constexpr uint64_t kEnough = 64;
    const ir::Facts& facts = context.facts[value];
    const uint64_t either = facts.modulus | facts.remainder | kEnough;
    const uint64_t in_every_lane = either & (0 - either);
    const ir::Instruction* definition = context.definitions[value];
    if (context.is_uniform(value)) return in_every_lane;
    if (value == context.lane || context.defined_by(value, Op::SubgroupLane) != nullptr) return kEnough;
    if (definition == nullptr || !is_scalar(definition->op)) return in_every_lane;

    const auto operand = [&](size_t i) { return alignment_of(context, definition->operands[i]); };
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
