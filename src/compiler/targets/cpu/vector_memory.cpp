#include "compiler/targets/cpu/vector_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compiler/targets/cpu/buffers.h"

namespace weft::cpu {
namespace {

/// Up to this many lanes, unmasked scalar accesses are written in line.
constexpr uint32_t kMaxInlineLanes = 16;

bool is_shuffled(int64_t stride, size_t count) {
    return stride >= -kMaxShuffledStride && stride <= kMaxShuffledStride &&
           std::abs(stride) >= static_cast<int64_t>(count);
}

bool is_dense(int64_t stride, size_t count) { return std::abs(stride) == static_cast<int64_t>(count); }

/// Which lane has the nth lowest address, and the reverse.
int64_t in_address_order(int64_t lane, int64_t stride, uint32_t width) { return stride < 0 ? width - 1 - lane : lane; }

Term lane_address(Function& code, Element element, const Term& start, const Term& steps, const Term& lane) {
    return code.advance(start, element,
                        steps.lanes() == 0 ? code.binary("mul", lane, steps) : code.extract(steps, lane));
}

Term load_each_lane(Function& code, Form form, const Term& start, const Term& steps, std::string_view tag) {
    Term result = {form, "poison"};
    for (uint32_t lane = 0; lane < form.lanes; ++lane) {
        const Term address = lane_address(code, form.element, start, steps, i64(lane));
        result = code.insert(result, code.load({form.element}, address, tag), i64(lane));
    }
    return result;
}

Term on_stack(Function& code, const Term& vector) {
    Term pointer = code.stack_bytes(vector.form.bytes());
    code.store(vector, pointer);
    return pointer;
}

/// Copies the lanes in `bits` between a vector on the stack and their addresses.
void copy_lanes(Function& code, Element element, const Term& stack, const Term& start, const Term& steps,
                const Term& bits, bool to_stack) {
    const Term offsets = steps.lanes() == 0 ? Term{} : on_stack(code, steps);
    code.for_each_bit(bits, [&](const Term& lane) {
        const Term offset = steps.lanes() == 0
                                ? code.binary("mul", lane, steps)
                                : code.load({steps.element()}, code.advance(offsets, steps.element(), lane));
        const Term outside = code.advance(start, element, offset);
        const Term inside = code.advance(stack, element, lane);
        code.store(code.load({element}, to_stack ? outside : inside), to_stack ? inside : outside);
    });
}

void define_load(Module& module, const std::string& name, Form form, Form steps_form, bool is_masked) {
    Function code(module);
    const Term start = code.parameter({Element::Pointer});
    const Term steps = code.parameter(steps_form);
    const Term bits = code.parameter({Element::I64});
    Term result;
    if (is_masked) {
        const Term stack = on_stack(code, zeros(form));
        copy_lanes(code, form.element, stack, start, steps, bits, true);
        result = code.load(form, stack);
    } else {
        result = load_each_lane(code, form, start, steps, "");
    }
    code.finish("internal fastcc", name, result, "noinline willreturn memory(argmem: read)");
}

void define_store(Module& module, const std::string& name, Form form, Form steps_form) {
    Function code(module);
    const Term start = code.parameter({Element::Pointer});
    const Term steps = code.parameter(steps_form);
    const Term bits = code.parameter({Element::I64});
    copy_lanes(code, form.element, on_stack(code, code.parameter(form)), start, steps, bits, false);
    code.finish("internal fastcc", name, {}, "noinline willreturn memory(argmem: write)");
}

}  // namespace

VectorMemory::VectorMemory(Context& context, const Storage& storage, Mask mask)
    : context_(context),
      code_(context.code),
      storage_(storage),
      mask_(std::move(mask)),
      width_(mask_.lanes.lanes()),
      form_{storage.element, width_} {}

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

/// Of `count` interleaved vectors under a leading mask, the elements that are active in one vector's worth of memory.
Term VectorMemory::piece_mask(uint32_t piece, uint32_t count) {
    const Form form = form_.of(integer_element(std::min(bytes_of(form_.element), 4U)));
    const Term owners = constant_vector(form, [&](int64_t i) { return (int64_t{piece} * width_ + i) / count; });
    return code_.binary("icmp slt", owners, code_.resize(mask_.count, form.element, false));
}

Terms VectorMemory::load(const Term& start, int64_t stride, uint32_t count) {
    if (width_ == 1) stride = count;
    if (!is_shuffled(stride, count)) {
        Terms values;
        for (uint32_t i = 0; i < count; ++i) {
            values.push_back(is_shuffled(stride, 1) ? load(at(start, i), stride, 1)[0]
                                                    : gather(at(start, i), lane_offsets(stride)));
        }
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

Terms VectorMemory::deinterleave(const Term& whole, int64_t stride, uint32_t count) {
    Terms values;
    for (uint32_t i = 0; i < count; ++i) {
        values.push_back(code_.shuffle(whole, width_, [&](int64_t lane) {
            return in_address_order(lane, stride, width_) * std::abs(stride) + i;
        }));
    }
    return values;
}

Terms VectorMemory::load_whole(const Term& start, int64_t stride, uint32_t count) {
    const int64_t step = std::abs(stride);
    const auto total = static_cast<uint32_t>(width_ * step);
    const Term lowest = lowest_address(start, stride);
    if (is_dense(stride, count) || may_overrun(stride)) {
        return deinterleave(code_.load({form_.element, total}, lowest, storage_.alias_tag), stride, count);
    }
    // The gap after the last lane may lie outside the array, so the upper half is loaded that much earlier.
    const int64_t gap = step - count;
    const Form half = {form_.element, total / 2};
    const Term lower = code_.load(half, lowest, storage_.alias_tag);
    const Term upper = code_.load(half, at(lowest, half.lanes - gap), storage_.alias_tag);
    Terms values;
    for (uint32_t i = 0; i < count; ++i) {
        values.push_back(code_.shuffle(lower, upper, width_, [&](int64_t lane) {
            const int64_t position = in_address_order(lane, stride, width_) * step + i;
            return position < half.lanes ? position : position + gap;
        }));
    }
    return values;
}

Term VectorMemory::masked_load(const Term& start, const Term& lanes) {
    return code_.intrinsic(form_, fmt::format("masked.load.{}.p0", form_.mangled()),
                           {start, i32(bytes_of(form_.element)), lanes, zeros(form_)}, storage_.alias_tag);
}

Terms VectorMemory::load_masked(const Term& start, int64_t stride, uint32_t count) {
    Terms values;
    if (masks_natively() && std::abs(stride) == 1) {
        const Term lanes = deinterleave(mask_.lanes, stride, 1)[0];
        return deinterleave(masked_load(lowest_address(start, stride), lanes), stride, 1);
    }
    if (masks_natively() && stride == count && mask_.kind == Mask::Kind::Leading) {
        for (uint32_t piece = 0; piece < count; ++piece) {
            values.push_back(masked_load(at(start, int64_t{piece} * width_), piece_mask(piece, count)));
        }
        return deinterleave(code_.concatenate(values), stride, count);
    }
    const bool gathers = masks_natively() && bytes_of(form_.element) >= 4;
    for (uint32_t i = 0; i < count; ++i) {
        values.push_back(gathers ? gather(at(start, i), lane_offsets(stride))
                                 : load_by_lane(at(start, i), i64(stride)));
    }
    return values;
}

void VectorMemory::store(const Term& start, int64_t stride, const Terms& values) {
    if (width_ == 1) stride = static_cast<int64_t>(values.size());
    if (!is_shuffled(stride, values.size())) {
        for (size_t i = 0; i < values.size(); ++i) {
            scatter(at(start, static_cast<int64_t>(i)), lane_offsets(stride), values[i]);
        }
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
    if (is_dense(stride, values.size())) {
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
        for (int64_t i = 0; i < count; ++i) store_by_lane(at(start, i), i64(stride), values[i]);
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
        store_piece(lowest_address(start, stride), value, deinterleave(mask_.lanes, stride, 1)[0]);
    } else if ((blends || masks_natively()) && stride == count && mask_.kind == Mask::Kind::Leading) {
        const Term whole = interleave(stride, values);
        for (uint32_t piece = 0; piece < count; ++piece) {
            const Term value = code_.slice(whole, piece * width_, width_);
            const Term lanes = piece_mask(piece, count);
            store_piece(at(start, int64_t{piece} * width_), value, lanes);
        }
    } else {
        for (uint32_t i = 0; i < count; ++i) store_by_lane(at(start, i), i64(stride), values[i]);
    }
}

void VectorMemory::stream(const Term& start, const Terms& values, uint64_t alignment) {
    const auto count = static_cast<int64_t>(values.size());
    const uint32_t needed = std::min(form_.bytes(), context_.machine.vector_bytes);
    if (!mask_.is_all() || !context_.machine.is_x86 || needed < 16) return store(start, count, values);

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

Term VectorMemory::native_gather(Element element, const Term& pointers) {
    const Form form = form_.of(element);
    return code_.intrinsic(form, fmt::format("masked.gather.{}.{}", form.mangled(), pointers.form.mangled()),
                           {pointers, i32(1), mask_.lanes, zeros(form)}, storage_.alias_tag);
}

Term VectorMemory::gather(const Term& start, const Term& offsets) {
    if (context_.machine.has_gather && width_ >= 4) {
        const Term pointers = code_.advance(start, form_.element, offsets);
        if (bytes_of(form_.element) >= 4) return native_gather(form_.element, pointers);
        if (storage_.padding >= 4) return code_.resize(native_gather(Element::I32, pointers), form_.element, false);
    }
    return load_by_lane(start, offsets);
}

void VectorMemory::scatter(const Term& start, const Term& offsets, const Term& value) {
    if (!context_.machine.has_mask_registers || width_ < 8 || bytes_of(form_.element) < 4) {
        return store_by_lane(start, offsets, value);
    }
    const Term pointers = code_.advance(start, form_.element, offsets);
    code_.intrinsic({}, fmt::format("masked.scatter.{}.{}", form_.mangled(), pointers.form.mangled()),
                    {value, pointers, i32(bytes_of(form_.element)), mask_.lanes}, storage_.alias_tag);
}

Term VectorMemory::load_by_lane(const Term& start, const Term& steps) {
    if (mask_.is_all() && width_ <= kMaxInlineLanes)
        return load_each_lane(code_, form_, start, steps, storage_.alias_tag);
    const std::string name =
        fmt::format("load.{}.{}.{}", mask_.is_all() ? "all" : "masked", form_.mangled(), steps.form.mangled());
    if (code_.module().claim(name)) define_load(code_.module(), name, form_, steps.form, !mask_.is_all());
    return code_.call(form_, name, {start, steps, code_.lane_bits(mask_.lanes)}, storage_.alias_tag);
}

void VectorMemory::store_by_lane(const Term& start, const Term& steps, const Term& value) {
    if (mask_.is_all() && width_ <= kMaxInlineLanes) {
        for (uint32_t lane = 0; lane < width_; ++lane) {
            const Term address = lane_address(code_, form_.element, start, steps, i64(lane));
            code_.store(code_.extract(value, i64(lane)), address, storage_.alias_tag);
        }
        return;
    }
    const std::string name = fmt::format("store.masked.{}.{}", form_.mangled(), steps.form.mangled());
    if (code_.module().claim(name)) define_store(code_.module(), name, form_, steps.form);
    code_.call({}, name, {start, steps, code_.lane_bits(mask_.lanes), value}, storage_.alias_tag);
}

}  // namespace weft::cpu
