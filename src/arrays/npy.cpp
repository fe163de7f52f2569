#include "arrays/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

namespace weft::arrays {
namespace {

constexpr Type kNumpyTypes[] = {Type::Bool, Type::I8,  Type::I16, Type::I32, Type::I64, Type::U8,
                                Type::U16,  Type::U32, Type::U64, Type::F16, Type::F32, Type::F64};
constexpr size_t kVersionBytes = 2;

/// "f4".
std::string code_of(Type type) { return fmt::format("{}{}", name_of(type)[0], bytes_of(type)); }

struct Header {
    std::string descr;
    bool fortran_order = false;
    Shape shape;
};

/// Reads the Python dictionary literal that describes the array.
class HeaderParser {
  public:
    explicit HeaderParser(std::string_view text) : rest_(text) {}

    Result<Header> parse() {
        std::optional<std::string> descr;
        std::optional<bool> fortran_order;
        std::optional<Shape> shape;
        if (!accept("{")) return damaged();
        while (!accept("}")) {
            const std::string key = WEFT_TRY(quoted());
            if (!accept(":")) return damaged();
            if (key == "descr") {
                if (accept("[")) return Error{"it holds records with named fields; save one field as a plain array"};
                descr = WEFT_TRY(quoted());
            } else if (key == "fortran_order") {
                fortran_order = accept("True");
                if (!*fortran_order && !accept("False")) return damaged();
            } else if (key == "shape") {
                shape = WEFT_TRY(tuple());
            } else {
                return damaged();
            }
            accept(",");
        }
        if (!descr || !fortran_order || !shape) return damaged();
        return Header{*descr, *fortran_order, *shape};
    }

  private:
    static Error damaged() { return {"its .npy header is damaged"}; }

    void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

    bool accept(std::string_view token) {
        skip_blanks();
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    Result<std::string> quoted() {
        const bool single = accept("'");
        if (!single && !accept("\"")) return damaged();
        const size_t end = rest_.find(single ? '\'' : '"');
        if (end == std::string_view::npos) return damaged();
        std::string text(rest_.substr(0, end));
        if (std::any_of(text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; })) return damaged();
        rest_.remove_prefix(end + 1);
        return text;
    }

    Result<Shape> tuple() {
        Shape shape;
        if (!accept("(")) return damaged();
        while (!accept(")")) {
            int64_t extent = 0;
            const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
            if (failure != std::errc() || extent < 0) return damaged();
            rest_.remove_prefix(end - rest_.data());
            shape.push_back(extent);
            accept("L");  // Python 2's long integers.
            accept(",");
        }
        return shape;
    }

    std::string_view rest_;
};

Result<Type> element_type(std::string_view descr) {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const Type type : kNumpyTypes) {
        if (code == code_of(type)) return type;
    }
    const std::string_view what = code.starts_with('O')                            ? "Python objects"
                                  : code.starts_with('c')                          ? "complex numbers"
                                  : code.starts_with('U') || code.starts_with('S') ? "text"
                                                                                   : "elements";
    return Error{fmt::format("it holds {} of NumPy's type '{}', which Weft has no type for{}", what, descr,
                             code == "V2" ? "; save bfloat16 as float32" : "")};
}

void swap_bytes(Array& array) {
    const int width = bytes_of(array.type);
    for (auto element = array.bytes.begin(); element != array.bytes.end(); element += width) {
        std::reverse(element, element + width);
    }
}

Array from_fortran_order(const Array& array) {
    Shape strides(array.shape.size(), 1);
    for (size_t axis = 1; axis < strides.size(); ++axis) strides[axis] = strides[axis - 1] * array.shape[axis - 1];
    return gather(array, array.shape, strides);
}

}  // namespace

Result<Array> decode_npy(std::string bytes) {
    const Error cut_short{"it ends inside its .npy header"};
    const size_t length_at = kNpyMagic.size() + kVersionBytes;
    if (bytes.size() < length_at + sizeof(uint32_t)) return cut_short;
    const int version = static_cast<uint8_t>(bytes[kNpyMagic.size()]);
    if (version < 1 || version > 3) return Error{fmt::format("it is .npy version {}; Weft reads 1 to 3", version)};

    const size_t text_at = length_at + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    uint32_t text_length = 0;
    std::memcpy(&text_length, &bytes[length_at], text_at - length_at);
    if (bytes.size() - text_at < text_length) return cut_short;
    const Header header = WEFT_TRY(HeaderParser(std::string_view(bytes).substr(text_at, text_length)).parse());

    const Type type = WEFT_TRY(element_type(header.descr));
    const size_t needed = WEFT_TRY(bytes_needed(type, header.shape));
    Array array{type, header.shape, std::move(bytes)};
    array.bytes.erase(0, text_at + text_length);
    if (array.bytes.size() != needed) {
        return Error{fmt::format("its header promises {}, which is {} bytes, but {} follow",
                                 describe(type, header.shape), needed, array.bytes.size())};
    }
    if (header.descr.starts_with('>')) swap_bytes(array);
    if (type == Type::Bool) {
        for (char& flag : array.bytes) flag = flag != 0 ? 1 : 0;
    }
    if (header.fortran_order && needed != 0) return from_fortran_order(array);
    return array;
}

std::string npy_header(const Array& array) {
    constexpr size_t kAlignment = 64;
    std::string extents;
    for (const int64_t extent : array.shape) extents += fmt::format("{}, ", extent);
    std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   bytes_of(array.type) == 1 ? '|' : '<', code_of(array.type), extents);
    const size_t unpadded = kNpyMagic.size() + kVersionBytes + sizeof(uint16_t) + text.size() + 1;
    text += std::string((kAlignment - unpadded % kAlignment) % kAlignment, ' ') + '\n';
    return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size()) +
           static_cast<char>(text.size() >> 8U) + text;
}

std::string numpy_name(Type type) {
    if (type == Type::Bool) return "bool";
    return fmt::format("{}{}", is_float(type) ? "float" : is_signed(type) ? "int" : "uint", bits_of(type));
}

}  // namespace weft::arrays
