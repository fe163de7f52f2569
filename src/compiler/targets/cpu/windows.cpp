#include "compiler/targets/cpu/windows.h"

#include <algorithm>

#include "compiler/targets/cpu/shuffles.h"
#include "compiler/targets/cpu/vector_memory.h"

namespace weft::cpu {
namespace {

constexpr int64_t kPrefetchBytes = 1024;

/// Whether a value comes from positions and from tables of positions. One that comes from pixels would make the test
/// unpredictable. Floats could be either: they count as positions where they choose among pixels.
bool follows_positions(const Context& context, ir::Value value, bool may_be_float, int& budget) {
    const ir::Instruction* definition = context.definitions[value];
    if (!context.is_varying(value)) return true;
    if (budget-- == 0) return false;
    if (definition == nullptr) return context.type_of(value) == Type::I32;  // Such as the counter of a lane's own loop.
    if (definition->op == Op::Load)
        return context.type_of(value) == Type::I32 || (may_be_float && context.type_of(value) == Type::F32);
    return is_scalar(definition->op) &&
           std::all_of(definition->operands.begin(), definition->operands.end(),
                       [&](ir::Value operand) { return follows_positions(context, operand, may_be_float, budget); });
}

/// The words from the first lane's to the last lane's, for one register of lanes.
struct Window {
    Term first;
    Term span;  ///< One less than their number.
    Term places;
};

/// Whether each window has at most so many words, and holds those of all its lanes.
Term fit(Function& code, const std::vector<Window>& windows, int64_t words) {
    Term fits = integer({Element::I1}, 1);
    for (const Window& window : windows) {
        const Term is_short = code.binary("icmp ult", window.span, words);
        const Term holds_all = code.all(code.binary("icmp ule", window.places, window.span));
        fits = code.binary("and", fits, code.binary("and", is_short, holds_all));
    }
    return fits;
}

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

    Term all_fit() { return fit(code_, windows_, 2 * int64_t{lanes_}); }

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

/// With AVX-512, for pixels of any size: four registers hold the bytes from the first lane's to the last lane's, and a
/// word that starts anywhere in them is joined from two.
class ByteWindows {
  public:
    ByteWindows(Context& context, const Storage& storage, const IndexedAddress& address, const Mask& mask,
                uint32_t bytes)
        : code_(context.code),
          storage_(storage),
          start_(address.start),
          step_(address.scale * bytes_of(storage.element)),
          bytes_(bytes) {
        for (uint32_t lane = 0; lane < context.width; lane += kLanes) {
            Term part = code_.slice(context.terms[address.index], lane, kLanes);
            const Term ends = mask.is_all() ? part : ends_of(part, code_.slice(mask.lanes, lane, kLanes));
            const Term first = code_.extract(ends, i32(0));
            if (!mask.is_all()) part = code_.select(code_.slice(mask.lanes, lane, kLanes), part, first);
            windows_.push_back({first, code_.binary("sub", code_.extract(ends, i32(kLanes - 1)), first),
                                code_.binary("sub", part, first)});
        }
    }

    Term all_fit() { return fit(code_, windows_, (kRegisters * kRegisterBytes - bytes_) / step_ + 1); }

    Terms load() {
        std::vector<Terms> parts((bytes_ + 3) / 4);
        for (const Window& window : windows_) {
            const Terms held = load_window(window);
            const Term offsets = code_.binary("mul", window.places, step_);
            const Term shift = code_.binary("shl", code_.binary("and", offsets, 3), 3);
            const Term first = code_.binary("lshr", offsets, 2);
            Term low = pick(held, first);
            for (int64_t word = 0; word < std::ssize(parts); ++word) {
                const Term high = pick(held, code_.binary("add", first, word + 1));
                parts[word].push_back(step_ % 4 == 0 ? low : code_.elementwise("fshr", {high, low, shift}));
                low = high;
            }
        }
        Terms words;
        for (const Terms& pieces : parts) words.push_back(code_.concatenate(pieces));
        return words;
    }

  private:
    static constexpr uint32_t kLanes = 16;
    static constexpr int64_t kRegisterBytes = 64;
    static constexpr int64_t kRegisters = 4;

    /// Returns a vector that starts with the first index that takes part, and ends with the last. With none, its ends
    /// fall, so that it does not fit.
    Term ends_of(const Term& indices, const Term& taking_part) {
        const auto packed = [&](const Term& values, const Term& lanes, int64_t otherwise) {
            return code_.intrinsic(values.form, "x86.avx512.mask.compress.v16i32",
                                   {values, integer(values.form, otherwise), lanes});
        };
        const auto reversed = [&](const Term& values) {
            return code_.shuffle(values, kLanes, [](int64_t lane) { return kLanes - 1 - lane; });
        };
        return code_.shuffle(packed(indices, taking_part, 1), packed(reversed(indices), reversed(taking_part), 0),
                             kLanes, [](int64_t lane) { return lane == 0 ? 0 : int64_t{kLanes}; });
    }

    Terms load_window(const Window& window) {
        const auto bytes_in = [&](const Term& steps) {
            return code_.binary("mul", code_.resize(steps, Element::I64, true), step_);
        };
        const Term first = code_.advance(start_, Element::I8, bytes_in(window.first));
        const Term length = code_.binary("add", bytes_in(window.span), bytes_);
        const Form form = {Element::I8, kRegisterBytes};
        Terms held;
        for (int64_t done = 0; done < kRegisters * kRegisterBytes; done += kRegisterBytes) {
            const Term left = code_.elementwise("usub.sat", {length, i64(done)});
            const Term some = code_.invert(code_.binary("shl", i64(-1), code_.binary("and", left, kRegisterBytes - 1)));
            const Term bits = code_.select(code_.binary("icmp ult", left, kRegisterBytes), some, i64(-1));
            prefetch(code_, code_.advance(first, Element::I8, i64(kPrefetchBytes + done)));
            const Term bytes = code_.intrinsic(form, "masked.load." + form.mangled() + ".p0",
                                               {code_.advance(first, Element::I8, i64(done)), i32(1),
                                                code_.bitcast(bits, form.of(Element::I1)), zeros(form)},
                                               storage_.alias_tag);
            held.push_back(code_.bitcast(bytes, {Element::I32, kLanes}));
        }
        return held;
    }

    Term pick(const Terms& held, const Term& words) {
        const auto from = [&](size_t first) {
            return code_.intrinsic(words.form, "x86.avx512.vpermi2var.d.512", {held[first], words, held[first + 1]});
        };
        const Term low = from(0);
        const Term high = from(2);
        return code_.select(code_.binary("icmp ult", words, int64_t{2} * kLanes), low, high);
    }

    Function& code_;
    const Storage& storage_;
    const Term start_;
    const int64_t step_;   ///< The bytes that one step of the index passes over.
    const int64_t bytes_;  ///< That each lane loads.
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
                                          const Mask& mask, uint32_t count, FunctionRef<Terms()> gather) {
    constexpr int64_t kLargestPixel = 16;
    const Machine& machine = context.machine;
    int budget = 64;
    if (context.width < machine.vector_bytes / 4 || context.type_of(address.index) != Type::I32 ||
        !context.is_varying(address.index) || !follows_positions(context, address.index, address.scale > 1, budget))
        return std::nullopt;
    // The two ways meet as words, since narrow elements are usually widened next.
    const auto either_way = [&](const Term& fits, uint32_t per_word, FunctionRef<Terms()> load_words) {
        const Terms words =
            context.code.either(fits, load_words, [&] { return pack(context.code, gather(), per_word); }, Odds::Likely);
        Terms values;
        for (const Term& word : words) {
            const auto left = static_cast<uint32_t>(count - values.size());
            const Terms more = unpack(context.code, word, storage.element, std::min(per_word, left));
            values.insert(values.end(), more.begin(), more.end());
        }
        return values;
    };
    const uint32_t bytes = bytes_of(storage.element);
    const int64_t word_bytes = address.scale * bytes;
    const bool masks_words =
        (machine.has_gather && word_bytes == 4) || (machine.has_mask_registers && (word_bytes == 1 || word_bytes == 2));
    if (masks_words && mask.is_all() && count % address.scale == 0) {
        Windows windows(context, storage, address, integer_element(static_cast<uint32_t>(word_bytes)));
        const auto per_word = static_cast<uint32_t>(address.scale);
        return either_way(windows.all_fit(), per_word, [&] { return windows.load(count / per_word); });
    }
    if (!machine.has_mask_registers || bytes > 4 || address.scale < 2 || word_bytes > kLargestPixel ||
        count > 4 * address.scale)
        return std::nullopt;
    ByteWindows windows(context, storage, address, mask, count * bytes);
    return either_way(windows.all_fit(), 4 / bytes, [&] { return windows.load(); });
}

}  // namespace weft::cpu
