// An Ethos-U weight stream, in each of its two formats.
#include "ethosu_sim/fast_weights.h"
#include "ethosu_sim/weight_stream.h"
#include "fuzz.h"

namespace weft::fuzz {
namespace {

template <typename Stream>
void read_all(Stream stream) {
    constexpr int kMostWeights = 1 << 15;  // A few bytes can hold any number of zeros.
    for (int i = 0; i < kMostWeights && stream.fault() == nullptr; ++i) {
        const int16_t weight = stream.next();
        WEFT_CHECK(weight >= -255 && weight <= 255);
    }
    if (stream.fault() != nullptr) WEFT_CHECK(stream.next() == 0);
}

}  // namespace

void try_input(std::string_view bytes) {
    const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
    read_all(ethosu_sim::WeightStream(data, bytes.size()));
    read_all(ethosu_sim::FastWeights(data, bytes.size(), {.block = 5, .core = 1, .cores = 2}));
}

}  // namespace weft::fuzz
