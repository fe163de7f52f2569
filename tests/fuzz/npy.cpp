// A .npy file. What is read must be written back as a file that holds the same array.
#include "arrays/npy.h"

#include "fuzz.h"

void weft::fuzz::try_input(std::string_view bytes) {
    const Result<arrays::Array> array = arrays::decode_npy(std::string(bytes));
    if (!array) return;
    WEFT_CHECK(*arrays::bytes_needed(array->type, array->shape) == array->bytes.size());
    const Result<arrays::Array> again = arrays::decode_npy(arrays::npy_header(*array) + array->bytes);
    WEFT_CHECK(again && again->type == array->type && again->shape == array->shape && again->bytes == array->bytes);
}
