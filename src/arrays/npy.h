// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string>
#include <string_view>

#include "arrays/array.h"

namespace weft::arrays {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Takes either byte order and either memory order.
Result<Array> decode_npy(std::string bytes);

/// What precedes the array's bytes in its file. NumPy has no `bf16`.
std::string npy_header(const Array& array);

/// "float32" for `f32`.
std::string numpy_name(Type type);

}  // namespace weft::arrays
