#include "importer/persistent.h"

#include <algorithm>

#include "ethosu/commands.h"
#include "ethosu_driver/regions.h"
#include "importer/payload.h"

namespace weft::importer {
namespace {

using ethosu::kPersistentRegion;
using ethosu::Opcode;

constexpr uint32_t kSpareRegion = bundle::ethosu_region::kInputs;

/// Null unless the command chooses a region of memory.
std::optional<uint32_t> region_in(const ethosu::Command& command) {
    constexpr auto kU85DmaIndexRegion = Opcode{0x134};
    constexpr Opcode kChoosers[] = {Opcode::IfmRegion,    Opcode::Ifm2Region,  Opcode::OfmRegion,
                                    Opcode::WeightRegion, Opcode::ScaleRegion, Opcode::DmaSrcRegion,
                                    Opcode::DmaDstRegion, kU85DmaIndexRegion};
    const bool is_inside_npu = ethosu::bits(command.parameter, 8, 1) != 0;
    if (std::ranges::count(kChoosers, command.opcode) == 0 || is_inside_npu) return std::nullopt;
    return ethosu::bits(command.parameter, 0, 3);
}

}  // namespace

void add_persistent_state(Model& model, Part& part, uint32_t bytes, std::string_view start) {
    if (bytes > kLargestState) refuse("its state is larger than 64 MiB");
    const auto is_spare = [](const Port& port) { return port.region == kSpareRegion; };
    bool is_taken = std::ranges::any_of(part.inputs, is_spare) || std::ranges::any_of(part.outputs, is_spare);

    const std::string_view commands = read_payload(part.payload).commands;
    std::string rewritten(part.payload);
    ethosu::CommandReader reader(reinterpret_cast<const uint8_t*>(commands.data()), commands.size());
    for (ethosu::Command command; reader.next(command);) {
        is_taken = is_taken || region_in(command) == kSpareRegion;
        if (region_in(command) != kPersistentRegion) continue;
        char& low_byte = rewritten[commands.data() - part.payload.data() + command.offset + sizeof(Opcode)];
        low_byte = static_cast<char>(low_byte - kPersistentRegion + kSpareRegion);
    }
    if (is_taken) refuse("it has both a state and separate regions for its inputs and outputs");
    part.payload = model.own_bytes.emplace_back(SharedBytes::of(std::move(rewritten))).text();

    // The file's own tensors have numbers from 0 up.
    const auto id = static_cast<TensorId>(-1 - std::ssize(model.states));
    const std::vector shape = {static_cast<int32_t>(bytes)};
    model.tensors[id] = {.type = bundle::ElementType::U8, .shape = shape, .start = std::string(start)};
    model.states.push_back(id);
    part.states.push_back({.tensor = id, .region = kSpareRegion, .shape = shape, .element_bytes = 1});
}

}  // namespace weft::importer
