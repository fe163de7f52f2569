// DMAs from constants are put off until something needs their bytes. Most only stage a convolution's weights, and those
// are better read where they came from: a filter with a constant address is decoded once.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace weft::ethosu_sim {

/// It goes by addresses, so regions may overlap.
class PendingCopies {
  public:
    PendingCopies() = default;
    PendingCopies(const PendingCopies&) = delete;
    PendingCopies& operator=(const PendingCopies&) = delete;
    ~PendingCopies();

    void add(uint8_t* to, const uint8_t* constants, size_t size);
    /// Writes whatever is owed to these bytes.
    void settle(const uint8_t* bytes, size_t size) { cut(bytes, size, true); }
    /// The constants that these bytes are owed, if all of them belong to one copy. Otherwise null.
    const uint8_t* source_of(const uint8_t* bytes, size_t size) const;

  private:
    static constexpr int kCapacity = 32;  // A cascade stages the weights of all its layers at once.

    struct Copy {
        uint8_t* to;
        const uint8_t* from;
        size_t size;

        Copy part(size_t begin, size_t end) const { return {to + begin, from + begin, end - begin}; }
        void make() const;
    };

    void keep(const Copy& copy);
    void cut(const uint8_t* bytes, size_t size, bool writes);

    Copy copies_[kCapacity];  // They never overlap.
    int count_ = 0;
};

}  // namespace weft::ethosu_sim
