#include "sample.h"

#include "bundle/writer.h"
#include "ethosu/commands.h"
#include "ethosu_sim/simulator.h"
#include "importer/entry.h"

namespace weft::test {
namespace {

constexpr int32_t kOffsets[kCount] = {5, -7, 100, 0, 70000, -1, 3, 9};

template <typename T>
std::string_view view_of(const T* items, size_t count) {
    return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

std::vector<uint32_t> commands_for(const importer::Port& input, const importer::Port& output, bool is_u85) {
    using enum ethosu::Opcode;
    std::vector<uint32_t> words;
    const auto emit = [&](ethosu::Opcode opcode, uint32_t value) {
        const ethosu::Command command = {.opcode = opcode};
        words.push_back(static_cast<uint32_t>(opcode) | (command.has_payload() ? 0 : value << 16U));
        if (command.has_payload()) words.push_back(value);
    };
    constexpr uint32_t kInput32 = 9, kOutput32 = 0x105, kAdd = 1, kNoClamp = 0x1000,
                       kFastOffset = kFastScratchBytes - sizeof kOffsets;
    const std::pair<ethosu::Opcode, uint32_t> settings[] = {{DmaDstRegion, 2},
                                                            {DmaDst, kFastOffset},
                                                            {DmaLen, sizeof kOffsets},
                                                            {DmaStart, 0},
                                                            {DmaWait, 0},
                                                            {IfmRegion, input.region},
                                                            {IfmBase0, input.offset},
                                                            {IfmPrecision, kInput32},
                                                            {Ifm2Region, 2},
                                                            {Ifm2Base0, kFastOffset},
                                                            {Ifm2Precision, kInput32},
                                                            {OfmRegion, output.region},
                                                            {OfmBase0, output.offset},
                                                            {OfmPrecision, kOutput32},
                                                            {OfmDepthM1, kCount - 1},
                                                            {OfmScale, 1},
                                                            {OpaScale, 1},
                                                            {OpbScale, 1},
                                                            {ethosu::Opcode::Activation, is_u85 ? kNoClamp : 0},
                                                            {Elementwise, kAdd},
                                                            {Stop, 0xFFFF}};
    for (const auto& [opcode, value] : settings) emit(opcode, value);
    return words;
}

constexpr int64_t kOutputOffset = kScratchBytes - sizeof kOffsets;

importer::Tensor tensor() { return {bundle::ElementType::I32, {kCount}, 0.25F, -3}; }

importer::Port port(importer::TensorId id, int64_t offset, int32_t region = 1) {
    return {id, region, offset, {kCount}, 4};
}

importer::Part& add_part(importer::Model& model, const importer::Port& input, const importer::Port& output,
                         weft_ethosu_npu npu = kU65) {
    const std::vector<uint32_t> commands =
        commands_for(input, output, ethosu::Config{npu.config}.product() == ethosu::Product::U85);
    const bundle::EthosuHeader header(npu.config, npu.id, commands.size());
    model.own_bytes.push_back(
        SharedBytes::of(std::string(view_of(&header, 1)).append(view_of(commands.data(), commands.size()))));
    model.tensors[input.tensor] = model.tensors[output.tensor] = tensor();
    return std::get<importer::Part>(
        model.parts.emplace_back(importer::Part{.payload = model.own_bytes.back().text(),
                                                .constants = view_of(kOffsets, kCount),
                                                .scratch_bytes = 1000,
                                                .inputs = {input},
                                                .outputs = {output},
                                                .specs = {{"target", "ethos-u65-256"}, {"binary", {"\0\1", 2}}}}));
}

}  // namespace

bundle::Entry sample_entry(bool separate_regions, weft_ethosu_npu npu) {
    importer::Model model = {.inputs = {0}, .outputs = {1}};
    add_part(model, port(0, 0, separate_regions ? 3 : 1), port(1, kOutputOffset, separate_regions ? 4 : 1), npu);
    return importer::entry_of(model);
}

bundle::Entry two_stream_entry() {
    importer::Model model = {.inputs = {0}, .outputs = {2}};
    add_part(model, port(0, 0), port(1, kOutputOffset));
    add_part(model, port(1, kOutputOffset), port(2, 0));
    return importer::entry_of(model);
}

bundle::Entry counting_entry() {
    importer::Model model = {.outputs = {1}, .states = {0}};
    importer::Part& part = add_part(model, port(0, 0), port(1, 0));
    part.states.swap(part.inputs);
    const std::vector<int32_t> ones(kCount, 1);
    model.tensors[0].start = view_of(ones.data(), kCount);
    return importer::entry_of(model);
}

std::vector<uint8_t> bytes_of(const bundle::Entry& entry) { return *bundle::write({{entry}}); }

Sample::Sample(const Instance& instance, const Device& device, const bundle::Entry& entry)
    : Sample(device, Bundle(instance, bytes_of(entry).data(), bytes_of(entry).size())) {}

Sample::Sample(const Device& device, const Bundle& bundle)
    : input(device, WEFT_I32, {kCount}), output(device, WEFT_I32, {kCount}), invocation(Program(device, bundle)) {
    invocation.bind(input, output);
}

testing::AssertionResult Sample::adds(int32_t first, int32_t times) {
    std::vector<int32_t> values = ramp(kCount, first);
    input.write(values);
    invocation.run();
    for (size_t i = 0; i < kCount; ++i) values[i] += times * kOffsets[i];
    const std::vector<int32_t> results = output.read<int32_t>();
    return testing::AssertionResult(results == values) << testing::PrintToString(results);
}

bool simulate(uint32_t config, const uint8_t* commands, size_t size, uint8_t* const* regions, const size_t* sizes,
              size_t count) {
    const ethosu_sim::Stream stream = {{config}, commands, size};
    ethosu_sim::Needs needs;
    if (!check(stream, needs).ok()) return false;
    std::vector<uint8_t> memory(needs.least);
    ethosu_sim::Job job;
    for (size_t i = 0; i < count; ++i) job.regions[i] = {regions[i], sizes[i]};
    return ethosu_sim::Simulator(stream, needs, memory.data(), memory.size()).run(job).ok();
}

}  // namespace weft::test
