// The operations of a stream, in the order in which they run.
#pragma once

#include "ethosu/decoder.h"
#include "ethosu_sim/band.h"
#include "ethosu_sim/simulator.h"

namespace weft::ethosu_sim {

struct Step {
    ethosu::Operation operation;
    ethosu::Footprint footprint;
};

/// Given the memory, it keeps them all from run to run. Otherwise it decodes each as it is reached.
class Steps {
  public:
    /// The memory that keeps `count` of them.
    static constexpr int64_t size(uint32_t count) { return round_up(count * int64_t{sizeof(Step)}, kAlignment); }

    /// `memory` may be null.
    Steps(const Stream& stream, uint32_t count, uint8_t* memory)
        : stream_(stream),
          decoder_(stream.config, stream.commands, stream.size),
          kept_(reinterpret_cast<Step*>(memory)),
          count_(count) {}

    /// Before the first run with this memory.
    void fill();

    /// Null after the last. A step lasts until the next call.
    const Step* next();
    /// Goes on with the first operation at or after `offset`.
    void jump_to(uint32_t offset);

  private:
    bool decode(Step& step);

    Stream stream_;
    ethosu::Decoder decoder_;
    Step* kept_;
    uint32_t count_, index_ = 0;
    uint32_t first_offset_ = 0;  // Where they are not kept, those before it are passed over.
    Step current_;
};

}  // namespace weft::ethosu_sim
