// Between images and the arrays that parameters declare: [H, W], [H, W, C] or [C, H, W]; an input may also be a
// batch of one of the last two.
#pragma once

#include "arrays/array.h"
#include "arrays/signature.h"

namespace weft::arrays {

/// Floats get 0..1, `u8` and `u16` their whole range, and wider integers the samples as stored. Colour, transparency
/// or depth that the signature has no room for is dropped if `lossy`, and is otherwise an error.
Result<Array> image_to_array(Array image, const Signature& signature, bool lossy);

/// Refuses a result that no values could make an image.
Status check_fits_image(const Shape& shape, const Signature& signature);

struct Rendering {
    Array image;
    size_t clamped = 0;  ///< How many floats lay outside 0..1, or were NaN.
};

/// Floats become samples of type `float_depth`. Integers get the least depth that holds them, `u16` always 16 bits.
Result<Rendering> array_to_image(const Array& array, const Signature& signature, Type float_depth);

/// Drops alpha and all but 8 bits. Real transparency is an error unless `lossy`.
Result<Array> to_opaque_8_bit(Array image, bool lossy);

}  // namespace weft::arrays
