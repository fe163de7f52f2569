#include <algorithm>
#include <cstring>
#include <utility>

#include "simulator.h"

namespace weft::simulator {
namespace {

constexpr size_t kWarp = 32;
constexpr size_t kWarpGroup = 128;
constexpr uint8_t kPoison = 0xCD;

void require(bool condition, const char* fault) {
    if (!condition) throw std::runtime_error(fault);
}

bool is_collective(Word name) {
    return name == "shfl" || name == "vote" || name == "redux" || name == "ldmatrix" || name == "mma" ||
           name == "wgmma";
}

/// Runs each thread alone, up to an instruction that needs others.
class Group {
  public:
    Group(const Function& function, Launch& launch, const Allocations& allocations, std::array<uint32_t, 3> id)
        : function_(function), launch_(launch), allocations_(allocations), shared_(launch.shared_bytes, kPoison) {
        const auto [x, y, z] = launch.group;
        for (uint32_t number = 0; number < x * y * z; ++number) {
            Thread thread{function.initial, std::vector(function.local_bytes, kPoison)};
            const auto set = [&](const std::string& name, uint32_t value) {
                if (const auto found = function.slots.find(name); found != function.slots.end())
                    thread.slots[found->second] = value;
            };
            const std::array<uint32_t, 3> place = {number % x, number / x % y, number / x / y};
            for (size_t axis = 0; axis < 3; ++axis) {
                const std::string field = {'.', "xyz"[axis]};
                set("%tid" + field, place[axis]);
                set("%ntid" + field, launch.group[axis]);
                set("%ctaid" + field, id[axis]);
                set("%nctaid" + field, launch.grid[axis]);
            }
            set("%laneid", number % kWarp);
            threads_.push_back(std::move(thread));
        }
    }

    void run() {
        while (true) {
            for (bool has_moved = true; std::exchange(has_moved, false);) {
                for (Thread& thread : threads_) has_moved = advance(thread) || has_moved;
            }
            bool has_cooperated = false;
            for (size_t team = 0; team * kWarpGroup < threads_.size(); ++team)
                has_cooperated = cooperate(team) || has_cooperated;
            if (has_cooperated) continue;
            // Warp groups may meet at different barriers.
            const auto has_ended = [&](const Thread& thread) { return thread.next == function_.code.size(); };
            if (std::ranges::all_of(threads_, has_ended)) return;
            require(std::ranges::none_of(threads_, has_ended), "a barrier that some threads never reach");
            for (Thread& thread : threads_)
                require(function_.code[thread.next++].name == "bar", "a wait that would never end");
        }
    }

  private:
    /// Has a warp group take the instruction that it waits at, unless that is a barrier or the end.
    bool cooperate(size_t team) {
        const size_t start = team * kWarpGroup;
        const std::span<Thread> all = std::span(threads_).subspan(start, std::min(kWarpGroup, threads_.size() - start));
        const size_t at = all[0].next;
        for (const Thread& thread : all) require(thread.next == at, "the threads of a group wait at different places");
        if (at == function_.code.size()) return false;
        const Instruction& instruction = function_.code[at];
        if (!is_collective(instruction.name)) return false;
        if (instruction.name == "wgmma") {
            Batches& batches = multiplications_.at(team);
            if (instruction.has("mma_async")) batches.add(start_multiplying_panels(instruction, all, shared_));
            if (instruction.has("commit_group")) batches.close();
            if (instruction.has("wait_group")) batches.await(all[0].operand(instruction, 0));
        }
        for (size_t first = 0; first < all.size() && instruction.name != "wgmma"; first += kWarp) {
            const std::span<Thread> warp = all.subspan(first, std::min(kWarp, all.size() - first));
            if (instruction.name == "ldmatrix") {
                load_fragments(instruction, warp, shared_);
            } else {
                instruction.name == "mma" ? multiply_fragments(instruction, warp) : exchange(instruction, warp);
            }
        }
        for (Thread& thread : all) ++thread.next;
        return true;
    }

    /// The destination is spoilt at once, and filled only when the copy is awaited.
    void copy(const Instruction& instruction, Thread& thread) {
        if (instruction.has("commit_group")) return thread.copies.close();
        if (instruction.has("wait_group")) return thread.copies.await(thread.operand(instruction, 0));
        const size_t bytes = thread.operand(instruction, 2);
        const bool is_taken = instruction.operands.size() < 4 || thread.operand(instruction, 3) > 0;
        uint8_t* to = locate_within(shared_, static_cast<uint32_t>(thread.address(instruction, 0)), bytes);
        const uint8_t* from = is_taken ? locate(instruction, thread, 1, bytes) : nullptr;
        std::memset(to, kPoison, bytes);
        thread.copies.add([=] { from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes); });
    }

    /// Returns whether it got any further.
    bool advance(Thread& thread) {
        bool has_moved = false;
        for (; thread.next < function_.code.size(); has_moved = true) {
            const Instruction& instruction = function_.code[thread.next];
            if (instruction.name == "bar" || is_collective(instruction.name)) break;
            ++thread.next;
            if (instruction.guard && (thread.slots[*instruction.guard] != 0) != instruction.guard_value) continue;
            try {
                if (instruction.name != "mbarrier") {
                    execute(instruction, thread);
                } else if (!signals_.execute(instruction, thread)) {
                    --thread.next;
                    break;
                }
            } catch (const std::runtime_error& fault) {
                throw std::runtime_error(fault.what() + (":" + instruction.text));
            }
        }
        return has_moved;
    }

    void execute(const Instruction& instruction, Thread& thread) {
        const Word name = instruction.name;
        if (name == "bra" || name == "ret") {
            thread.next = name == "bra" ? thread.operand(instruction, 0) : function_.code.size();
        } else if (name == "ld" || name == "st") {
            transfer(instruction, thread, name == "ld");
        } else if (name == "atom" || name == "red") {
            update(instruction, thread, name == "atom" ? 1 : 0);
        } else if (name == "mov" && instruction.operands[0].size() + instruction.operands[1].size() == 3) {
            repack(instruction, thread.slots);
        } else if (name == "cp" && instruction.has("bulk")) {
            signals_.start_copy(instruction, thread, launch_, allocations_);
        } else if (name == "cp") {
            copy(instruction, thread);
        } else if (name != "prefetch" && name != "fence") {
            thread.slots[instruction.operands[0][0]] = compute(
                instruction, name,
                {thread.operand(instruction, 1), thread.operand(instruction, 2), thread.operand(instruction, 3)});
        }
    }

    static void repack(const Instruction& move, std::vector<uint64_t>& slots) {
        const int half = bits_of(move.types[0]) / 2;
        const std::vector<Slot>& to = move.operands[0];
        const std::vector<Slot>& from = move.operands[1];
        if (to.size() == 2) slots[to[1]] = slots[from[0]] >> half;
        slots[to[0]] =
            to.size() == 2 ? slots[from[0]] : slots[from[1]] << half | (slots[from[0]] & ((1ULL << half) - 1));
    }

    uint8_t* locate(const Instruction& access, Thread& thread, size_t operand, size_t bytes) {
        uint64_t address = thread.address(access, operand);
        require(address % bytes == 0, "a misaligned access");
        if (access.has("global") || access.has("const")) {
            auto above = allocations_.upper_bound(address);
            require(above != allocations_.begin(), "an access outside every allocation");
            const auto [start, size] = *--above;
            const size_t needed =
                access.name == "ld" || access.name == "cp" ? 1 : bytes;  // A load may fill out its aligned piece.
            require(address + needed <= start + size, "an access outside every allocation");
            return reinterpret_cast<uint8_t*>(address);  // NOLINT(performance-no-int-to-ptr): device memory is ours.
        }
        std::vector<uint8_t>& memory = access.has("shared")  ? shared_
                                       : access.has("local") ? thread.local
                                                             : launch_.parameters;
        if (access.has("shared")) address = static_cast<uint32_t>(address);
        return locate_within(memory, address, bytes);
    }

    static uint8_t* locate_within(std::vector<uint8_t>& memory, uint64_t address, size_t bytes) {
        require(address % bytes == 0, "a misaligned access");
        require(address < memory.size() && address + bytes <= memory.size(), "an access outside its space");
        return &memory[address];
    }

    void transfer(const Instruction& access, Thread& thread, bool loads) {
        const Type type = access.types[0];
        const std::vector<Slot>& registers = access.operands[loads ? 0 : 1];
        uint8_t* memory = locate(access, thread, loads ? 1 : 0, registers.size() * bytes_of(type));
        for (const Slot slot : registers) {
            uint64_t& value = thread.slots[slot];
            if (loads) {
                std::memcpy(&value, memory, bytes_of(type));
                value = Scalar::of_bits(type, value).bits;
            } else {
                std::memcpy(memory, &value, bytes_of(type));
            }
            memory += bytes_of(type);
        }
    }

    void update(const Instruction& atomic, Thread& thread, size_t address) {
        const Type type = atomic.types[0];
        const Word name = atomic.modifiers[2];
        uint8_t* memory = locate(atomic, thread, address, bytes_of(type));
        uint64_t old = 0;
        std::memcpy(&old, memory, bytes_of(type));
        uint64_t value = thread.operand(atomic, address + 1);
        if (name == "cas") {
            value = Scalar::of_bits(type, value).bits == old ? thread.operand(atomic, address + 2) : old;
        } else if (name != "exch") {
            value = compute(atomic, name, {old, value});
        }
        std::memcpy(memory, &value, bytes_of(type));
        if (address == 1) thread.slots[atomic.operands[0][0]] = old;
    }

    static uint64_t shuffled(const Instruction& shuffle, std::span<Thread> warp, size_t lane) {
        const size_t by = warp[lane].operand(shuffle, 2) % kWarp;
        require(warp[lane].operand(shuffle, 3) == (shuffle.has("up") ? 0 : kWarp - 1), "a shuffle of part of a warp");
        size_t source = shuffle.has("up")     ? lane - by
                        : shuffle.has("down") ? lane + by
                        : shuffle.has("bfly") ? lane ^ by
                                              : by;
        if (source >= kWarp) source = lane;
        return source < warp.size() ? warp[source].operand(shuffle, 1) : kPoison;
    }

    static void exchange(const Instruction& instruction, std::span<Thread> warp) {
        uint64_t combined = instruction.name == "vote" ? 0 : warp[0].operand(instruction, 1);
        std::array<uint64_t, kWarp> results = {};
        for (size_t lane = 0; lane < warp.size(); ++lane) {
            const auto members =
                static_cast<uint32_t>(warp[lane].operand(instruction, instruction.operands.size() - 1));
            require(members == (1ULL << warp.size()) - 1, "a member mask that is not the warp");
            const uint64_t value = warp[lane].operand(instruction, 1);
            if (instruction.name == "vote") combined |= value << lane;
            if (instruction.name == "shfl") results[lane] = shuffled(instruction, warp, lane);
            if (instruction.name == "redux" && lane > 0)
                combined = compute(instruction, instruction.modifiers[2], {combined, value});
        }
        for (size_t lane = 0; lane < warp.size(); ++lane) {
            warp[lane].slots[instruction.operands[0][0]] = instruction.name == "shfl" ? results[lane] : combined;
        }
    }

    const Function& function_;
    Launch& launch_;
    const Allocations& allocations_;
    std::vector<uint8_t> shared_;
    std::vector<Thread> threads_;
    std::array<Batches, 8> multiplications_;  ///< By warp group.
    Signals signals_{shared_};
};

}  // namespace

void run(const Module& module, const Function& function, Launch launch, const Allocations& allocations) {
    Allocations readable = allocations;
    for (const auto& table : module.tables) readable[reinterpret_cast<uint64_t>(table.data())] = table.size();
    for (uint32_t z = 0; z < launch.grid[2]; ++z) {
        for (uint32_t y = 0; y < launch.grid[1]; ++y) {
            for (uint32_t x = 0; x < launch.grid[0]; ++x) Group(function, launch, readable, {x, y, z}).run();
        }
    }
}

}  // namespace weft::simulator
