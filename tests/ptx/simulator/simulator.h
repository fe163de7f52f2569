// Runs the part of PTX that Weft writes, so that the CUDA target's logic is tested on machines without a GPU. It
// stops at a misaligned or stray access. It fuses nothing, approximates nothing and says nothing about speed.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "compiler/scalar/scalar.h"

namespace weft::simulator {

/// A register, a special register or a number: each has a slot in a thread's state.
using Slot = uint32_t;

/// Part of an opcode, as its first eight letters: quick to compare with a literal.
struct Word {
    constexpr explicit Word(std::string_view text) {
        for (const char letter : text.substr(0, 8)) letters = letters << 8U | static_cast<uint8_t>(letter);
    }
    consteval Word(const char* text) : Word(std::string_view(text)) {}  // NOLINT(google-explicit-constructor)
    bool operator==(const Word&) const = default;

    uint64_t letters = 0;
};

struct Instruction {
    std::string text;
    Word name = "";
    std::vector<Word> modifiers;
    std::vector<Type> types;  ///< A `b32` is a `u32`.
    std::vector<std::vector<Slot>> operands;
    std::vector<int64_t> displacements;  ///< For each operand.
    std::optional<Slot> guard;
    bool guard_value = true;

    bool has(Word modifier) const { return std::find(modifiers.begin(), modifiers.end(), modifier) != modifiers.end(); }
};

struct Function {
    std::vector<Instruction> code;
    std::map<std::string, Slot> slots;
    std::vector<uint64_t> initial;                      ///< For each slot. A label holds its instruction's number.
    std::vector<std::pair<size_t, size_t>> parameters;  ///< Each one's offset and size.
    size_t local_bytes = 0;
};

struct Module {
    explicit Module(const std::string& text);

    std::map<std::string, Function> functions;
    std::deque<std::vector<uint8_t>> tables;
};

/// The sizes of the device's allocations, by address.
using Allocations = std::map<uint64_t, size_t>;

struct Launch {
    std::array<uint32_t, 3> grid;
    std::array<uint32_t, 3> group;
    size_t shared_bytes = 0;
    std::vector<uint8_t> parameters;
};

/// Work that may finish as late as it is awaited, and here always does.
class Batches {
  public:
    void add(std::function<void()> work) { batches_.back().push_back(std::move(work)); }
    void close() { batches_.emplace_back(); }
    void await(size_t pending) {
        for (; batches_.size() > pending + 1; batches_.pop_front()) {
            for (const auto& work : batches_.front()) work();
        }
    }

  private:
    std::list<std::vector<std::function<void()>>> batches_{1};
};

struct Thread {
    std::vector<uint64_t> slots;
    std::vector<uint8_t> local;
    size_t next = 0;
    Batches copies;

    uint64_t operand(const Instruction& instruction, size_t index) const {
        return index < instruction.operands.size() ? slots[instruction.operands[index][0]] : 0;
    }
    uint64_t address(const Instruction& access, size_t index) const {
        return operand(access, index) + access.displacements[index];
    }
};

void load_fragments(const Instruction& load, std::span<Thread> warp, const std::vector<uint8_t>& shared);
void multiply_fragments(const Instruction& multiply, std::span<Thread> warp);
/// For four warps. What it returns reads the panels and does the work.
std::function<void()> start_multiplying_panels(const Instruction& multiply, std::span<Thread> threads,
                                               const std::vector<uint8_t>& shared);

/// What cuTensorMapEncodeTiled was told. Strides count bytes.
struct TensorMap {
    const uint8_t* start;
    uint32_t element_bytes;
    uint32_t rank;
    std::array<int64_t, 5> extents, strides;
    std::array<uint16_t, 5> box;
};

/// A group's `mbarrier`s, and the copies of boxes that they wait for, which finish as late as they may.
class Signals {
  public:
    explicit Signals(std::vector<uint8_t>& shared) : shared_(shared) {}
    /// False if the thread must wait for others to arrive.
    bool execute(const Instruction& instruction, Thread& thread);
    void start_copy(const Instruction& copy, const Thread& thread, const Launch& launch,
                    const Allocations& allocations);

  private:
    struct Signal {
        uint64_t members = 1;
        uint64_t phase = 0;
        uint64_t arrivals = 0;
        uint64_t expected_bytes = 0;
        std::map<size_t, uint8_t> arriving;
    };
    std::vector<uint8_t>& shared_;
    std::map<uint32_t, Signal> signals_;
};

/// Any instruction that is a function of its operands. All of these throw `std::runtime_error`.
uint64_t compute(const Instruction& instruction, Word name, std::array<uint64_t, 3> operands);
void run(const Module& module, const Function& function, Launch launch, const Allocations& allocations);

}  // namespace weft::simulator
