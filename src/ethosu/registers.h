// The NPU's registers, as a command stream sets them. Freestanding.
#pragma once

#include "ethosu/commands.h"
#include "ethosu/config.h"

namespace weft::ethosu {

/// They keep their values from one operation to the next, and start as zeros.
class Registers {
  public:
    /// Whether `opcode` sets a register of this product.
    static bool exists(Product product, Opcode opcode);

    /// The rest take only an opcode that `exists`.
    void set(const Command& command) {
        const int slot = slot_of(command.opcode);
        is_unknown_[slot] = false;
        parameters_[slot] = command.parameter;
        if (slot >= kShort) payloads_[slot - kShort] = command.payload;
    }
    /// Makes a register unknown until it is next set.
    void forget(Opcode opcode) { is_unknown_[slot_of(opcode)] = true; }

    bool is_unknown(Opcode opcode) const { return is_unknown_[slot_of(opcode)]; }
    uint16_t parameter(Opcode opcode) const { return parameters_[slot_of(opcode)]; }
    uint32_t payload(Opcode opcode) const { return payloads_[slot_of(opcode) - kShort]; }

  private:
    static constexpr int kShort = 0x90, kLong = 0x98;  // The codes of each length, with their gaps.

    static constexpr int slot_of(Opcode opcode) {
        return (opcode >= Opcode::IfmBase0 ? kShort : 0) + (static_cast<int>(opcode) & 0xFF);
    }

    bool is_unknown_[kShort + kLong] = {};
    uint16_t parameters_[kShort + kLong] = {};
    uint32_t payloads_[kLong] = {};
};

}  // namespace weft::ethosu
