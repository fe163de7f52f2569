#include "arrays/array.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::arrays {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename Element>
void copy_strided(char* to, const char* from, int64_t count, int64_t stride) {
    constexpr int64_t kSize = sizeof(Element);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kSize, from + i * stride * kSize, kSize);
}

auto strided_copier(Type type) {
    switch (bytes_of(type)) {
        case 1: return copy_strided<uint8_t>;
        case 2: return copy_strided<uint16_t>;
        case 4: return copy_strided<uint32_t>;
        default: return copy_strided<uint64_t>;
    }
}

}  // namespace

Result<Array> Array::zeros(Type type, Shape shape) {
    const size_t size = WEFT_TRY(bytes_needed(type, shape));
    return Array{type, std::move(shape), std::string(size, '\0')};
}

Scalar Array::get(size_t index) const {
    uint64_t raw = 0;
    std::memcpy(&raw, &bytes[index * bytes_of(type)], bytes_of(type));
    return Scalar::of_bits(type, raw);
}

void Array::set(size_t index, Scalar value) {
    std::memcpy(&bytes[index * bytes_of(type)], &value.bits, bytes_of(type));
}

Result<size_t> bytes_needed(Type type, const Shape& shape) {
    constexpr int64_t kAddressSpace = int64_t{1} << 47;
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
    int64_t size = bytes_of(type);
    for (const int64_t extent : shape) {
        if (extent < 0 || __builtin_mul_overflow(size, extent, &size) || size > kAddressSpace) {
            return Error{fmt::format("no memory can hold an array of {}", describe(type, shape))};
        }
    }
    return size;
}

std::string describe(const Shape& shape) {
    std::string text;
    for (const int64_t extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
    return "[" + text + "]";
}

std::string describe(Type type, const Shape& shape) { return std::string(name_of(type)) + describe(shape); }

Shape position_of(size_t index, const Shape& shape) {
    Shape position(shape.size());
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
    return position;
}

Array gather(const Array& source, const Shape& shape, const Shape& strides, int64_t first) {
    Array result = *Array::zeros(source.type, shape);
    const int64_t width = bytes_of(source.type);
    const int64_t row_length = shape.empty() ? 1 : shape.back();
    const auto copy_row = strided_copier(source.type);
    Shape position(shape.size());
    for (size_t done = 0; done < result.size(); done += row_length) {
        copy_row(&result.bytes[done * width], &source.bytes[first * width], row_length,
                 shape.empty() ? 0 : strides.back());
        for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; --axis) {
            first += strides[axis];
            if (++position[axis] < shape[axis]) break;
            first -= strides[axis] * shape[axis];
            position[axis] = 0;
        }
    }
    return result;
}

Array convert_floats(const Array& source, Type type) {
    Array result = *Array::zeros(type, source.shape);
    for (size_t i = 0; i < source.size(); ++i) result.set(i, Scalar::of_float(type, source.get(i).as_float()));
    return result;
}

}  // namespace weft::arrays
