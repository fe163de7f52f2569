#include "compiler/targets/cpu/gathers.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compiler/targets/cpu/helium.h"
#include "compiler/targets/cpu/shuffles.h"

namespace weft::cpu {
namespace {

/// Up to this many lanes, unmasked scalar accesses are written in line.
constexpr uint32_t kMaxInlineLanes = 16;

Term on_stack(Function& code, const Term& vector) {
    Term pointer = code.stack_bytes(vector.form.bytes());
    code.store(vector, pointer);
    return pointer;
}

/// Finds each lane's address. Loading a long vector's offsets from the stack is cheaper than extracting them.
class LaneAddresses {
  public:
    LaneAddresses(Function& code, Element unit, const Term& start, const Term& steps)
        : code_(code), unit_(unit), start_(start), steps_(steps) {
        if (steps.form.bytes() > 16 && steps.text[0] == '%') stack_ = on_stack(code, steps);
    }

    Term operator[](const Term& lane) const {
        if (steps_.lanes() == 0) return code_.advance(start_, unit_, code_.binary("mul", lane, steps_));
        const Term offset = stack_ ? code_.reload(steps_.element(), *stack_, lane) : code_.extract(steps_, lane);
        return code_.advance(start_, unit_, offset);
    }

  private:
    Function& code_;
    Element unit_;
    const Term& start_;
    const Term& steps_;
    std::optional<Term> stack_;
};

/// A word is only as aligned as its elements.
Term load_word(Function& code, Element word, const Term& address, std::string_view tag) {
    return code.instruction({word}, fmt::format("load {}, {}, align 1{}", Form{word}.text(), address.typed(), tag));
}

Term load_each_lane(Function& code, Form form, const LaneAddresses& addresses, std::string_view tag) {
    // Inserting into 16 bytes takes one instruction.
    const Form part = {form.element, std::min(form.lanes, 16 / bytes_of(form.element))};
    Terms parts(form.lanes / part.lanes, {part, "poison"});
    for (uint32_t lane = 0; lane < form.lanes; ++lane) {
        const Term value = load_word(code, form.element, addresses[i64(lane)], tag);
        parts[lane / part.lanes] = code.insert(parts[lane / part.lanes], value, i64(lane % part.lanes));
    }
    return code.concatenate(parts);
}

void define_load(Module& module, const std::string& name, Form form, Element unit, Form steps_form, bool is_masked) {
    Function code(module);
    const Term start = code.parameter({Element::Pointer});
    const Term steps = code.parameter(steps_form);
    const Term bits = code.parameter({Element::I64});
    const LaneAddresses addresses(code, unit, start, steps);
    Term result;
    if (is_masked) {
        const Term stack = on_stack(code, zeros(form));
        code.for_each_bit(bits, [&](const Term& lane) {
            const Term value = load_word(code, form.element, addresses[lane], "");
            code.store(value, code.advance(stack, form.element, lane));
        });
        result = code.load(form, stack);
    } else {
        result = load_each_lane(code, form, addresses, "");
    }
    code.finish("internal fastcc", name, result, "noinline willreturn memory(argmem: read)");
}

void define_store(Module& module, const std::string& name, Form form, Form steps_form) {
    Function code(module);
    const Term start = code.parameter({Element::Pointer});
    const Term steps = code.parameter(steps_form);
    const Term bits = code.parameter({Element::I64});
    const Term stack = on_stack(code, code.parameter(form));
    const LaneAddresses addresses(code, form.element, start, steps);
    code.for_each_bit(bits, [&](const Term& lane) {
        const Term value = code.reload(form.element, stack, lane);
        code.store(value, addresses[lane]);
    });
    code.finish("internal fastcc", name, {}, "noinline willreturn memory(argmem: write)");
}

}  // namespace

Gathers::Gathers(Context& context, const Storage& storage, const Mask& mask)
    : context_(context),
      code_(context.code),
      storage_(storage),
      mask_(mask),
      form_{storage.element, mask.lanes.lanes()} {}

bool Gathers::gathers_natively() const { return context_.machine.has_gather && form_.lanes >= 4; }

/// A lane's elements move 16 bytes at a time and are transposed in squares, since x86 shuffles freely only that far.
/// AVX-512 shuffles words across two whole registers, so there a lane's long run moves a register at a time.
uint32_t Gathers::square_side(size_t count) const {
    const uint32_t bytes = bytes_of(form_.element);
    const uint32_t in_register = 64 / bytes;
    const bool is_long = bytes >= 4 && count % in_register == 0 && form_.lanes % in_register == 0;
    return is_long && context_.machine.vector_bytes == 64 ? in_register : 16 / bytes;
}

/// How many of each lane's first elements can move that way.
uint32_t Gathers::count_in_squares(size_t count) const {
    const uint32_t side = square_side(count);
    const bool suits = !context_.machine.is_thumb() && mask_.is_all() && storage_.pitch == 1 && form_.lanes % side == 0;
    return suits ? static_cast<uint32_t>(count) / side * side : 0;
}

Terms Gathers::gather_squares(const Term& start, const Term& offsets, uint32_t count) {
    if (count == 0) return {};
    const uint32_t side = square_side(count);
    const LaneAddresses addresses(code_, form_.element, start, offsets);
    Terms values;
    for (uint32_t first = 0; first < count; first += side) {
        Terms rows;
        for (uint32_t row = 0; row < side; ++row) {
            Terms pieces;
            for (uint32_t lane = row; lane < form_.lanes; lane += side) {
                const Term address = code_.advance(addresses[i64(lane)], form_.element, i64(first));
                pieces.push_back(code_.load({form_.element, side}, address, storage_.alias_tag));
            }
            rows.push_back(code_.concatenate(pieces));
        }
        for (const Term& column : transpose_squares(code_, rows)) values.push_back(column);
    }
    return values;
}

void Gathers::scatter_squares(const Term& start, const Term& offsets, const Terms& values) {
    if (values.empty()) return;
    const uint32_t side = square_side(values.size());
    const LaneAddresses addresses(code_, form_.element, start, offsets);
    std::vector<Terms> squares;
    for (auto first = values.begin(); first != values.end(); first += side)
        squares.push_back(transpose_squares(code_, Terms(first, first + side)));
    for (uint32_t lane = 0; lane < form_.lanes; ++lane) {
        for (uint32_t i = 0; i < squares.size(); ++i) {
            code_.store(code_.slice(squares[i][lane % side], lane / side * side, side),
                        code_.advance(addresses[i64(lane)], form_.element, i64(int64_t{i} * side)), storage_.alias_tag);
        }
    }
}

Terms Gathers::gather(const Term& start, const Term& offsets, uint32_t count) {
    Terms values = gather_squares(start, offsets, count_in_squares(count));
    while (values.size() < count) {
        const auto done = static_cast<uint32_t>(values.size());
        const Term next = code_.advance(start, form_.element, i64(int64_t{done} * storage_.pitch));
        const Terms more = gather_word(next, offsets, storage_.pitch == 1 ? count - done : 1);
        values.insert(values.end(), more.begin(), more.end());
    }
    return values;
}

/// A gather costs by the lane and not by the byte, so this takes as many of `most` elements as one word holds.
Terms Gathers::gather_word(const Term& start, const Term& offsets, uint32_t most) {
    if (Helium::serves(context_.machine, form_)) return {Helium(context_, storage_, mask_).gather(start, offsets)};
    const uint32_t bytes = bytes_of(form_.element);
    const uint32_t wanted = std::min(most * bytes, bytes < 4 ? 4U : 8U);
    if (gathers_natively() && wanted < 4 && storage_.padding >= 4) {
        return unpack(code_, native_gather(Element::I32, start, offsets), form_.element, most);
    }
    if (gathers_natively() && bytes == 1 && (most == 2 || most == 3 || most == 6) && mask_.is_all())
        return gather_odd_bytes(start, offsets, most);
    const uint32_t count = std::bit_floor(wanted) / bytes;
    const Element word = count == 1 ? form_.element : integer_element(count * bytes);
    const Term words =
        gathers_natively() && wanted >= 4 ? native_gather(word, start, offsets) : load_by_lane(word, start, offsets);
    return count == 1 ? Terms{words} : unpack(code_, words, form_.element, count);
}

/// Returns two bytes, or one or two pixels of three, from one word for each lane. All bytes between two lanes'
/// addresses are in the array. So if the first and last lanes are far enough apart, each lane can fill its word on one
/// side or the other.
Terms Gathers::gather_odd_bytes(const Term& start, const Term& offsets, uint32_t count) {
    const Element word = count < 4 ? Element::I32 : Element::I64;
    const int64_t spare = bytes_of(word) - count;
    const Term first = code_.extract(offsets, i32(0));
    const Term last = code_.extract(offsets, i32(form_.lanes - 1));
    const Term highest = code_.elementwise("smax", {first, last});
    const auto with_neighbours = [&] {
        const Term reads_back = code_.binary("icmp sgt", offsets, code_.binary("sub", highest, spare));
        const Term words =
            native_gather(word, start, code_.select(reads_back, code_.binary("sub", offsets, spare), offsets));
        return Terms{code_.select(reads_back, code_.binary("lshr", words, 8 * spare), words)};
    };
    const auto by_lane = [&] {
        const uint32_t half = bytes_of(word) / 2;
        const auto part = [&](uint32_t from, uint32_t bytes) {
            return code_.resize(
                call_load(integer_element(bytes), code_.advance(start, Element::I8, i64(from)), offsets, true), word,
                false);
        };
        const Term low = part(0, half);
        if (count == half) return Terms{low};
        return Terms{code_.binary("or", low, code_.binary("shl", part(half, count - half), int64_t{8} * half))};
    };
    const Term distance = code_.binary("sub", highest, code_.elementwise("smin", {first, last}));
    const Term words =
        code_.either(code_.binary("icmp uge", distance, 2 * spare - 1), with_neighbours, by_lane, Odds::Likely)[0];
    if (word == Element::I32) return unpack(code_, words, form_.element, count);
    const Terms halves = unzip(code_, code_.bitcast(words, {Element::I32, 2 * form_.lanes}), 2);
    Terms values = unpack(code_, halves[0], form_.element, 4);
    for (const Term& value : unpack(code_, halves[1], form_.element, count - 4)) values.push_back(value);
    return values;
}

/// The `freeze` keeps LLVM from adding the offsets in another order, which would make them 64-bit addresses.
Term Gathers::lane_pointers(const Term& start, const Term& offsets) {
    return code_.advance(code_.instruction(start.form, "freeze " + start.typed()), form_.element, offsets);
}

Term Gathers::native_gather(Element word, const Term& start, const Term& offsets) {
    const Form form = form_.of(word);
    const Term pointers = lane_pointers(start, offsets);
    return code_.intrinsic(form, fmt::format("masked.gather.{}.{}", form.mangled(), pointers.form.mangled()),
                           {pointers, i32(1), mask_.lanes, zeros(form)}, storage_.alias_tag);
}

void Gathers::scatter(const Term& start, const Term& offsets, const Terms& values) {
    const uint32_t done = count_in_squares(values.size());
    scatter_squares(start, offsets, Terms(values.begin(), values.begin() + done));
    for (int64_t i = done; i < std::ssize(values); ++i)
        scatter_one(code_.advance(start, form_.element, i64(i * storage_.pitch)), offsets, values[i]);
}

void Gathers::scatter_one(const Term& start, const Term& offsets, const Term& value) {
    if (Helium::serves(context_.machine, form_))
        return Helium(context_, storage_, mask_).scatter(start, offsets, value);
    if (!context_.machine.has_mask_registers || form_.lanes < 8 || bytes_of(form_.element) < 4) {
        return store_by_lane(start, offsets, value);
    }
    const Term pointers = lane_pointers(start, offsets);
    code_.intrinsic({}, fmt::format("masked.scatter.{}.{}", form_.mangled(), pointers.form.mangled()),
                    {value, pointers, i32(bytes_of(form_.element)), mask_.lanes}, storage_.alias_tag);
}

Term Gathers::load_by_lane(Element word, const Term& start, const Term& steps) {
    if (!mask_.is_all() || form_.lanes > kMaxInlineLanes) return call_load(word, start, steps, !mask_.is_all());
    return load_each_lane(code_, form_.of(word), LaneAddresses(code_, form_.element, start, steps), storage_.alias_tag);
}

Term Gathers::call_load(Element word, const Term& start, const Term& steps, bool as_loop) {
    const Form form = form_.of(word);
    const std::string name = fmt::format("load.{}.{}.{}.{}", as_loop ? "masked" : "all", form.mangled(),
                                         Form{form_.element}.mangled(), steps.form.mangled());
    if (code_.module().claim(name)) define_load(code_.module(), name, form, form_.element, steps.form, as_loop);
    return code_.call(form, name, {start, steps, code_.lane_bits(mask_.lanes)}, storage_.alias_tag);
}

void Gathers::store_by_lane(const Term& start, const Term& steps, const Term& value) {
    if (mask_.is_all() && form_.lanes <= kMaxInlineLanes) {
        const LaneAddresses addresses(code_, form_.element, start, steps);
        for (uint32_t lane = 0; lane < form_.lanes; ++lane) {
            const Term address = addresses[i64(lane)];
            code_.store(code_.extract(value, i64(lane)), address, storage_.alias_tag);
        }
        return;
    }
    const std::string name = fmt::format("store.masked.{}.{}", form_.mangled(), steps.form.mangled());
    if (code_.module().claim(name)) define_store(code_.module(), name, form_, steps.form);
    code_.call({}, name, {start, steps, code_.lane_bits(mask_.lanes), value}, storage_.alias_tag);
}

}  // namespace weft::cpu
