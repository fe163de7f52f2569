// Helium's predicated, gathering and scattering accesses. LLVM selects them only one register at a time, and would go
// lane by lane through anything wider.
#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Accesses to one buffer by the lanes of `mask`. The other lanes touch nothing, and load zeros.
class Helium {
  public:
    Helium(Context& context, const Storage& storage, const Mask& mask);

    /// Whether the machine is a Cortex-M, and has these instructions for such a vector.
    static bool serves(const Machine& machine, Form form) {
        return machine.is_thumb() && form.lanes >= 4 && bytes_of(form.element) <= 4;
    }

    Term load(const Term& start);
    void store(const Term& start, const Term& value);

    /// Each lane is `offsets` elements from `start`.
    Term gather(const Term& start, const Term& offsets);
    void scatter(const Term& start, const Term& offsets, const Term& value);

    /// Lane i is `i * stride` elements from `start`.
    Term gather(const Term& start, int64_t stride);
    void scatter(const Term& start, int64_t stride, const Term& value);

  private:
    /// The lanes that one instruction moves.
    struct Piece {
        uint32_t first;
        Term start;
        Term offsets;  ///< A whole register, whose lanes are also as wide as those of the data.
    };
    using Pieces = std::vector<Piece>;

    uint32_t lanes_in_register() const;
    Term at(const Term& start, int64_t elements);
    Pieces split(const Term& start, const Term& offsets);
    Pieces split(const Term& start, int64_t stride);
    Term call(Form result, std::string name, const Piece& piece, Terms arguments);
    Term gather(const Pieces& pieces);
    void scatter(const Pieces& pieces, const Term& value);

    Function& code_;
    const Storage& storage_;
    const Mask& mask_;
    Form form_;
};

}  // namespace weft::cpu
