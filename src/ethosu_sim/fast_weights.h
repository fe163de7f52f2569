// U85's fast weight format: a header, and then 8 bits for each weight, or 2 or 4 that index the header's palette.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace weft::ethosu_sim {

/// One core's share. The cores take turns at the one stream, a block of weights at a time.
class FastWeights {
  public:
    struct Share {
        int32_t block = 1, core = 0, cores = 1;
    };

    FastWeights(const uint8_t* bytes, size_t size, Share share);

    /// The next weight, from -255 to 255. After a fault, zeros.
    int16_t next();

    /// Null, or what is wrong with the part read so far.
    const char* fault() const { return fault_; }

  private:
    uint32_t read(uint64_t first_bit, uint32_t count);

    const uint8_t* bytes_;
    size_t size_;
    const char* fault_ = nullptr;
    Share share_;
    uint64_t index_;
    int32_t left_in_block_;
    uint32_t weight_bits_ = 0;
    int16_t adjustment_ = 0;
    int16_t palette_[16] = {};
};

}  // namespace weft::ethosu_sim
