// An Ethos-U command stream, checked and then simulated. An input is a byte that picks the NPU, three that count the
// commands' bytes, the commands, and the constants.
#include <algorithm>
#include <iterator>
#include <vector>

#include "ethosu/decoder.h"
#include "ethosu_driver/stream.h"
#include "ethosu_sim/simulator.h"
#include "fuzz.h"

namespace weft::fuzz {
namespace {

constexpr uint32_t kRegionBytes = 1 << 16;
constexpr double kMostWork = 4e5;
constexpr size_t kMostMemory = 1 << 22;

/// With strides of zero, a stream can stay in bounds and run for years.
bool is_quick(const ethosu_sim::Stream& stream) {
    ethosu::Decoder decoder(stream.config, stream.commands, stream.size);
    double work = 0;
    for (ethosu::Operation step; decoder.next(step);) {
        const double depth = step.kind == ethosu::Kind::Convolution || step.kind == ethosu::Kind::ChannelSum
                                 ? std::max(step.ifm.depth / 16, 1)
                                 : 1;
        work += depth * step.ofm.height * step.ofm.width * step.ofm.depth * step.y.size * step.x.size;
        work += static_cast<double>(step.dma.length) * step.dma.rows * step.dma.planes / 16;
    }
    return work <= kMostWork;
}

void simulate(const ethosu_sim::Stream& stream, std::vector<uint8_t>& constants) {
    ethosu_sim::Needs needs;
    if (!ethosu_sim::check(stream, needs).ok() || needs.fastest > kMostMemory || !is_quick(stream)) return;
    std::vector<uint8_t> scratch(kRegionBytes, 0x5A), fast_scratch(kRegionBytes, 0xC3);
    std::vector<uint8_t> memory(constants.size() % 2 == 0 ? needs.fastest : needs.least);
    ethosu_sim::Job job = {.most_turns = 3};
    job.regions[0] = {constants.data(), constants.size(), true};
    job.regions[1] = {scratch.data(), scratch.size()};
    job.regions[2] = {fast_scratch.data(), fast_scratch.size()};
    const ethosu_sim::Outcome outcome = ethosu_sim::Simulator(stream, needs, memory.data(), memory.size()).run(job);
    WEFT_CHECK(outcome.status != ethosu_sim::Outcome::Status::TooLittleMemory);
}

}  // namespace

void try_input(std::string_view bytes) {
    if (bytes.size() < 4) return;
    const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
    const size_t npu = data[0] % std::size(ethosu::kNpus);
    const size_t count = std::min<size_t>(data[1] | data[2] << 8U | data[3] << 16U, bytes.size() - 4);
    const std::vector<uint8_t> commands(data + 4, data + 4 + count);
    std::vector<uint8_t> constants(data + 4 + count, data + bytes.size());

    const ethosu::Config config = ethosu::kNpus[npu].config;
    const ethosu::RegionBytes limits = {static_cast<uint32_t>(constants.size()), kRegionBytes, kRegionBytes};
    ethosu::RegionBytes used = {};
    weft_error error;
    if (ethosu::check_stream(config, commands.data(), count, limits, used, &error) == WEFT_OK)
        WEFT_CHECK(std::equal(std::begin(used), std::end(used), limits, std::less_equal()));
    simulate({config, commands.data(), count}, constants);
}

}  // namespace weft::fuzz
