// The processor's own instructions, as each compiler spells them.
#pragma once

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#define WEFT_X86_64 1
#elif !defined(__aarch64__) && !defined(_M_ARM64)
#error "The CPU driver knows x86-64 and AArch64."
#endif

#if defined(_MSC_VER)
#include <intrin.h>
#elif defined(WEFT_X86_64)
#include <cpuid.h>
#endif

namespace weft::runtime::platform {

/// Pauses a loop that waits for another core.
inline void relax() {
#if defined(_MSC_VER) && defined(WEFT_X86_64)
    _mm_pause();
#elif defined(_MSC_VER)
    __yield();
#elif defined(WEFT_X86_64)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
}

#ifdef WEFT_X86_64

/// What `cpuid` gives. All zeros for a leaf that the processor lacks.
struct CpuidLeaf {
    explicit CpuidLeaf(uint32_t leaf) {
#if defined(_MSC_VER)
        int words[4];
        __cpuidex(words, static_cast<int>(leaf & 0x80000000U), 0);
        if (static_cast<uint32_t>(words[0]) < leaf) return;
        __cpuidex(words, static_cast<int>(leaf), 0);
        eax = words[0], ebx = words[1], ecx = words[2], edx = words[3];
#else
        __get_cpuid_count(leaf, 0, &eax, &ebx, &ecx, &edx);
#endif
    }

    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// Which registers the system saves for a thread. The processor must have OSXSAVE.
inline uint32_t saved_register_state() {
#if defined(_MSC_VER)
    return static_cast<uint32_t>(_xgetbv(0));
#else
    uint32_t low = 0;
    uint32_t high = 0;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

#endif

}  // namespace weft::runtime::platform
