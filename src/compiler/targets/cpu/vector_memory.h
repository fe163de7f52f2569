// Loads and stores at a constant stride from lane to lane, each in the best form that the machine has.
#pragma once

#include "compiler/targets/cpu/gathers.h"

namespace weft::cpu {

constexpr int64_t kLineBytes = 64;

/// Into the second-level cache. Any address will do.
inline void prefetch(Function& code, const Term& address) {
    code.intrinsic({}, "prefetch.p0", {address, i32(0), i32(2), i32(1)});
}

/// Accesses to one buffer by the lanes of `mask`. Other lanes touch nothing outside the buffer's padding. They load
/// zeros under `MaybeNone`, and anything under another mask.
class VectorMemory {
  public:
    /// `values_are_wide` says that the elements come from, or go to, lanes of 32 bits or more.
    VectorMemory(Context& context, const Storage& storage, Mask mask, bool values_are_wide = false);

    /// Lane i takes `count` consecutive elements, starting `i * stride` elements after `start`.
    Terms load(const Term& start, int64_t stride, uint32_t count);
    void store(const Term& start, int64_t stride, const Terms& values);
    /// Stores to consecutive addresses, past the caches if `start` is aligned; it is known to be to `alignment` bytes.
    void stream(const Term& start, const Terms& values, uint64_t alignment);

  private:
    VectorMemory unmasked() const { return {context_, storage_, Mask::all(width_), values_are_wide_}; }
    Gathers gathers() const { return {context_, storage_, mask_}; }
    bool packs(int64_t stride) const;
    bool permutes_bytes(int64_t stride) const;
    bool is_pair_of_pixels(int64_t stride, size_t count) const;
    bool is_for_helium(int64_t stride, size_t count) const;
    Terms load_with_helium(const Term& start, int64_t stride, uint32_t count);
    void store_with_helium(const Term& start, int64_t stride, const Terms& values);
    bool shuffles_in_rounds(int64_t stride, size_t count) const;
    Term mask_in_address_order(int64_t stride);
    bool masks_natively() const;
    bool may_overrun(int64_t stride) const;
    Term at(const Term& start, int64_t elements);
    Term lane_offsets(int64_t stride) const;
    Term piece_mask(uint32_t piece, uint32_t count);
    Term interleave(int64_t stride, const Terms& values);
    Term lowest_address(const Term& start, int64_t stride);

    Terms load_whole(const Term& start, int64_t stride, uint32_t count);
    Terms load_masked(const Term& start, int64_t stride, uint32_t count);
    Terms deinterleave(const Term& whole, int64_t stride, uint32_t count);
    Term masked_load(const Term& start, const Term& lanes);
    void store_whole(const Term& start, int64_t stride, const Terms& values);
    void store_masked(const Term& start, int64_t stride, const Terms& values);
    void masked_store(const Term& start, const Term& value, const Term& lanes);
    void blend_store(const Term& start, const Term& value, const Term& lanes);

    Context& context_;
    Function& code_;
    const Storage& storage_;
    Mask mask_;
    uint32_t width_;
    Form form_;
    bool values_are_wide_;
};

}  // namespace weft::cpu
