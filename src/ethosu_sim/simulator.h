// Runs Ethos-U command streams, bit for bit. Freestanding: it allocates nothing and keeps no global state.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ethosu/config.h"
#include "ethosu/operation.h"

namespace weft::ethosu_sim {

/// Bare commands, with no driver header.
struct Stream {
    ethosu::Config config;
    const uint8_t* commands = nullptr;
    size_t size = 0;
};

struct Outcome {
    enum class Status : uint8_t {
        Ok,
        Unsupported,  ///< Hardware could run it, but the simulator cannot do so exactly. `message` is a noun phrase.
        Malformed,
        OutOfBounds,  ///< `message` names the access, such as "the weights", and `extent` is where it lies.
        ReadOnly,     ///< Likewise.
        TooLittleMemory,
        Stuck,  ///< The data makes hardware fault or hang.
    };

    Status status = Status::Ok;
    const char* message = "";  ///< Static text.
    uint32_t offset = 0;       ///< Of the command at fault, in bytes.
    ethosu::Extent extent;

    bool ok() const { return status == Status::Ok; }
};

/// Bytes of working memory. With more than `least`, decoded weights are kept from run to run; `fastest` keeps them all,
/// and the decoded stream too.
struct Needs {
    size_t least = 0;
    size_t fastest = 0;
    uint32_t operations = 0;  ///< In the stream.
    /// Parts of `least`: the bytes of each chaining buffer, and those of sums that outlast a band.
    size_t chain_bytes[ethosu::kChains] = {};
    size_t sum_bytes = 0;
    /// Null, or a feature of the stream that is simulated only approximately, as a noun phrase.
    const char* approximated = nullptr;
};

/// Refuses whatever the stream alone shows to be malformed or unsupported, and sizes the working memory.
Outcome check(const Stream& stream, Needs& needs);

struct Region {
    uint8_t* data = nullptr;
    size_t size = 0;
    /// Never written. It holds the same bytes, for as long as it has the same address, in every run of one simulator.
    bool constant = false;
};

/// The result of one operation that computes an output, valid during the call that reports it.
struct Layer {
    uint32_t index = 0;
    const ethosu::Operation* operation = nullptr;
    const uint8_t* region = nullptr;  ///< The one that holds the output.

    size_t size() const;
    /// Writes the `size()` bytes of `operation->stored()` as a dense height x width x depth array.
    void copy_to(uint8_t* destination) const;
};

/// How convolutions are computed. All give the same bytes; the last two are there to be compared with the first.
enum class Kernels : uint8_t { Native, Portable, Plain };

struct Job {
    Region regions[ethosu::kRegions];
    void (*on_layer)(void* user, const Layer& layer) = nullptr;
    void* user = nullptr;
    Kernels kernels = Kernels::Native;
    uint32_t most_turns = 1U << 20;  ///< Jumps backwards, after which a loop is taken never to end.
};

/// Cheap to make, and for one thread at a time.
class Simulator {
  public:
    /// `needs` is from a `check` of this stream that passed. The stream stays unchanged, and it and `memory` (of any
    /// alignment) outlive the simulator.
    Simulator(const Stream& stream, const Needs& needs, void* memory, size_t size)
        : stream_(stream), needs_(needs), memory_(static_cast<uint8_t*>(memory)), size_(size) {}

    /// No operation starts unless all that it touches is in bounds. Those before a fault have written their results.
    Outcome run(const Job& job);

  private:
    Stream stream_;
    Needs needs_;
    uint8_t* memory_;
    size_t size_;
    size_t kept_ = 0;  // Bytes of decoded weights.
    bool has_run_ = false;
};

}  // namespace weft::ethosu_sim
