#include "arrays/random.h"

#include <cstring>
#include <random>

namespace weft::arrays {
namespace {

/// Converting is slow, so floats are drawn from a table of evenly spaced ones: four from each random word.
template <typename Bits>
void fill_floats(Array& array, std::mt19937_64& random) {
    std::vector<Bits> table(UINT16_MAX + 1);
    for (size_t i = 0; i < table.size(); ++i) {
        table[i] =
            Scalar::of_float(array.type, (static_cast<double>(i) + 0.5) / static_cast<double>(table.size())).bits;
    }
    uint64_t word = 0;
    for (size_t i = 0, count = array.size(); i < count; ++i) {
        word = i % 4 == 0 ? random() : word >> 16U;
        std::memcpy(&array.bytes[i * sizeof(Bits)], &table[word & UINT16_MAX], sizeof(Bits));
    }
}

void fill_bits(Array& array, std::mt19937_64& random) {
    const uint64_t mask = array.type == Type::Bool ? 0x0101010101010101 : UINT64_MAX;
    for (size_t at = 0; at < array.bytes.size(); at += sizeof mask) {
        const uint64_t word = random() & mask;
        std::memcpy(&array.bytes[at], &word, std::min(sizeof word, array.bytes.size() - at));
    }
}

}  // namespace

Result<Array> random_array(Type type, const Shape& shape, uint64_t seed) {
    Array array = WEFT_TRY(Array::zeros(type, shape));
    std::mt19937_64 random(seed);
    if (type == Type::F64) {
        fill_floats<uint64_t>(array, random);
    } else if (type == Type::F32) {
        fill_floats<uint32_t>(array, random);
    } else if (is_half(type)) {
        fill_floats<uint16_t>(array, random);
    } else {
        fill_bits(array, random);
    }
    return array;
}

}  // namespace weft::arrays
