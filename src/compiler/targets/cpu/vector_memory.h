// Loads and stores of whole vectors, each in the best form that the machine has. Where it has none, a small function
// goes through the lanes, which keeps masked code short and quick to compile.
#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Accesses to one buffer by the lanes of `mask`. Other lanes touch nothing outside the buffer's padding. They load
/// zeros under `MaybeNone`, and anything under another mask.
class VectorMemory {
  public:
    VectorMemory(Context& context, const Storage& storage, Mask mask);

    /// Lane i takes `count` consecutive elements, starting `i * stride` elements after `start`.
    Terms load(const Term& start, int64_t stride, uint32_t count);
    void store(const Term& start, int64_t stride, const Terms& values);
    /// Stores to consecutive addresses, past the caches if `start` is aligned; it is known to be to `alignment` bytes.
    void stream(const Term& start, const Terms& values, uint64_t alignment);

    Term gather(const Term& start, const Term& offsets);
    void scatter(const Term& start, const Term& offsets, const Term& value);

  private:
    VectorMemory unmasked() const { return {context_, storage_, Mask::all(width_)}; }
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
    Term native_gather(Element element, const Term& pointers);

    /// `steps` is a vector of offsets, or a scalar stride.
    Term load_by_lane(const Term& start, const Term& steps);
    void store_by_lane(const Term& start, const Term& steps, const Term& value);

    Context& context_;
    Function& code_;
    const Storage& storage_;
    Mask mask_;
    uint32_t width_;
    Form form_;
};

}  // namespace weft::cpu
