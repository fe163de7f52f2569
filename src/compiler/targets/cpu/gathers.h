// Accesses at an address for each lane. Where the machine has no instruction for one, a small function goes through the
// lanes, which keeps masked code short and quick to compile.
#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Accesses to one buffer by the lanes of `mask`. Other lanes touch nothing, and load zeros.
class Gathers {
  public:
    Gathers(Context& context, const Storage& storage, const Mask& mask);

    /// Lane i takes `count` consecutive elements, from `start[offsets[i]]` on.
    Terms gather(const Term& start, const Term& offsets, uint32_t count);
    void scatter(const Term& start, const Term& offsets, const Terms& values);

    /// `steps` is a vector of offsets, or a scalar stride. A `word` may span several elements.
    Term load_by_lane(Element word, const Term& start, const Term& steps);
    void store_by_lane(const Term& start, const Term& steps, const Term& value);

  private:
    bool gathers_natively() const;
    uint32_t square_side(size_t count) const;
    uint32_t count_in_squares(size_t count) const;
    Terms gather_squares(const Term& start, const Term& offsets, uint32_t count);
    void scatter_squares(const Term& start, const Term& offsets, const Terms& values);
    Term lane_pointers(const Term& start, const Term& offsets);
    Term native_gather(Element word, const Term& start, const Term& offsets);
    Terms gather_word(const Term& start, const Term& offsets, uint32_t most);
    Terms gather_odd_bytes(const Term& start, const Term& offsets, uint32_t count);
    void scatter_one(const Term& start, const Term& offsets, const Term& value);
    Term call_load(Element word, const Term& start, const Term& steps, bool as_loop);

    Context& context_;
    Function& code_;
    const Storage& storage_;
    const Mask& mask_;
    Form form_;
};

}  // namespace weft::cpu
