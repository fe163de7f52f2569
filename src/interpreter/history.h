#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::interpreter {

enum class Touch : uint8_t { Read, Write, Atomic };

/// Who touched an element, and when.
struct Access {
    uint32_t request = 0;  ///< The instruction, as `KernelTape::requests` numbers it. 0: nobody did.
    uint32_t group = 0;
    uint32_t thread = 0;
    uint32_t phase = 0;  ///< How many barriers the group had passed.
};

/// Finds data races on one buffer. Only barriers order accesses, and only within a group. Groups must run one after
/// another, and the phases of each in order: then one write, two reads and two atomics stand for all on an element.
class History {
  public:
    explicit History(size_t elements);

    /// Notes an access, and returns an earlier one that races with it, or null.
    const Access* record(size_t element, Touch touch, const Access& access);
    void clear();

  private:
    static constexpr size_t kPageElements = 512;
    static constexpr size_t kSlots = 5;
    using Page = std::array<Access, kPageElements>;

    std::vector<std::array<std::unique_ptr<Page>, kSlots>> pages_;
};

}  // namespace weft::interpreter
