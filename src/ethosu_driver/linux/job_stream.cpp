#include "ethosu_driver/linux/job_stream.h"

#include "bundle/ethosu_launch.h"
#include "ethosu/commands.h"
#include "ethosu/u85.h"

namespace weft::ethosu {
namespace {

using enum Opcode;

/// These commands mean the same to every Ethos-U. The first two wait until all earlier work is in memory.
constexpr Command kSendReceipt[] = {
    {.opcode = KernelWait},
    {.opcode = DmaWait},
    {.opcode = DmaSrcRegion, .parameter = kReceiptRegion},
    {.opcode = DmaSrc, .payload = offsetof(Receipt, sent)},
    {.opcode = DmaDstRegion, .parameter = kReceiptRegion},
    {.opcode = DmaDst, .payload = offsetof(Receipt, returned)},
    {.opcode = DmaLen, .payload = sizeof(Receipt::sent)},
    {.opcode = DmaStart},
    {.opcode = DmaWait},
};

/// Returns whether a command of U55 or U65 points some later access at the fast scratch.
bool selects_fast_scratch(const Command& command) {
    const bool is_fast = bits(command.parameter, 0, 3) == bundle::ethosu_region::kFastScratch;
    switch (command.opcode) {
        case IfmRegion:
        case Ifm2Region:
        case OfmRegion:
        case WeightRegion:
        case ScaleRegion: return is_fast;
        case DmaSrcRegion:
        case DmaDstRegion: return is_fast && bits(command.parameter, 8, 1) == 0;  // That bit means the NPU's own RAM.
        default: return false;
    }
}

}  // namespace

bool write_job_stream(const weft_allocator& allocator, const weft_ethosu_model& model, bool spills,
                      runtime::Array<uint32_t>& words) {
    if (!words.resize(allocator, model.command_bytes / 4 + 2 * (sizeof kSendReceipt / sizeof(Command)))) return false;
    size_t count = 0;
    const auto append = [&](const Command& command) {
        words[count++] = static_cast<uint32_t>(command.opcode) | uint32_t{command.parameter} << 16U;
        if (command.has_payload()) words[count++] = command.payload;
    };

    // The stream has been checked, so it has a Stop that no branch passes over.
    CommandReader reader(static_cast<const uint8_t*>(model.commands), model.command_bytes);
    Command command;
    for (uint32_t furthest = 0; reader.next(command) && (command.opcode != Stop || command.offset < furthest);) {
        if (command.opcode == u85::kBranch) furthest = runtime::max(furthest, command.payload);
        if (spills && selects_fast_scratch(command)) command.parameter = (command.parameter & ~7U) | kSpillRegion;
        append(command);
    }
    for (const Command& last : kSendReceipt) append(last);
    append(command);
    return words.resize(allocator, count);
}

}  // namespace weft::ethosu
