#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/scalar/scalar.h"
#include "support/result.h"

namespace weft::arrays {

using Shape = std::vector<int64_t>;

/// A dense, row-major array in host memory.
struct Array {
    Type type = Type::F32;
    Shape shape;
    std::string bytes;

    static Result<Array> zeros(Type type, Shape shape);

    size_t size() const { return bytes.size() / bytes_of(type); }
    Scalar get(size_t index) const;
    void set(size_t index, Scalar value);
};

/// The bytes that such an array takes. Fails if an extent is negative or no memory could hold them.
Result<size_t> bytes_needed(Type type, const Shape& shape);

/// "[2, 3]".
std::string describe(const Shape& shape);
/// "f32[2, 3]".
std::string describe(Type type, const Shape& shape);

/// The subscripts of element number `index`.
Shape position_of(size_t index, const Shape& shape);

/// Copies out the elements at `first + strides . position`, for each position in `shape`.
Array gather(const Array& source, const Shape& shape, const Shape& strides, int64_t first = 0);

/// Casts each element of one float type to another.
Array convert_floats(const Array& source, Type type);

}  // namespace weft::arrays
