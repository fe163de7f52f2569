#include "compiler/targets/cpu/helium.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace weft::cpu {
namespace {

constexpr uint32_t kRegisterBytes = 16;

}  // namespace

Helium::Helium(Context& context, const Storage& storage, const Mask& mask)
    : code_(context.code), storage_(storage), mask_(mask), form_{storage.element, mask.lanes.lanes()} {}

uint32_t Helium::lanes_in_register() const { return std::min(form_.lanes, kRegisterBytes / bytes_of(form_.element)); }

Term Helium::at(const Term& start, int64_t elements) { return code_.advance(start, form_.element, i64(elements)); }

Term Helium::load(const Term& start) {
    const Form form = {form_.element, lanes_in_register()};
    Terms parts;
    for (uint32_t first = 0; first < form_.lanes; first += form.lanes) {
        const Terms arguments = {at(start, first), i32(bytes_of(form.element)),
                                 code_.slice(mask_.lanes, first, form.lanes), zeros(form)};
        parts.push_back(
            code_.intrinsic(form, fmt::format("masked.load.{}.p0", form.mangled()), arguments, storage_.alias_tag));
    }
    return code_.concatenate(parts);
}

void Helium::store(const Term& start, const Term& value) {
    const Form form = {form_.element, lanes_in_register()};
    for (uint32_t first = 0; first < form_.lanes; first += form.lanes) {
        const Terms arguments = {code_.slice(value, first, form.lanes), at(start, first), i32(bytes_of(form.element)),
                                 code_.slice(mask_.lanes, first, form.lanes)};
        code_.intrinsic({}, fmt::format("masked.store.{}.p0", form.mangled()), arguments, storage_.alias_tag);
    }
}

/// Offsets are unsigned, but at 32 bits they wrap as addresses do.
Helium::Pieces Helium::split(const Term& start, const Term& offsets) {
    const Term words = code_.resize(offsets, Element::I32, true);
    Pieces pieces;
    for (uint32_t first = 0; first < form_.lanes; first += 4)
        pieces.push_back({first, start, code_.slice(words, first, 4)});
    return pieces;
}

/// Small offsets fit narrow lanes, of which an instruction moves more. They count from each piece's lowest address.
Helium::Pieces Helium::split(const Term& start, int64_t stride) {
    const bool is_small = stride >= -16 && stride <= 16;
    const uint32_t lanes = is_small ? lanes_in_register() : 4;
    const int64_t lowest = is_small && stride < 0 ? lanes - 1 : 0;
    const auto times_stride = [&](int64_t lane) {
        return static_cast<int64_t>(static_cast<uint64_t>(lane) * static_cast<uint64_t>(stride));
    };
    const Term offsets = constant_vector({integer_element(kRegisterBytes / lanes), lanes},
                                         [&](int64_t lane) { return times_stride(lane - lowest); });
    Pieces pieces;
    for (uint32_t first = 0; first < form_.lanes; first += lanes) {
        pieces.push_back({first, at(start, times_stride(first + lowest)), offsets});
    }
    return pieces;
}

/// `name` has "{}" where the predicated form's differs.
Term Helium::call(Form result, std::string name, const Piece& piece, Terms arguments) {
    name.replace(name.find("{}"), 2, mask_.is_all() ? "" : ".predicated");
    if (!mask_.is_all()) {
        arguments.push_back(code_.slice(mask_.lanes, piece.first, piece.offsets.lanes()));
        name += '.' + arguments.back().form.mangled();
    }
    return code_.intrinsic(result, name, arguments, storage_.alias_tag);
}

Term Helium::gather(const Pieces& pieces) {
    const uint32_t bytes = bytes_of(form_.element);
    Terms parts;
    for (const Piece& piece : pieces) {
        const Form form = piece.offsets.form;
        parts.push_back(
            call(form, fmt::format("arm.mve.vldr.gather.offset{{}}.{0}.p0.{0}", form.mangled()), piece,
                 {piece.start, piece.offsets, i32(8 * int64_t{bytes}), i32(std::countr_zero(bytes)), i32(1)}));
    }
    return code_.bitcast(code_.resize(code_.concatenate(parts), integer_element(bytes), false), form_);
}

void Helium::scatter(const Pieces& pieces, const Term& value) {
    const uint32_t bytes = bytes_of(form_.element);
    const Form form = pieces[0].offsets.form;
    const Term wide = code_.resize(code_.bitcast(value, form_.as_integer()), form.element, false);
    for (const Piece& piece : pieces) {
        call({}, fmt::format("arm.mve.vstr.scatter.offset{{}}.p0.{0}.{0}", form.mangled()), piece,
             {piece.start, piece.offsets, code_.slice(wide, piece.first, form.lanes), i32(8 * int64_t{bytes}),
              i32(std::countr_zero(bytes))});
    }
}

Term Helium::gather(const Term& start, const Term& offsets) { return gather(split(start, offsets)); }

Term Helium::gather(const Term& start, int64_t stride) { return gather(split(start, stride)); }

void Helium::scatter(const Term& start, const Term& offsets, const Term& value) {
    scatter(split(start, offsets), value);
}

void Helium::scatter(const Term& start, int64_t stride, const Term& value) { scatter(split(start, stride), value); }

}  // namespace weft::cpu
