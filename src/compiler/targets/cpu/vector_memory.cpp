#include "compiler/targets/cpu/vector_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/cpu/byte_permutes.h"
#include "compiler/targets/cpu/helium.h"
#include "compiler/targets/cpu/shuffles.h"

namespace weft::cpu {
namespace {

bool is_shuffled(int64_t stride, size_t count) {
    return stride >= -kMaxShuffledStride && stride <= kMaxShuffledStride &&
           std::abs(stride) >= static_cast<int64_t>(count);
}

bool is_dense(int64_t stride, size_t count) { return std::abs(stride) == static_cast<int64_t>(count); }

/// Which lane has the nth lowest address, and the reverse.
int64_t in_address_order(int64_t lane, int64_t stride, uint32_t width) { return stride < 0 ? width - 1 - lane : lane; }

}  // namespace

VectorMemory::VectorMemory(Context& context, const Storage& storage, Mask mask, bool values_are_wide)
    : context_(context),
      code_(context.code),
      storage_(storage),
      mask_(std::move(mask)),
      width_(mask_.lanes.lanes()),
      form_{storage.element, width_},
      values_are_wide_(values_are_wide) {}

bool VectorMemory::masks_natively() const {
    const Machine& machine = context_.machine;
    return width_ > 1 && (machine.has_mask_registers || (machine.has_gather && bytes_of(form_.element) >= 4));
}

bool VectorMemory::may_overrun(int64_t stride) const {
    return mask_.kind != Mask::Kind::MaybeNone && std::abs(stride) * form_.bytes() <= storage_.padding;
}

Term VectorMemory::at(const Term& start, int64_t elements) {
    return code_.advance(start, form_.element, i64(elements));
}

Term VectorMemory::lowest_address(const Term& start, int64_t stride) {
    return at(start, std::min<int64_t>(stride, 0) * (width_ - 1));
}

Term VectorMemory::lane_offsets(int64_t stride) const {
    const bool is_small = stride > INT32_MIN / 64 && stride < INT32_MAX / 64;
    return constant_vector(form_.of(is_small ? Element::I32 : Element::I64), [&](int64_t lane) {
        return static_cast<int64_t>(static_cast<uint64_t>(lane) * static_cast<uint64_t>(stride));
    });
}

Term VectorMemory::mask_in_address_order(int64_t stride) {
    return code_.shuffle(mask_.lanes, width_, [&](int64_t lane) { return in_address_order(lane, stride, width_); });
}

/// Of `count` interleaved vectors under a leading mask, the elements that are active in one vector's worth of memory.
Term VectorMemory::piece_mask(uint32_t piece, uint32_t count) {
    const Form form = form_.of(integer_element(std::min(bytes_of(form_.element), 4U)));
    const Term owners = constant_vector(form, [&](int64_t i) { return (int64_t{piece} * width_ + i) / count; });
    return code_.binary("icmp slt", owners, code_.resize(mask_.count, form.element, false));
}

/// Helium has no general shuffle. It keeps to plain accesses only for whole vectors, of pairs, or of packed words.
bool VectorMemory::is_for_helium(int64_t stride, size_t count) const {
    if (!Helium::serves(context_.machine, form_)) return false;
    const bool is_plain = stride == 1 || (stride == 2 && form_.bytes() >= 16) || packs(stride);
    return !(mask_.is_all() && is_plain && is_dense(stride, count));
}

Terms VectorMemory::load_with_helium(const Term& start, int64_t stride, uint32_t count) {
    Helium helium(context_, storage_, mask_);
    Terms values;
    for (uint32_t i = 0; i < count; ++i)
        values.push_back(stride == 1 ? helium.load(at(start, i)) : helium.gather(at(start, i), stride));
    return values;
}

void VectorMemory::store_with_helium(const Term& start, int64_t stride, const Terms& values) {
    Helium helium(context_, storage_, mask_);
    for (int64_t i = 0; i < std::ssize(values); ++i)
        stride == 1 ? helium.store(at(start, i), values[i]) : helium.scatter(at(start, i), stride, values[i]);
}

Terms VectorMemory::load(const Term& start, int64_t stride, uint32_t count) {
    if (width_ == 1) stride = count;
    if (is_for_helium(stride, count)) return load_with_helium(start, stride, count);
    if (!is_shuffled(stride, 1)) return gathers().gather(start, lane_offsets(stride), count);
    if (!is_shuffled(stride, count)) {
        Terms values;
        for (uint32_t i = 0; i < count; ++i) values.push_back(load(at(start, i), stride, 1)[0]);
        return values;
    }
    if (mask_.is_all()) return load_whole(start, stride, count);
    if (std::abs(stride) == 1 && masks_natively()) return load_masked(start, stride, count);
    if (may_overrun(stride)) return load_whole(start, stride, count);
    if (mask_.kind == Mask::Kind::Leading) return load_masked(start, stride, count);
    return code_.either(
        code_.all(mask_.lanes), [&] { return unmasked().load_whole(start, stride, count); },
        [&] { return load_masked(start, stride, count); }, Odds::Likely);
}

/// Whether each lane's elements are best handled as one integer, by shifts.
bool VectorMemory::packs(int64_t stride) const {
    const bool shifts_are_cheaper = context_.machine.is_x86() || context_.machine.is_thumb();
    return values_are_wide_ && shifts_are_cheaper && stride > 1 && stride * bytes_of(form_.element) == 4;
}

bool VectorMemory::permutes_bytes(int64_t stride) const {
    return values_are_wide_ && context_.machine.has_mask_registers && form_.element == Element::I8 &&
           width_ % kPermutedLanes == 0 && stride > 2 && stride != 4;
}

/// Whether to take the elements as two pixels of three. x86 has good code only for one.
bool VectorMemory::is_pair_of_pixels(int64_t stride, size_t count) const {
    return stride == 6 && count == 6 && context_.machine.is_x86() && form_.element == Element::I8 && width_ >= 16;
}

/// Whether to shuffle in log2(stride) rounds. LLVM would make each result from all the sources by itself.
bool VectorMemory::shuffles_in_rounds(int64_t stride, size_t count) const {
    if (stride != static_cast<int64_t>(count) || !std::has_single_bit(count)) return false;
    return count == 8 || (count == 4 && context_.machine.is_x86() && form_.element != Element::I8);
}

Terms VectorMemory::deinterleave(const Term& whole, int64_t stride, uint32_t count) {
    if (packs(stride)) return unpack(code_, code_.bitcast(whole, form_.of(Element::I32)), form_.element, count);
    if (permutes_bytes(stride))
        return spread_bytes(code_, whole, width_, count, [&](int64_t lane, uint32_t i) { return lane * stride + i; });
    if (shuffles_in_rounds(stride, count)) return unzip(code_, whole, count);
    Terms values;
    for (uint32_t i = 0; i < count; ++i) {
        const auto source = [&](int64_t lane) { return in_address_order(lane, stride, width_) * std::abs(stride) + i; };
        values.push_back(code_.shuffle(whole, width_, source));
    }
    return values;
}

Terms VectorMemory::load_whole(const Term& start, int64_t stride, uint32_t count) {
    const int64_t step = std::abs(stride);
    const auto total = static_cast<uint32_t>(width_ * step);
    if (is_pair_of_pixels(stride, count) && !permutes_bytes(stride)) {
        const Terms first = load_whole(start, 3, 3);
        const Terms second = load_whole(at(start, int64_t{3} * width_), 3, 3);
        Terms values;
        for (uint32_t i = 0; i < count; ++i) {
            values.push_back(
                code_.shuffle(first[i % 3], second[i % 3], width_, [&](int64_t lane) { return 2 * lane + i / 3; }));
        }
        return values;
    }
    const Term lowest = lowest_address(start, stride);
    if (is_dense(stride, count) || may_overrun(stride)) {
        return deinterleave(code_.load({form_.element, total}, lowest, storage_.alias_tag), stride, count);
    }
    // The gap after the last lane may lie outside the array, so the upper half is loaded that much earlier.
    const int64_t gap = step - count;
    const Form half = {form_.element, total / 2};
    const Term lower = code_.load(half, lowest, storage_.alias_tag);
    const Term upper = code_.load(half, at(lowest, half.lanes - gap), storage_.alias_tag);
    const auto place = [&](int64_t lane, uint32_t i) {
        const int64_t position = in_address_order(lane, stride, width_) * step + i;
        return position < half.lanes ? position : position + gap;
    };
    if (permutes_bytes(stride)) return spread_bytes(code_, code_.concatenate({lower, upper}), width_, count, place);
    Terms values;
    for (uint32_t i = 0; i < count; ++i)
        values.push_back(code_.shuffle(lower, upper, width_, [&](int64_t lane) { return place(lane, i); }));
    return values;
}

Term VectorMemory::masked_load(const Term& start, const Term& lanes) {
    return code_.intrinsic(form_, fmt::format("masked.load.{}.p0", form_.mangled()),
                           {start, i32(bytes_of(form_.element)), lanes, zeros(form_)}, storage_.alias_tag);
}

Terms VectorMemory::load_masked(const Term& start, int64_t stride, uint32_t count) {
    Terms values;
    if (masks_natively() && std::abs(stride) == 1) {
        const Term lanes = mask_in_address_order(stride);
        return deinterleave(masked_load(lowest_address(start, stride), lanes), stride, 1);
    }
    if (masks_natively() && stride == count && mask_.kind == Mask::Kind::Leading) {
        for (uint32_t piece = 0; piece < count; ++piece) {
            values.push_back(masked_load(at(start, int64_t{piece} * width_), piece_mask(piece, count)));
        }
        return deinterleave(code_.concatenate(values), stride, count);
    }
    if (masks_natively() && stride > 0 && stride <= 4) {
        for (int64_t piece = 0; piece < stride; ++piece) {
            const Term lanes = code_.shuffle(mask_.lanes, zeros(mask_.lanes.form), width_, [&](int64_t i) {
                const int64_t place = piece * width_ + i;
                return place % stride < count ? place / stride : width_;
            });
            values.push_back(masked_load(at(start, piece * width_), lanes));
        }
        return deinterleave(code_.concatenate(values), stride, count);
    }
    if (context_.machine.has_gather && count * bytes_of(form_.element) >= 4) {
        return gathers().gather(start, lane_offsets(stride), count);
    }
    for (uint32_t i = 0; i < count; ++i)
        values.push_back(gathers().load_by_lane(form_.element, at(start, i), i64(stride)));
    return values;
}

void VectorMemory::store(const Term& start, int64_t stride, const Terms& values) {
    if (width_ == 1) stride = static_cast<int64_t>(values.size());
    if (is_for_helium(stride, values.size())) {
        store_with_helium(start, stride, values);
    } else if (!is_shuffled(stride, values.size())) {
        gathers().scatter(start, lane_offsets(stride), values);
    } else if (mask_.is_all()) {
        store_whole(start, stride, values);
    } else if (mask_.kind == Mask::Kind::Leading ||
               (stride == 1 && (context_.machine.has_mask_registers || may_overrun(1)))) {
        store_masked(start, stride, values);
    } else {
        const auto whole = [&] {
            unmasked().store_whole(start, stride, values);
            return Terms{};
        };
        const auto masked = [&] {
            store_masked(start, stride, values);
            return Terms{};
        };
        code_.either(code_.all(mask_.lanes), whole, masked, Odds::Likely);
    }
}

Term VectorMemory::interleave(int64_t stride, const Terms& values) {
    const int64_t step = std::abs(stride);
    const auto source = [&](int64_t position) -> int64_t {
        if (position % step >= static_cast<int64_t>(values.size())) return -1;
        return position % step * width_ + in_address_order(position / step, stride, width_);
    };
    const auto total = static_cast<uint32_t>(width_ * step);
    if (values.size() == 1) return code_.shuffle(values[0], total, source);
    if (packs(stride)) return code_.bitcast(pack(code_, values), {form_.element, total});
    if (permutes_bytes(stride) && stride == 3 && values.size() == 3) return join_three_bytes(code_, values);
    if (shuffles_in_rounds(stride, values.size())) return zip(code_, values);
    // Two sources are the form in which LLVM knows an interleaving store.
    const uint32_t half = width_ * static_cast<uint32_t>(std::bit_ceil(values.size())) / 2;
    const auto part = [&](uint32_t first) {
        Terms parts;
        for (uint32_t i = first / width_; i < (first + half) / width_; ++i) {
            parts.push_back(i < values.size() ? values[i] : Term{form_, "poison"});
        }
        return code_.concatenate(parts);
    };
    const Term lower = part(0);
    return code_.shuffle(lower, part(half), total, source);
}

void VectorMemory::store_whole(const Term& start, int64_t stride, const Terms& values) {
    const Term lowest = lowest_address(start, stride);
    const auto count = static_cast<int64_t>(values.size());
    if (is_pair_of_pixels(stride, values.size())) {
        VectorMemory pixels(context_, storage_, Mask::all(width_));
        for (const uint32_t first : {0U, width_}) {
            Terms channels;
            for (size_t i = 0; i < 3; ++i)
                channels.push_back(code_.slice(zip(code_, {values[i], values[i + 3]}), first, width_));
            pixels.store_whole(at(start, int64_t{3} * first), 3, channels);
        }
    } else if (is_dense(stride, values.size())) {
        code_.store(interleave(stride, values), lowest, storage_.alias_tag);
    } else if (masks_natively() || may_overrun(stride)) {
        const Term whole = interleave(stride, values);
        for (int64_t first = 0; first < whole.lanes(); first += width_) {
            const Term lanes = constant_vector(
                form_.of(Element::I1), [&](int64_t i) { return (first + i) % std::abs(stride) < count ? 1 : 0; });
            const Term piece = code_.slice(whole, static_cast<uint32_t>(first), width_);
            if (masks_natively()) {
                masked_store(at(lowest, first), piece, lanes);
            } else {
                blend_store(at(lowest, first), piece, lanes);
            }
        }
    } else {
        for (int64_t i = 0; i < count; ++i) gathers().store_by_lane(at(start, i), i64(stride), values[i]);
    }
}

void VectorMemory::masked_store(const Term& start, const Term& value, const Term& lanes) {
    code_.intrinsic({}, fmt::format("masked.store.{}.p0", form_.mangled()),
                    {value, start, i32(bytes_of(form_.element)), lanes}, storage_.alias_tag);
}

void VectorMemory::blend_store(const Term& start, const Term& value, const Term& lanes) {
    code_.store(code_.select(lanes, value, code_.load(form_, start, storage_.alias_tag)), start, storage_.alias_tag);
}

void VectorMemory::store_masked(const Term& start, int64_t stride, const Terms& values) {
    const auto count = static_cast<uint32_t>(values.size());
    // Before AVX-512, a masked store is slow on AMD's processors.
    const bool blends = may_overrun(stride) && !context_.machine.has_mask_registers;
    const auto store_piece = [&](const Term& address, const Term& value, const Term& lanes) {
        blends ? blend_store(address, value, lanes) : masked_store(address, value, lanes);
    };
    if ((blends || masks_natively()) && std::abs(stride) == 1) {
        const Term value = interleave(stride, values);
        store_piece(lowest_address(start, stride), value, mask_in_address_order(stride));
    } else if ((blends || masks_natively()) && stride == count && mask_.kind == Mask::Kind::Leading) {
        const Term whole = interleave(stride, values);
        for (uint32_t piece = 0; piece < count; ++piece) {
            const Term value = code_.slice(whole, piece * width_, width_);
            const Term lanes = piece_mask(piece, count);
            store_piece(at(start, int64_t{piece} * width_), value, lanes);
        }
    } else {
        for (uint32_t i = 0; i < count; ++i) gathers().store_by_lane(at(start, i), i64(stride), values[i]);
    }
}

void VectorMemory::stream(const Term& start, const Terms& values, uint64_t alignment) {
    const auto count = static_cast<int64_t>(values.size());
    const uint32_t needed = std::min(form_.bytes(), context_.machine.vector_bytes);
    if (!mask_.is_all() || !context_.machine.is_x86() || needed < 16) return store(start, count, values);

    context_.has_streamed = true;
    const Term whole = interleave(count, values);
    const auto bypass = [&] {
        for (uint32_t first = 0; first < whole.lanes(); first += width_) {
            const Term piece = code_.slice(whole, first, width_);
            code_.statement(fmt::format("store {}, {}, align {}, !nontemporal !{{i32 1}}{}", piece.typed(),
                                        at(start, first).typed(), needed, storage_.alias_tag));
        }
        return Terms{};
    };
    if (alignment >= needed) {
        bypass();
        return;
    }
    const Term misalignment = code_.binary("and", code_.convert("ptrtoint", start, Element::I64), needed - 1);
    code_.either(code_.binary("icmp eq", misalignment, 0), bypass, [&] {
        code_.store(whole, start, storage_.alias_tag);
        // Without a difference at their ends, LLVM merges the two arms into one ordinary store.
        code_.statement(R"(fence syncscope("singlethread") release)");
        return Terms{};
    });
}

}  // namespace weft::cpu
