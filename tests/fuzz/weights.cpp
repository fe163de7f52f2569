// An Ethos-U weight stream.
#include "ethosu_sim/weight_stream.h"
#include "fuzz.h"

void weft::fuzz::try_input(std::string_view bytes) {
    constexpr int kMostWeights = 1 << 15;  // A few bytes can hold any number of zeros.
    ethosu_sim::WeightStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    for (int i = 0; i < kMostWeights && stream.fault() == nullptr; ++i) {
        const int16_t weight = stream.next();
        WEFT_CHECK(weight >= -255 && weight <= 255);
    }
    if (stream.fault() != nullptr) WEFT_CHECK(stream.next() == 0);
}
