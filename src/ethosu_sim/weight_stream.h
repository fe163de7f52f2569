// Decompresses a weight stream: slices of Golomb-Rice coded palette indices, with or without runs of zeros between.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace weft::ethosu_sim {

class WeightStream {
  public:
    WeightStream(const uint8_t* bytes, size_t size) : bytes_(bytes), size_(size) {}

    /// The next weight, from -255 to 255. After a fault, zeros.
    int16_t next() {
        if (zeros_ == 0) return next_coded();
        --zeros_;
        return 0;
    }

    /// Null, or what is wrong with the part read so far.
    const char* fault() const { return fault_; }

  private:
    /// A slice's indices or its runs. A chunk brings quotients, and the next chunk their remainders.
    struct Symbols {
        static constexpr uint32_t kRing = 128;  // Flow control keeps the two kinds within a few chunks of each other.

        uint32_t total = 0, begun = 0, complete = 0, used = 0;
        uint32_t remainder_bits = 0;
        uint32_t quotient = 0;  ///< Of a symbol that is still open.
        uint32_t values[kRing];

        void start(uint32_t count, uint32_t bits);
        void end_quotient();
    };

    uint32_t read(uint32_t count);
    void fail(const char* fault);
    void read_palette();
    void start_slice();
    void read_chunk();
    void read_remainders(Symbols& symbols, uint32_t end);
    uint32_t take(Symbols& symbols);
    int16_t next_coded();

    const uint8_t* bytes_;
    size_t size_;
    size_t at_ = 0;
    uint32_t bits_ = 0, bit_count_ = 0;
    const char* fault_ = nullptr;

    uint16_t palette_[32] = {};
    uint32_t palette_size_ = 0, palette_bits_ = 0, direct_offset_ = 0;
    bool has_palette_ = false, has_runs_ = false, is_uncompressed_ = false, is_truncated_ = false;
    Symbols indices_, runs_;
    uint32_t zeros_ = 0;
};

}  // namespace weft::ethosu_sim
