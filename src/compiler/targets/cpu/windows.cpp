#include "compiler/targets/cpu/windows.h"

#include <algorithm>

#include "compiler/targets/cpu/shuffles.h"
#include "compiler/targets/cpu/vector_memory.h"

namespace weft::cpu {
namespace {

constexpr int64_t kPrefetchBytes = 1024;

/// Whether a value comes from positions and from tables of positions. One that comes from pixels would make the test
/// unpredictable.
bool follows_positions(const Context& context, ir::Value value, int& budget) {
    const ir::Instruction* definition = context.definitions[value];
    if (!context.is_varying(value)) return true;
    if (definition == nullptr || budget-- == 0) return false;
    if (definition->op == Op::Load) return context.type_of(value) == Type::I32;
    return is_scalar(definition->op) &&
           std::all_of(definition->operands.begin(), definition->operands.end(),
                       [&](ir::Value operand) { return follows_positions(context, operand, budget); });
}

/// The words from the first lane's to the last lane's, for one register of lanes.
struct Window {
    Term first;
    Term span;  ///< One less than their number.
    Term places;
};

class Windows {
  public:
    /// A word is what one step of the index passes over.
    Windows(Context& context, const Storage& storage, const IndexedAddress& address, Element word)
        : context_(context),
          code_(context.code),
          storage_(storage),
          address_(address),
          word_(word),
          lanes_(context.machine.vector_bytes / 4) {
        const Term indices = context.terms[address.index];
        for (uint32_t lane = 0; lane < context.width; lane += lanes_) {
            const Term part = code_.slice(indices, lane, lanes_);
            const Term first = code_.extract(part, i32(0));
            windows_.push_back({first, code_.binary("sub", code_.extract(part, i32(lanes_ - 1)), first),
                                code_.binary("sub", part, first)});
        }
    }

    Term all_fit() {
        Term fit = integer({Element::I1}, 1);
        for (const Window& window : windows_) {
            const Term is_short = code_.binary("icmp ult", window.span, 2 * int64_t{lanes_});
            fit = code_.binary(
                "and", fit,
                code_.binary("and", is_short, code_.all(code_.binary("icmp ule", window.places, window.span))));
        }
        return fit;
    }

    /// Each word in a lane of 32 bits.
    Terms load(uint32_t count) {
        Terms words;
        for (uint32_t word = 0; word < count; ++word) {
            Terms parts;
            for (const Window& window : windows_) parts.push_back(pick(window, word));
            words.push_back(code_.concatenate(parts));
        }
        return words;
    }

  private:
    Term load_window(const Term& first, const Window& window) {
        const Form form = {word_, 2 * lanes_};
        if (storage_.padding >= form.bytes()) return code_.load(form, first, storage_.alias_tag);
        // Masked loads do not wake the processor's own prefetcher.
        for (int64_t ahead = 0; ahead < form.bytes() && storage_.padding == 0; ahead += kLineBytes)
            prefetch(code_, code_.advance(first, Element::I8, i64(kPrefetchBytes + ahead)));
        const Storage words = {.element = word_, .alias_tag = storage_.alias_tag};
        const Mask inside = context_.leading_mask(code_.binary("add", window.span, 1), form.lanes);
        return VectorMemory(context_, words, inside).load(first, 1, 1)[0];
    }

    Term pick(const Window& window, int64_t word) {
        const Term first = code_.advance(address_.start, word_, code_.resize(window.first, Element::I64, true));
        const Term loaded = load_window(code_.advance(first, word_, i64(word)), window);
        const Term low = code_.resize(code_.slice(loaded, 0, lanes_), Element::I32, false);
        const Term high = code_.resize(code_.slice(loaded, lanes_, lanes_), Element::I32, false);
        if (context_.machine.has_mask_registers) {
            return code_.intrinsic(low.form, "x86.avx512.vpermi2var.d.512", {low, window.places, high});
        }
        const Term from_low = code_.intrinsic(low.form, "x86.avx2.permd", {low, window.places});
        const Term from_high = code_.intrinsic(low.form, "x86.avx2.permd", {high, window.places});
        return code_.select(code_.binary("icmp slt", window.places, lanes_), from_low, from_high);
    }

    Context& context_;
    Function& code_;
    const Storage& storage_;
    const IndexedAddress& address_;
    const Element word_;
    const uint32_t lanes_;
    std::vector<Window> windows_;
};

Terms pack(Function& code, const Terms& values, uint32_t per_word) {
    Terms words;
    for (size_t i = 0; i < values.size(); ++i) {
        const Term bits = code.resize(code.bitcast(values[i], values[i].form.as_integer()), Element::I32, false);
        const auto shift = static_cast<int64_t>(8 * (i % per_word) * bytes_of(values[i].element()));
        if (shift == 0) words.push_back(bits);
        if (shift != 0) words.back() = code.binary("or", words.back(), code.binary("shl", bits, shift));
    }
    return words;
}

}  // namespace

std::optional<Terms> load_through_windows(Context& context, const Storage& storage, const IndexedAddress& address,
                                          uint32_t count, FunctionRef<Terms()> gather) {
    const Machine& machine = context.machine;
    const int64_t word_bytes = address.scale * bytes_of(storage.element);
    const bool masks_words =
        (machine.has_gather && word_bytes == 4) || (machine.has_mask_registers && (word_bytes == 1 || word_bytes == 2));
    int budget = 64;
    if (!masks_words || count % address.scale != 0 || context.width < machine.vector_bytes / 4 ||
        context.type_of(address.index) != Type::I32 || !context.is_varying(address.index) ||
        !follows_positions(context, address.index, budget)) {
        return std::nullopt;
    }
    Windows windows(context, storage, address, integer_element(static_cast<uint32_t>(word_bytes)));
    // The two ways meet as words, since narrow elements are usually widened next.
    const auto per_word = static_cast<uint32_t>(address.scale);
    const Terms words = context.code.either(
        windows.all_fit(), [&] { return windows.load(count / per_word); },
        [&] { return pack(context.code, gather(), per_word); }, Odds::Likely);
    Terms values;
    for (const Term& word : words) {
        const Terms more = unpack(context.code, word, storage.element, per_word);
        values.insert(values.end(), more.begin(), more.end());
    }
    return values;
}

}  // namespace weft::cpu
