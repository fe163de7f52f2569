#include "ethosu_sim/filter_cache.h"

#include <new>

#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/band.h"

namespace weft::ethosu_sim {
namespace {

struct Key {
    FilterShape shape;
    EncodedFilter constants;
};

constexpr int64_t kKeySize = round_up(sizeof(Key), kAlignment);

}  // namespace

int64_t FilterCache::entry_size(const FilterShape& shape) {
    return kKeySize + round_up(Filter::size(shape), kAlignment);
}

uint8_t* FilterCache::find(const FilterShape& shape, const EncodedFilter& constants) {
    for (size_t seen = 0; seen < used_;) {
        if (next_ == used_) next_ = 0;
        uint8_t* entry = memory_ + next_;
        const Key& key = *reinterpret_cast<const Key*>(entry);
        const auto size = static_cast<size_t>(entry_size(key.shape));
        next_ += size;
        seen += size;
        if (key.constants == constants && key.shape == shape) return entry + kKeySize;
    }
    return nullptr;
}

uint8_t* FilterCache::room_for(const FilterShape& shape) const {
    return static_cast<uint64_t>(entry_size(shape)) <= size_ - used_ ? memory_ + used_ + kKeySize : nullptr;
}

void FilterCache::keep(const FilterShape& shape, const EncodedFilter& constants) {
    new (memory_ + used_) Key{shape, constants};
    used_ += entry_size(shape);
}

}  // namespace weft::ethosu_sim
