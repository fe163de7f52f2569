#include <cstring>

#include "simulator.h"

namespace weft::simulator {

bool Signals::execute(const Instruction& instruction, Thread& thread) {
    if (instruction.has("init")) {
        signals_[thread.address(instruction, 0)] = {thread.operand(instruction, 1)};
        return true;
    }
    const auto found = signals_.find(thread.address(instruction, 1));
    if (found == signals_.end()) throw std::runtime_error("a signal that was not initialised");
    Signal& signal = found->second;
    if (instruction.has("arrive")) {
        if (signal.arrivals++ == signal.members) throw std::runtime_error("a phase that nothing waited for");
        signal.expected_bytes += thread.operand(instruction, 2);
        return true;
    }
    if (signal.phase % 2 == thread.operand(instruction, 2)) {
        if (signal.arrivals < signal.members) return false;
        if (signal.expected_bytes != signal.arriving.size()) throw std::runtime_error("a wait for other bytes");
        for (const auto& [address, byte] : signal.arriving) shared_[address] = byte;
        signal = {signal.members, signal.phase + 1};
    }
    thread.slots[instruction.operands[0][0]] = 1;
    return true;
}

void Signals::start_copy(const Instruction& copy, const Thread& thread, const Launch& launch,
                         const Allocations& allocations) {
    TensorMap map;
    std::memcpy(&map, &launch.parameters.at(thread.operand(copy, 1)), sizeof map);
    const auto start = static_cast<uint32_t>(thread.address(copy, 0));
    size_t bytes = map.element_bytes;
    for (uint32_t axis = 0; axis < map.rank; ++axis) bytes *= map.box[axis];
    if (start % 1024 != 0 || start + bytes > shared_.size() || copy.operands[2].size() != map.rank)
        throw std::runtime_error("a misplaced box");
    for (size_t byte = 0; byte < bytes; ++byte) {
        const uint8_t* from = map.start + byte % map.element_bytes;
        bool is_inside = true;
        for (size_t axis = 0, rest = byte / map.element_bytes; axis < map.rank; rest /= map.box[axis++]) {
            const int64_t at = static_cast<int32_t>(thread.slots[copy.operands[2][axis]] + rest % map.box[axis]);
            is_inside = is_inside && at >= 0 && at < map.extents[axis];
            from += is_inside ? at * map.strides[axis] : 0;
        }
        const auto [first, size] = *std::prev(allocations.upper_bound(reinterpret_cast<uint64_t>(map.start)));
        if (reinterpret_cast<uint64_t>(from) >= first + size) throw std::runtime_error("a box outside its allocation");
        const size_t address = (start + byte) ^ (byte >> 7U & 7U) << 4U;
        shared_[address] = ~shared_[address];  // Spoilt until it is awaited.
        signals_.at(thread.address(copy, 3)).arriving[address] = is_inside ? *from : 0;
    }
}

}  // namespace weft::simulator
