#pragma once

#include <optional>

#include "interpreter/history.h"
#include "interpreter/kernel_tape.h"

namespace weft::interpreter {

/// Runs a kernel's groups in turn, and each thread of a group up to its next barrier. It throws a `Fault`.
class Machine {
  public:
    Machine(const ir::Kernel& kernel, const KernelCall& call, const Options& options);

    void run_grid();

    /// The first thread's registers, where a scalar function finds its arguments and leaves its result.
    std::vector<uint64_t>& registers() { return threads_[0].cursor.registers; }

  private:
    struct Thread {
        uint32_t number = 0;
        uint32_t lane = 0;  ///< In a `lanes` region.
        uint32_t request = 0;
        Cursor cursor;
    };

    struct Memory {
        void* data = nullptr;
        size_t size = 0;  ///< For a private buffer, of each thread's part.
        std::vector<uint8_t> storage;
        std::optional<History> history;
        std::vector<bool> written;  ///< For a shared buffer, when debugging.
    };

    Memory allocate(const ir::Buffer& buffer, const KernelCall& call, size_t copies) const;

    void run_group();
    void run_thread(Thread& thread);
    void run_lanes(const ir::Instruction& lanes, Thread& thread);
    void run_subgroup(size_t first);
    void synchronise(const ir::Instruction& instruction);

    /// These return false when the thread cannot go on.
    bool perform(Thread& thread);
    bool access(const ir::Instruction& instruction, Thread& thread);
    bool watch(const ir::Instruction& instruction, const Thread& thread, size_t element);
    void check_bounds(const ir::Instruction& instruction, Thread& thread) const;
    void print(const ir::Instruction& instruction, const Thread& thread) const;

    std::string who(uint32_t group, uint32_t thread) const;
    std::string describe(const Access& access) const;

    const ir::Kernel& kernel_;
    const Options& options_;
    std::array<uint32_t, 3> grid_ = {};
    KernelTape code_;
    std::vector<Memory> memories_;
    std::vector<Thread> threads_;
    std::vector<Thread> lanes_;
    uint32_t group_ = 0;
    uint32_t phase_ = 0;
    /// Held back until the phase ends: if another thread writes the element by then, the fault is a race.
    std::optional<Error> unwritten_read_;
};

}  // namespace weft::interpreter
