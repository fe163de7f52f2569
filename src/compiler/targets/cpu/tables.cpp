#include "compiler/targets/cpu/tables.h"

#include <algorithm>
#include <utility>

#include "compiler/targets/cpu/addresses.h"

namespace weft::cpu {
namespace {

/// An instruction that picks each lane from a part of a table.
struct Permute {
    const char* intrinsic;
    uint32_t lanes;
    uint32_t entries;       ///< In a part. If this is twice `lanes`, the indices go between its two registers.
    uint32_t most_entries;  ///< Beyond this many, a gather is faster than a permute for each part.
};

constexpr Permute kWordPermute = {"x86.avx512.vpermi2var.hi.512", 32, 64, 512};

std::optional<Permute> permute_for(const Machine& machine, uint32_t element_bytes, uint32_t width) {
    const uint32_t vector_bytes = std::min(machine.vector_bytes, element_bytes * width);
    if (element_bytes == 1) {
        if (machine.is_aarch64()) return Permute{"aarch64.neon.tbl1.v16i8", 16, 16, 64};
        if (machine.is_wasm()) return Permute{"wasm.swizzle", 16, 16, 64};
        if (!machine.is_x86()) return std::nullopt;
        if (vector_bytes == 64) return Permute{"x86.avx512.pshuf.b.512", 64, 16, 256};
        return vector_bytes == 32 ? Permute{"x86.avx2.pshuf.b", 32, 16, 256}
                                  : Permute{"x86.ssse3.pshuf.b.128", 16, 16, 64};
    }
    if (element_bytes == 2 && machine.has_mask_registers) return kWordPermute;
    if (element_bytes == 4 && machine.has_mask_registers) return Permute{"x86.avx512.vpermi2var.d.512", 16, 32, 256};
    if (element_bytes == 4 && machine.has_gather) return Permute{"x86.avx2.permd", 8, 8, 16};
    return std::nullopt;
}

class Table {
  public:
    Table(Function& code, const Storage& storage, uint32_t size, const Permute& permute)
        : code_(code), storage_(storage), size_(size), permute_(permute) {}

    /// Looks among the `span` entries from `first`, by as many of the indices' low bits as tell those apart.
    Term look_up(const Term& indices, uint32_t first, uint32_t span) {
        if (span == permute_.entries) return look_up_part(indices, first);
        const uint32_t half = span / 2;
        Term lower = look_up(indices, first, half);
        if (first + half >= size_) return lower;
        const Term upper = look_up(indices, first + half, half);
        return code_.select(code_.binary("icmp eq", code_.binary("and", indices, half), 0), lower, upper);
    }

    /// x86's byte shuffle gives 0 for a negative index. So each part holds its difference from the one before, and an
    /// index that falls by 16 from part to part gathers the differences up to its own. That takes no blends.
    Term look_up_by_differences(const Term& indices) {
        constexpr uint32_t kHalf = 128;
        Term found = zeros(indices.form);
        for (uint32_t half = 0; half < size_; half += kHalf) {
            Term place = code_.binary("xor", indices, static_cast<int8_t>(half));
            Term before = zeros(indices.form);
            for (uint32_t first = half; first < std::min(size_, half + kHalf); first += permute_.entries) {
                const Term part = repeated(entries(first, permute_.entries));
                const Term difference = code_.binary("xor", part, std::exchange(before, part));
                found =
                    code_.binary("xor", found, code_.intrinsic(found.form, permute_.intrinsic, {difference, place}));
                place = code_.elementwise("ssub.sat", {place, integer(place.form, permute_.entries)});
            }
        }
        return found;
    }

  private:
    Term entries(uint32_t first, uint32_t count) {
        const Element element = Form{storage_.element}.as_integer().element;
        return code_.load({element, count}, code_.advance(storage_.pointer, element, i64(first)), storage_.alias_tag);
    }

    Term repeated(const Term& part) {
        return code_.shuffle(part, permute_.lanes, [&](int64_t lane) { return lane % permute_.entries; });
    }

    Term look_up_part(const Term& indices, uint32_t first) {
        const Element element = indices.element();
        const Term low = entries(first, std::min(permute_.entries, permute_.lanes));
        if (permute_.entries > permute_.lanes) {
            const Term high = first + permute_.lanes < size_ ? entries(first + permute_.lanes, permute_.lanes) : low;
            return code_.intrinsic(indices.form, permute_.intrinsic, {low, indices, high});
        }
        // A byte shuffle works within each 16 bytes, and gives 0 for a large index.
        const Term within = element == Element::I8 ? code_.binary("and", indices, permute_.entries - 1) : indices;
        return code_.intrinsic(indices.form, permute_.intrinsic, {repeated(low), within});
    }

    Function& code_;
    const Storage& storage_;
    const uint32_t size_;
    const Permute permute_;
};

/// AVX-512 picks among many more bytes at once if it takes them in pairs.
Terms load_bytes_in_pairs(Context& context, const ir::Instruction& load, uint32_t size) {
    Function& code = context.code;
    Storage pairs = context.buffers[load.buffer()];
    pairs.element = Element::I16;
    Table table(code, pairs, (size + 1) / 2, kWordPermute);
    const Term first = wrapped_offsets(context, load.operands[0], Element::I16);
    const auto look_up = [&](const Term& indices) {
        const Term pair = table.look_up(code.binary("lshr", indices, 1), 0, kWordPermute.most_entries);
        return code.select(code.binary("icmp eq", code.binary("and", indices, 1), 0), pair,
                           code.binary("lshr", pair, 8));
    };
    Terms values;
    for (int64_t i = 0; i < std::ssize(load.results); ++i) {
        const Term words = code.in_pieces(code.binary("add", first, i), kWordPermute.lanes, look_up);
        values.push_back(code.resize(words, Element::I8, false));
    }
    return values;
}

}  // namespace

std::optional<Terms> load_from_small_table(Context& context, const ir::Instruction& load) {
    Function& code = context.code;
    const Storage& storage = context.buffers[load.buffer()];
    const ir::Buffer& buffer = context.kernel.buffers[load.buffer()];
    const std::optional<Permute> permute = permute_for(context.machine, bytes_of(storage.element), context.width);
    if (!permute || buffer.space == ir::Space::Private || buffer.size_parameter) return std::nullopt;
    if (storage.element == Element::I8 && context.machine.has_mask_registers && context.width >= 16 &&
        buffer.size > 64 && buffer.size <= 2 * kWordPermute.most_entries &&
        (storage.padding != 0 || buffer.size % context.machine.vector_bytes == 0))
        return load_bytes_in_pairs(context, load, buffer.size);
    const bool fills_registers = storage.padding != 0 || buffer.size % std::min(permute->entries, permute->lanes) == 0;
    if (buffer.size == 0 || buffer.size > permute->most_entries || !fills_registers) return std::nullopt;

    const Form form = {storage.element, context.width};
    Table table(code, storage, buffer.size, *permute);
    const Term first = wrapped_offsets(context, load.operands[0], form.as_integer().element);
    const bool blends_slowly =
        context.machine.is_x86() && !context.machine.has_mask_registers && form.element == Element::I8;
    const auto look_up = [&](const Term& piece) {
        return blends_slowly ? table.look_up_by_differences(piece) : table.look_up(piece, 0, permute->most_entries);
    };
    Terms values;
    for (int64_t i = 0; i < std::ssize(load.results); ++i) {
        values.push_back(code.bitcast(code.in_pieces(code.binary("add", first, i), permute->lanes, look_up), form));
    }
    return values;
}

}  // namespace weft::cpu
