#include "runtime/drivers/cpu/machine.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/core/memory.h"
#include "runtime/platform/system.h"
#include "weft/weft_driver.h"

namespace weft::cpu {
namespace {

namespace platform = runtime::platform;

constexpr weft_features kEverywhere = WEFT_FEATURE_FLOAT16 | WEFT_FEATURE_FLOAT64 | WEFT_FEATURE_INT64 |
                                      WEFT_FEATURE_NARROW_STORAGE | WEFT_FEATURE_FLOAT_ATOMIC_ADD |
                                      WEFT_FEATURE_SUBGROUPS | WEFT_FEATURE_STRICT_FLOAT;

#ifdef WEFT_X86_64

constexpr weft_features kLevels[] = {WEFT_FEATURE_X86_V2, WEFT_FEATURE_X86_V3, WEFT_FEATURE_X86_V4,
                                     WEFT_FEATURE_X86_VNNI};

using platform::CpuidLeaf;

bool has(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

template <int... kBits>
constexpr uint32_t kMask = ((1U << kBits) | ...);

/// How many of `kLevels` it has, by the psABI's definitions.
size_t count_levels() {
    constexpr uint32_t kYmmState = 0x06;
    constexpr uint32_t kZmmState = 0xE6;
    const CpuidLeaf basic(1);
    const CpuidLeaf structured(7);
    const CpuidLeaf extended(0x80000001);
    // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT; LAHF.
    if (!has(basic.ecx, kMask<0, 9, 13, 19, 20, 23>) || !has(extended.ecx, kMask<0>)) return 0;
    // FMA, MOVBE, OSXSAVE, AVX and F16C; BMI1, AVX2 and BMI2; LZCNT.
    if (!has(basic.ecx, kMask<12, 22, 27, 28, 29>) || !has(structured.ebx, kMask<3, 5, 8>) ||
        !has(extended.ecx, kMask<5>) || !has(platform::saved_register_state(), kYmmState)) {
        return 1;
    }
    // AVX-512 F, DQ, CD, BW and VL; and then VNNI.
    if (!has(structured.ebx, kMask<16, 17, 28, 30, 31>) || !has(platform::saved_register_state(), kZmmState)) return 2;
    return has(structured.ecx, kMask<11>) ? 4 : 3;
}

#else

constexpr weft_features kLevels[] = {WEFT_FEATURE_NEON};
size_t count_levels() { return 1; }

#endif

}  // namespace

weft_status detect_features(weft_features& features, weft_error* error) {
    const platform::Setting setting("WEFT_CPU_LEVEL");
    const char* cap = setting.get();
    const size_t present = count_levels();
    features = kEverywhere;
    size_t index = 0;
    for (const weft_features level : kLevels) {
        if (index++ < present) features |= level;
        if (cap != nullptr && runtime::same_text(cap, weft_feature_name(level))) return WEFT_OK;
    }
    if (cap == nullptr) return WEFT_OK;
    return weft_error_set(error, WEFT_INVALID_ARGUMENT, "WEFT_CPU_LEVEL is '%s', but must name a level such as %s", cap,
                          weft_feature_name(kLevels[0]));
}

weft_status count_threads(uint32_t& threads, weft_error* error) {
    const platform::Setting setting("WEFT_THREADS");
    if (const char* text = setting.get()) {
        char* end = nullptr;
        const long wanted = strtol(text, &end, 10);
        if (*end != 0 || wanted < 1 || wanted > long{kMaxThreads}) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "WEFT_THREADS is '%s', but must be from 1 to %u", text,
                                  kMaxThreads);
        }
        threads = static_cast<uint32_t>(wanted);
        return WEFT_OK;
    }
    threads = runtime::min(platform::count_usable_cores(), kMaxThreads);
    return WEFT_OK;
}

const char* model_name([[maybe_unused]] char (&storage)[kModelNameBytes]) {
#ifdef WEFT_X86_64
    for (uint32_t part = 0; part < 3; ++part) {
        const CpuidLeaf leaf(0x80000002 + part);
        memcpy(storage + part * sizeof leaf, &leaf, sizeof leaf);
    }
    storage[kModelNameBytes - 1] = 0;
    for (size_t end = strlen(storage); end > 0 && storage[end - 1] == ' '; --end) storage[end - 1] = 0;
    if (storage[0] != 0) return storage + strspn(storage, " ");
#endif
    return weft_format_name(kNativeFormat);
}

}  // namespace weft::cpu
