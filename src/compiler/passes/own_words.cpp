#include "compiler/passes/own_words.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"
#include "support/check.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Space;
using ir::Term;
using ir::Value;
using ir::Values;

constexpr uint32_t kWordBytes = 4;
constexpr uint64_t kSharedBytesOnEveryDevice = 16384;

uint32_t divided_up(uint32_t count, uint32_t by) { return (count + by - 1) / by; }

/// One load or store of a narrow array, rewritten on words.
class Access {
  public:
    Access(ir::Builder& builder, const Instruction& source, const Values& operands, Type element, uint32_t per_word,
           const ir::Facts& offset)
        : builder_(builder),
          source_(source),
          element_(element),
          per_word_(per_word),
          slot_bits_(32 / per_word),
          offset_{&builder, operands[0]},
          guard_{&builder, operands[1]},
          first_word_(offset_ >> std::countr_zero(per_word)),
          // Its place in the first word is `known_slot_` plus an unknown multiple of `step_`.
          step_(static_cast<uint32_t>(std::min<uint64_t>(offset.modulus, per_word))),
          known_slot_(static_cast<uint32_t>(offset.remainder % step_)) {}

    Values load() {
        const auto count = static_cast<uint32_t>(source_.results.size());
        const uint32_t certain = divided_up(known_slot_ + count, per_word_);
        Values words =
            builder_.emit({.op = Op::Load, .immediate = source_.immediate, .operands = {first_word_, guard_}},
                          std::vector(certain, Type::U32));
        if (!is_placed()) {
            // Where the run does not reach one more word, this reads its last word again, and those bits go unused.
            const Term last = (offset_ + (count - 1)) >> std::countr_zero(per_word_);
            words.push_back(most_words(count) > certain ? builder_.load(source_.buffer(), last, guard_) : word(0));
            for (size_t i = 0; i < certain; ++i) {
                words[i] = term(words[i]).op(Op::Shr, shift(), ir::flag::kPlain) | spill(Op::Shl, term(words[i + 1]));
            }
        }
        Values elements;
        for (uint32_t slot = known_slot_; slot < known_slot_ + count; ++slot) {
            elements.push_back(from_low_bits(term(words[slot / per_word_]) >> (slot % per_word_ * slot_bits_)));
        }
        return elements;
    }

    void store(const Values& elements) {
        const auto count = static_cast<uint32_t>(elements.size());
        std::vector<Term> words(most_words(count), word(0));
        std::vector<Term> masks = words;
        for (uint32_t i = 0; i < count; ++i) {
            const uint32_t at = (known_slot_ + i) / per_word_;
            const uint32_t place = (known_slot_ + i) % per_word_ * slot_bits_;
            words[at] = words[at] | (to_low_bits(term(elements[i])) << place);
            masks[at] = masks[at] | (((1ULL << slot_bits_) - 1) << place);
        }
        for (size_t i = words.size(); !is_placed() && i-- > 0;) {
            const bool inside = i > 0 && is_full(masks[i]) && is_full(masks[i - 1]);
            words[i] = shifted_up(words, i);
            if (!inside) masks[i] = shifted_up(masks, i);
        }
        for (size_t i = 0; i < words.size();) {
            Values operands = {first_word_ + i, guard_};
            for (; i < words.size() && is_full(masks[i]); ++i) operands.push_back(words[i]);
            if (operands.size() > 2) {
                builder_.emit({Op::Store, source_.flags, source_.immediate, operands}, {});
            } else {
                store_part(term(operands[0]), words[i], masks[i], count >= per_word_, i == 0);
                ++i;
            }
        }
    }

  private:
    Term term(Value value) const { return {&builder_, value}; }
    Term word(uint32_t bits) const { return term(builder_.integer(Type::U32, bits)); }
    bool is_placed() const { return step_ == per_word_; }
    bool is_full(Term mask) const { return builder_.constant_of(mask) == Scalar::highest(Type::U32); }
    uint32_t most_words(uint32_t count) const { return divided_up(known_slot_ + per_word_ - step_ + count, per_word_); }

    /// The bits by which the run lies beyond `known_slot_`.
    Term shift() const { return (offset_.cast(Type::U32) & (per_word_ - step_)) * slot_bits_; }

    /// What crosses into the next word: a shift by 32 - `shift()`, which may be all of 32.
    Term spill(Op direction, Term bits) const {
        return bits.op(direction, word(1), ir::flag::kPlain).op(direction, shift() ^ 31, ir::flag::kPlain);
    }

    Term shifted_up(const std::vector<Term>& words, size_t i) const {
        const Term own = words[i].op(Op::Shl, shift(), ir::flag::kPlain);
        return i == 0 ? own : own | spill(Op::Shr, words[i - 1]);
    }

    Term from_low_bits(Term bits) const {
        if (element_ == Type::Bool) return (bits & 0xFF).differs(0);
        return bits.cast(integer_type(bits_of(element_), false)).bitcast(element_);
    }

    Term to_low_bits(Term value) const {
        if (element_ == Type::Bool) return value.cast(Type::U32);
        return value.bitcast(integer_type(bits_of(element_), false)).cast(Type::U32);
    }

    /// Clearing and then setting is right even when several threads store the same value; one `xor` would not be.
    void store_part(Term at, Term bits, Term mask, bool may_be_full, bool surely_reached) {
        Term guard = surely_reached ? guard_ : guard_ & mask.differs(0);
        if (may_be_full && !builder_.constant_of(mask)) {
            builder_.store(source_.buffer(), at, guard_ & mask.equals(-1), bits, source_.flags);
            guard = guard & mask.differs(-1);
        }
        const auto atomic = [&](Op op, Term operand) {
            builder_.emit({.op = op, .immediate = source_.immediate, .operands = {at, builder_.boolean(true), operand}},
                          {Type::U32});
        };
        builder_.when(guard, [&] {
            atomic(Op::AtomicAnd, ~mask);
            if (builder_.constant_of(bits) != Scalar{Type::U32, 0}) atomic(Op::AtomicOr, bits);
        });
    }

    ir::Builder& builder_;
    const Instruction& source_;
    Type element_;
    uint32_t per_word_;
    uint32_t slot_bits_;
    Term offset_;
    Term guard_;
    Term first_word_;
    uint32_t step_;
    uint32_t known_slot_;
};

/// The shared arrays that would need atomics, if there is room to give each of their elements a word instead.
std::vector<bool> shared_to_spread(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts) {
    std::vector<bool> spread(kernel.buffers.size());
    ir::walk(kernel.body, [&](const Instruction& store) {
        if (store.op != Op::Store || kernel.buffers[store.buffer()].space != Space::Shared) return;
        const uint32_t per_word = std::max(kWordBytes / bytes_of(kernel.buffers[store.buffer()].type), 1U);
        const ir::Facts& offset = facts[store.operands[0]];
        if ((offset.modulus | offset.remainder | (store.operands.size() - 2)) % per_word != 0) {
            spread[store.buffer()] = true;
        }
    });
    if (ir::any_instruction(kernel, [](const Instruction& found) { return is_matrix(found.op); }))
        return std::vector<bool>(spread.size());
    uint64_t bytes = 0;
    for (size_t id = 0; id < spread.size(); ++id) {
        const ir::Buffer& buffer = kernel.buffers[id];
        if (buffer.size_parameter) return std::vector<bool>(spread.size());
        if (buffer.space != Space::Shared) continue;
        bytes += uint64_t{buffer.size} * (spread[id] ? kWordBytes : bytes_of(buffer.type)) + buffer.alignment;
    }
    return bytes <= kSharedBytesOnEveryDevice ? spread : std::vector<bool>(spread.size());
}

}  // namespace

void own_words(ir::Kernel& kernel, bool native_globals) {
    const auto is_narrow = [&](const ir::Buffer& buffer) {
        return bytes_of(buffer.type) < 4 && !(native_globals && buffer.space == Space::Global);
    };
    if (std::none_of(kernel.buffers.begin(), kernel.buffers.end(), is_narrow)) return;
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    const std::vector<bool> spread = shared_to_spread(kernel, facts);

    const std::vector<ir::Buffer> originals = kernel.buffers;
    std::vector<uint32_t> per_word(originals.size());
    for (size_t id = 0; id < originals.size(); ++id) {
        ir::Buffer& buffer = kernel.buffers[id];
        if (!is_narrow(buffer)) continue;
        WEFT_CHECK(buffer.space != Space::Global || buffer.alignment >= kWordBytes);
        const bool packed = buffer.space == Space::Global || (buffer.space == Space::Shared && !spread[id]);
        per_word[id] = packed ? kWordBytes / bytes_of(buffer.type) : 1;
        for (uint64_t& bits : buffer.data) bits &= (1U << bits_of(buffer.type)) - 1;
        buffer.size = divided_up(buffer.size, per_word[id]);
        buffer.type = Type::U32;
    }

    ir::rewrite(
        kernel,
        [&](ir::Rewriter& rewriter, const Instruction& source, const Values& operands) -> std::optional<Values> {
            if (!is_access(source.op) || per_word[source.buffer()] == 0) return std::nullopt;
            if (source.op == Op::Prefetch) return Values{};
            WEFT_CHECK(!is_atomic(source.op));
            Access access(rewriter.builder, source, operands, originals[source.buffer()].type,
                          per_word[source.buffer()], facts[source.operands[0]]);
            if (source.op == Op::Load) return access.load();
            access.store(Values(operands.begin() + 2, operands.end()));
            return Values{};
        });
}

}  // namespace weft::passes
