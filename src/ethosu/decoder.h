// Follows the registers through a U55 or U65 command stream, and yields its operations. Freestanding.
#pragma once

#include "ethosu/commands.h"
#include "ethosu/config.h"
#include "ethosu/operation.h"

namespace weft::ethosu {

/// Registers keep their values from one operation to the next. They start as zeros.
class Registers {
  public:
    /// False if the command names no register.
    bool set(const Command& command);

    uint16_t parameter(Opcode opcode) const;
    uint32_t payload(Opcode opcode) const;

  private:
#define WEFT_ONE(name, code) +1  // NOLINT(bugprone-macro-parentheses)
    static constexpr int kCount = 0 WEFT_ETHOSU_OPCODES(WEFT_ONE);
#undef WEFT_ONE

    uint16_t parameters_[kCount] = {};
    uint32_t payloads_[kCount] = {};
};

class Decoder {
  public:
    Decoder(Config config, const uint8_t* commands, size_t size) : config_(config), reader_(commands, size) {}

    /// Runs up to the next operation. False at the first Stop, and at a fault. What it yields is well formed and stays
    /// inside the shared RAM; whether it stays inside the regions is for the caller to see, from `footprint_of`.
    bool next(Operation& operation);

    /// Once `next` has returned false: null, or what is wrong with the command at `offset`.
    const char* fault() const { return fault_; }
    uint32_t offset() const { return command_.offset; }

  private:
    Config config_;
    CommandReader reader_;
    Command command_;
    Registers registers_;
    const char* fault_ = nullptr;
};

}  // namespace weft::ethosu
