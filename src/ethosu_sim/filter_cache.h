// Keeps decoded filters between runs, since decoding one takes longer than applying it.
#pragma once

#include "ethosu_sim/filter.h"

namespace weft::ethosu_sim {

/// Filters by the address of their constant bytes, in memory that fills up once and is never emptied.
class FilterCache {
  public:
    static int64_t entry_size(const FilterShape& shape);

    /// `used` lasts from run to run, like `memory`.
    FilterCache(uint8_t* memory, size_t size, size_t& used) : memory_(memory), size_(size), used_(used) {}

    /// The memory of a decoded filter, or null.
    uint8_t* find(const FilterShape& shape, const EncodedFilter& constants);
    /// Where the next filter may be decoded, or null if there is no room.
    uint8_t* room_for(const FilterShape& shape) const;
    /// Keeps what has been decoded there.
    void keep(const FilterShape& shape, const EncodedFilter& constants);

  private:
    uint8_t* memory_;
    size_t size_;
    size_t& used_;
    size_t next_ = 0;  // Runs ask in the order of the entries.
};

}  // namespace weft::ethosu_sim
