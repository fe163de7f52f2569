// A small model for Ethos-U65 that needs constants, scratch and fast scratch: output0 = input0 + kOffsets.
#pragma once

#include "bundle/description.h"
#include "runtime/support.h"
#include "weft/weft_ethosu.h"

namespace weft::test {

constexpr weft_ethosu_npu kU65 = {0x10003008, 0x10066001};
constexpr size_t kCount = 8, kFastScratchBytes = 48, kScratchBytes = 96;

/// With `separate_regions`, its input and output lie in regions 3 and 4.
bundle::Entry sample_entry(bool separate_regions = false, weft_ethosu_npu npu = kU65);
/// Adds `kOffsets` twice, in two streams. The second reads its input where the first leaves it.
bundle::Entry two_stream_entry();
/// It has no input. Each run adds `kOffsets` to a state that starts as all ones, and gives the sum.
bundle::Entry counting_entry();
std::vector<uint8_t> bytes_of(const bundle::Entry& entry);

/// The sample on one device, with its arguments set.
struct Sample {
    Sample(const Instance& instance, const Device& device, const bundle::Entry& entry = sample_entry());
    Sample(const Device& device, const Bundle& bundle);

    /// Runs it on inputs that count from `first`, and expects `kOffsets` to be added so many times.
    testing::AssertionResult adds(int32_t first, int32_t times = 1);

    View input, output;
    Invocation invocation;
};

/// Runs bare commands on the simulator, over `count` regions. False at any fault.
bool simulate(uint32_t config, const uint8_t* commands, size_t size, uint8_t* const* regions, const size_t* sizes,
              size_t count);

}  // namespace weft::test
