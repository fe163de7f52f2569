#include "runtime/bare_metal/processor.h"

#include <stdint.h>

namespace weft::bare_metal {
namespace {

/// From the Armv8-M architecture.
enum class Register : uintptr_t {
    Cpacr = 0xE000ED88,
    Mvfr0 = 0xE000EF40,
    Mvfr1 = 0xE000EF44,
    InvalidateInstructions = 0xE000EF50,
    CleanDataLine = 0xE000EF68,
};

volatile uint32_t& at(Register address) { return *reinterpret_cast<volatile uint32_t*>(address); }

uint32_t field(Register address, unsigned shift) { return at(address) >> shift & 0xFU; }

bool is_privileged() {
    uint32_t exception = 0;
    uint32_t control = 0;
    asm volatile("mrs %0, ipsr\n mrs %1, control" : "=r"(exception), "=r"(control));
    return exception != 0 || (control & 1U) == 0;
}

}  // namespace

bool has_helium() {
    if (!is_privileged()) return true;
    const bool is_on = (field(Register::Cpacr, 20) & 1U) != 0;
    const bool has_doubles = field(Register::Mvfr0, 8) != 0;
    const bool has_float_vectors = field(Register::Mvfr1, 8) >= 2;
    return is_on && has_doubles && has_float_vectors;
}

void prepare_to_execute(const void* code, size_t bytes) {
    constexpr uintptr_t kLineBytes = 32;
    if (!is_privileged()) return;
    const auto start = reinterpret_cast<uintptr_t>(code);
    asm volatile("dsb" ::: "memory");
    for (uintptr_t line = start & -kLineBytes; line < start + bytes; line += kLineBytes)
        at(Register::CleanDataLine) = line;
    asm volatile("dsb" ::: "memory");
    at(Register::InvalidateInstructions) = 0;
    asm volatile("dsb\n isb" ::: "memory");
}

}  // namespace weft::bare_metal
