#include "compiler/targets/cpu/narrow_lanes.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/ranges.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::cpu {
namespace {

using ir::Instruction;
using ir::Term;
using ir::Value;
using ir::Values;

constexpr int64_t kWordLimit = 1 << 16;

/// The low bits of the result depend only on the low bits of the operands.
bool is_modular(Op op) {
    return op == Op::Neg || op == Op::Not || (op >= Op::Add && op <= Op::Mul) || op == Op::Shl ||
           (op >= Op::And && op <= Op::Xor) || op == Op::Select;
}

/// x86 has none of these for bytes.
bool needs_words(Op op) { return op == Op::Mul || op == Op::Div || op == Op::Rem || op == Op::Shl || op == Op::Shr; }

Term multiply_high(Term word, int64_t factor) { return ((word.cast(Type::U32) * factor) >> 16).cast(Type::U16); }

/// A sum of 16-bit values with constant weights.
struct WeightedSum {
    std::vector<std::pair<Value, int64_t>> terms;
    int64_t constant = 0;
};

/// Beside each varying value, it writes the low 8 and 16 bits wherever they can be had without the rest.
class Narrower {
  public:
    Narrower(const ir::Kernel& kernel, const Machine& machine)
        : machine_(machine), facts_(ir::analyse(kernel)), definitions_(kernel.types.size()) {
        for (auto& twins : twins_) twins.resize(kernel.types.size());
    }

    std::optional<Values> visit(ir::Rewriter& rewriter, const Instruction& instruction) {
        rewriter_ = &rewriter;
        if (instruction.op == Op::Lanes) width_ = instruction.immediate;
        if (!is_scalar(instruction.op)) return std::nullopt;
        const Value result = instruction.result();
        definitions_[result] = &instruction;
        const Type from = type_of(instruction.operands.back());
        const Type to = type_of(result);
        if (!is_varying(result) || !is_integer(from) || from == Type::Index || to == Type::Index) return std::nullopt;

        for (const int bytes : {1, 2}) {
            if (is_comparison(instruction.op) && pays(from, bytes)) {
                if (const std::optional<Term> narrow = compute(instruction, bytes)) return Values{*narrow};
            }
            if (is_integer(to) && (pays(to, bytes) || pays(from, bytes)))
                twins_[bytes - 1][result] = compute(instruction, bytes);
        }
        const std::optional<Values> narrowed = from_twin(result);
        return narrowed ? narrowed : low_half_of_product(instruction);
    }

  private:
    Type type_of(Value value) const { return rewriter_->source.type_of(value); }
    bool is_varying(Value value) const { return facts_[value].spread == ir::Spread::Varying; }
    bool pays(Type type, int bytes) const {
        return bytes_of(type) > bytes && width_ * bytes_of(type) > machine_.vector_bytes;
    }
    ir::Interval range_of(Value value) const { return ir::interval_of(facts_[value], type_of(value)); }
    Term copy_of(Value value) const { return {&rewriter_->builder, rewriter_->mapped(value)}; }

    std::optional<int64_t> small_constant(Value value) const {
        const ir::Interval range = range_of(value);
        const bool is_small = range.is_point() && range.low >= 0 && range.low < kWordLimit;
        return is_small ? std::optional(static_cast<int64_t>(range.low)) : std::nullopt;
    }

    /// The type of this size that holds all the values.
    std::optional<Type> holder_of(const Values& values, int bytes) const {
        for (const bool with_sign : {false, true}) {
            const Type type = integer_type(8 * bytes, with_sign);
            const auto fits = [&](Value value) { return ir::limits_of(type).contains(range_of(value)); };
            if (std::all_of(values.begin(), values.end(), fits)) return type;
        }
        return std::nullopt;
    }

    std::optional<Term> low_bits(Value value, int bytes) const {
        if (is_varying(value) && bytes_of(type_of(value)) > bytes) return twins_[bytes - 1][value];
        return copy_of(value).cast(integer_type(8 * bytes, false));
    }

    std::optional<Term> compute(const Instruction& instruction, int bytes) const {
        const Op op = instruction.op;
        const Values sources(instruction.operands.begin() + (op == Op::Select ? 1 : 0), instruction.operands.end());
        // Arithmetic on positions alone keeps its type, in which accesses recognise it.
        if (op != Op::Select && std::none_of(sources.begin(), sources.end(), [&](Value v) { return is_varying(v); })) {
            return std::nullopt;
        }
        if (op == Op::Cast || op == Op::Bitcast) return low_bits(sources[0], bytes);
        if (op == Op::Popcount || (bytes == 1 && needs_words(op))) return std::nullopt;
        if ((op == Op::Shl || op == Op::Shr) && small_constant(sources[1]).value_or(kWordLimit) >= 16)
            return std::nullopt;

        const Type unsigned_type = integer_type(8 * bytes, false);
        const std::optional<Type> type = is_modular(op) ? unsigned_type : holder_of(sources, bytes);
        if (!type && is_comparison(op)) return compare_with_uniform(instruction, bytes);
        if (!type) return op == Op::Div || op == Op::Shr ? divide_sum(instruction) : std::nullopt;
        Values operands;
        if (op == Op::Select) operands.push_back(copy_of(instruction.operands[0]));
        for (const Value source : sources) {
            const std::optional<Term> operand = low_bits(source, bytes);
            if (!operand) return std::nullopt;
            operands.push_back(operand->cast(*type));
        }
        const bool keeps_flags = op == Op::Shl || op == Op::Shr || op == Op::Div || op == Op::Rem;
        const Term result = {&rewriter_->builder,
                             rewriter_->builder.op(op, operands, keeps_flags ? instruction.flags : 0)};
        return is_comparison(op) ? result : result.cast(unsigned_type);
    }

    /// A wide threshold acts like the nearest value just outside the range of what it is compared with.
    std::optional<Term> compare_with_uniform(const Instruction& comparison, int bytes) const {
        const size_t side = is_varying(comparison.operands[0]) ? 0 : 1;
        const Value narrow = comparison.operands[side];
        const Value threshold = comparison.operands[1 - side];
        const Type type = integer_type(8 * bytes, true);
        const auto [range, limits] = std::pair(range_of(narrow), ir::limits_of(type));
        const std::optional<Term> low = low_bits(narrow, bytes);
        if (!low || facts_[threshold].spread != ir::Spread::Uniform || !is_signed(type_of(threshold)) ||
            range.low <= limits.low || range.high >= limits.high)
            return std::nullopt;
        const Term wide = copy_of(threshold);
        const Term held = wide.op(Op::Max, wide.like(static_cast<int64_t>(limits.low)))
                              .op(Op::Min, wide.like(static_cast<int64_t>(limits.high)))
                              .cast(type);
        return side == 0 ? low->cast(type).op(comparison.op, held) : held.op(comparison.op, low->cast(type));
    }

    std::optional<Values> from_twin(Value value) const {
        const Type type = type_of(value);
        for (const int bytes : {1, 2}) {
            const std::optional<Term>& twin = twins_[bytes - 1][value];
            if (!twin) continue;
            if (bytes_of(type) <= bytes)
                return Values{twin->cast(type, bytes_of(type) < bytes && is_plain_cast(value) ? ir::flag::kPlain : 0)};
            if (const std::optional<Type> holder = holder_of({value}, bytes))
                return Values{twin->cast(*holder).cast(type)};
        }
        return std::nullopt;
    }

    /// Hashes and random numbers use both halves of a product of two words. If the low one has a multiplication of its
    /// own, neither needs lanes of 64 bits.
    std::optional<Values> low_half_of_product(const Instruction& cast) const {
        const Instruction* product = cast.op == Op::Cast ? definitions_[cast.operands[0]] : nullptr;
        const Type type = type_of(cast.result());
        if (product == nullptr || product->op != Op::Mul || bits_of(type_of(product->result())) != 64 ||
            !is_integer(type) || bits_of(type) != 32 || !holder_of(product->operands, 4))
            return std::nullopt;
        const auto word = [&](size_t i) { return copy_of(product->operands[i]).cast(Type::U32); };
        return Values{word(0).op(Op::Mul, word(1)).cast(type)};
    }

    bool is_plain_cast(Value value) const {
        return is_unsigned(type_of(value)) &&
               ir::limits_of(type_of(value)).contains(range_of(definitions_[value]->operands[0]));
    }

    bool gather_terms(Value value, int64_t weight, WeightedSum& sum) const {
        if (weight >= kWordLimit || sum.terms.size() > 64) return false;
        if (const std::optional<int64_t> known = small_constant(value)) {
            sum.constant += *known * weight;
            return true;
        }
        if (holder_of({value}, 2) == Type::U16 && low_bits(value, 2)) {
            sum.terms.emplace_back(value, weight);
            return true;
        }
        const Instruction* definition = definitions_[value];
        if (definition == nullptr || definition->operands.size() != 2) return false;
        const Value a = definition->operands[0];
        const Value b = definition->operands[1];
        if (definition->op == Op::Add) return gather_terms(a, weight, sum) && gather_terms(b, weight, sum);
        const std::optional<int64_t> right = small_constant(b);
        if (definition->op == Op::Shl) return right && *right < 16 && gather_terms(a, weight << *right, sum);
        const std::optional<int64_t> factor = right ? right : small_constant(a);
        return definition->op == Op::Mul && factor && gather_terms(right ? a : b, weight * *factor, sum);
    }

    /// A weighted mean of 16-bit values needs no wider lanes.
    std::optional<Term> divide_sum(const Instruction& division) const {
        const std::optional<int64_t> right = small_constant(division.operands[1]);
        const Value dividend = division.operands[0];
        const std::optional<Term> low = low_bits(dividend, 2);
        WeightedSum sum;
        if (!right || !low || !gather_terms(dividend, 1, sum)) return std::nullopt;
        const int64_t divisor = division.op == Op::Div ? *right : int64_t{1} << *right;
        if (machine_.is_wasm()) return divide_by_bytes(sum, *low, divisor);
        return machine_.is_x86() ? divide_by_terms(sum, *low, divisor) : std::nullopt;
    }

    /// With no multiplication that gives a high half, the sum of the high bytes gives most of the quotient.
    std::optional<Term> divide_by_bytes(const WeightedSum& sum, Term low, int64_t divisor) const {
        if (divisor == 0) return std::nullopt;
        int64_t most_left = sum.constant;
        Term highs = low.like(0);
        for (const auto& [value, weight] : sum.terms) {
            most_left += 255 * weight * (1 + 256 % divisor);
            highs = highs + (low_bits(value, 2).value_or(low) >> 8) * weight;
        }
        if (most_left >= kWordLimit) return std::nullopt;
        const Term estimate = highs * (256 / divisor);
        const Term left = low - estimate * divisor;
        if (std::has_single_bit(static_cast<uint64_t>(divisor)))
            return estimate + (left >> std::countr_zero(static_cast<uint64_t>(divisor)));
        // The `min` changes nothing, but shows the range to the division.
        return estimate + left.op(Op::Min, left.like(most_left)).op(Op::Div, left.like(divisor), ir::flag::kPlain);
    }

    /// Dividing each term by itself falls short by under 2 for each, so the remainder is small and the sum's low bits
    /// give it.
    std::optional<Term> divide_by_terms(const WeightedSum& sum, Term low, int64_t divisor) const {
        const int64_t most_left = 2 * static_cast<int64_t>(sum.terms.size()) * divisor + sum.constant;
        const auto is_light = [&](const auto& term) { return term.second < divisor; };
        if (most_left >= kWordLimit || !std::all_of(sum.terms.begin(), sum.terms.end(), is_light)) return std::nullopt;

        Term estimate = low.like(0);
        for (const auto& [value, weight] : sum.terms) {
            estimate = estimate + multiply_high(low_bits(value, 2).value_or(low), weight * kWordLimit / divisor);
        }
        const Term left = low - estimate * divisor;
        const int64_t reciprocal = (kWordLimit + divisor - 1) / divisor;
        const bool is_exact = (reciprocal * divisor - kWordLimit) * most_left < kWordLimit;
        return estimate +
               (is_exact ? multiply_high(left, reciprocal) : left.op(Op::Div, left.like(divisor), ir::flag::kPlain));
    }

    const Machine& machine_;
    const std::vector<ir::Facts> facts_;
    std::vector<const Instruction*> definitions_;
    std::array<std::vector<std::optional<Term>>, 2> twins_;
    ir::Rewriter* rewriter_ = nullptr;
    uint64_t width_ = 0;
};

}  // namespace

void narrow_lanes(ir::Kernel& kernel, const Machine& machine) {
    Narrower narrower(kernel, machine);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values&) {
        return narrower.visit(rewriter, instruction);
    });
}

}  // namespace weft::cpu
