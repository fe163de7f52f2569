// Follows the registers through a command stream, and yields its operations. Freestanding.
#pragma once

#include "ethosu/operation.h"
#include "ethosu/registers.h"

namespace weft::ethosu {

/// It goes through a stream once, in the order of its bytes, and yields U85's jumps without taking them. So that an
/// operation is the same however it is reached, after a jump's target it may rely only on registers that have been set
/// since, or that the stream never sets.
class Decoder {
  public:
    Decoder(Config config, const uint8_t* commands, size_t size);

    /// Runs up to the next operation. False at a Stop that no jump passes over, and at a fault. What it yields is well
    /// formed and stays inside the shared RAM; whether it stays inside the regions is for the caller to see, from
    /// `footprint_of`.
    bool next(Operation& operation);

    /// Once `next` has returned false: null, or what is wrong with the command at `offset`.
    const char* fault() const { return fault_; }
    uint32_t offset() const { return command_.offset; }

  private:
    static constexpr uint32_t kNoTarget = UINT32_MAX;

    void find_first_target(size_t size);
    void pass_target();
    bool read(Operation& operation);

    Config config_;
    CommandReader start_, reader_;
    Command command_;
    Registers registers_;
    uint32_t next_target_ = kNoTarget;
    const char* fault_ = nullptr;
};

}  // namespace weft::ethosu
