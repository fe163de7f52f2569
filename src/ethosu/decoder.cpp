#include "ethosu/decoder.h"

#include "ethosu/reading.h"
#include "ethosu/u85.h"

namespace weft::ethosu {
namespace {

using enum Opcode;

constexpr uint32_t kMostBranches = 1024;  // Each target costs a pass over the stream.

bool leaves_shram(Config config, const Operation& op) {
    if (op.kind != Kind::Dma && op.activation.table.size() == 0) return false;
    bool leaves = false;
    for (const auto& [extent, writes, what] : footprint_of(op)) {
        leaves = leaves || (extent.region == kShram && (extent.begin < 0 || extent.end > config.shram_size()));
    }
    return leaves;
}

}  // namespace

Decoder::Decoder(Config config, const uint8_t* commands, size_t size)
    : config_(config), start_(commands, size), reader_(start_) {
    if (config.product() == Product::U85) find_first_target(size);
}

void Decoder::find_first_target(size_t size) {
    uint32_t branches = 0;
    CommandReader reader = start_;
    for (Command command; reader.next(command);) {
        if (command.opcode != u85::kBranch) continue;
        if (command.payload < next_target_) next_target_ = command.payload;
        if (++branches > kMostBranches || command.payload >= size) {
            fault_ = "a branch leaves the stream, or is one of too many";
            command_ = command;
        }
    }
}

void Decoder::pass_target() {
    next_target_ = kNoTarget;
    CommandReader reader = start_;
    for (Command command; reader.next(command);) {
        if (Registers::exists(Product::U85, command.opcode)) registers_.forget(command.opcode);
        if (command.opcode == u85::kBranch && command.payload > command_.offset && command.payload < next_target_)
            next_target_ = command.payload;
    }
}

bool Decoder::read(Operation& operation) {
    operation = {.offset = command_.offset, .product = config_.product()};
    if (command_.opcode == Stop) {
        operation.kind = Kind::Stop;
        return next_target_ != kNoTarget;
    }
    const bool is_u85 = config_.product() == Product::U85;
    Reading reading = {config_, registers_, command_, operation};
    (is_u85 ? read_u85 : read_u55_or_u65)(reading);
    fault_ = reading.fault;
    if (fault_ == nullptr && leaves_shram(config_, operation)) {
        fault_ =
            is_u85 ? "an access lies outside the NPU's table memory" : "an access lies outside the NPU's shared RAM";
    }
    return fault_ == nullptr;
}

bool Decoder::next(Operation& operation) {
    while (fault_ == nullptr) {
        if (!reader_.next(command_)) {
            fault_ = reader_.at_end() ? "the stream has no Stop" : "the last command is cut short";
        } else if (command_.offset > next_target_) {
            fault_ = "a branch leads into the middle of a command";
        } else {
            if (command_.offset == next_target_) pass_target();
            const Opcode opcode = command_.opcode;
            if (Registers::exists(config_.product(), opcode)) {
                registers_.set(command_);
            } else if (opcode != Irq && opcode != DmaWait && opcode != KernelWait && opcode != PmuMask) {
                return read(operation);
            }
        }
    }
    return false;
}

}  // namespace weft::ethosu
