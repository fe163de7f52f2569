#include "runtime/drivers/cpu/machine.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "runtime/core/memory.h"
#include "weft/weft_driver.h"

namespace weft::cpu {
namespace {

constexpr weft_features kEverywhere = WEFT_FEATURE_FLOAT16 | WEFT_FEATURE_FLOAT64 | WEFT_FEATURE_INT64 |
                                      WEFT_FEATURE_NARROW_STORAGE | WEFT_FEATURE_FLOAT_ATOMIC_ADD |
                                      WEFT_FEATURE_SUBGROUPS | WEFT_FEATURE_STRICT_FLOAT;

#if defined(__x86_64__)

constexpr weft_features kLevels[] = {WEFT_FEATURE_X86_V2, WEFT_FEATURE_X86_V3, WEFT_FEATURE_X86_V4,
                                     WEFT_FEATURE_X86_VNNI};

struct Leaf {
    explicit Leaf(unsigned leaf) { __get_cpuid_count(leaf, 0, &eax, &ebx, &ecx, &edx); }
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// Which registers the kernel saves.
unsigned saved_state() {
    unsigned low = 0;
    unsigned high = 0;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

/// How many of `kLevels` it has, by the psABI's definitions.
size_t count_levels() {
    constexpr unsigned kYmmState = 0x06;
    constexpr unsigned kZmmState = 0xE6;
    const Leaf basic(1);
    const Leaf structured(7);
    const Leaf extended(0x80000001);
    if (!has(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT) ||
        !has(extended.ecx, bit_LAHF_LM)) {
        return 0;
    }
    if (!has(basic.ecx, bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C) ||
        !has(structured.ebx, bit_BMI | bit_AVX2 | bit_BMI2) || !has(extended.ecx, bit_LZCNT) ||
        !has(saved_state(), kYmmState)) {
        return 1;
    }
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
    if (!has(structured.ebx, avx512) || !has(saved_state(), kZmmState)) return 2;
    return has(structured.ecx, bit_AVX512VNNI) ? 4 : 3;
}

#else

constexpr weft_features kLevels[] = {WEFT_FEATURE_NEON};
size_t count_levels() { return 1; }

#endif

const char* setting(const char* name) {
    const char* value = getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here changes the environment.
    return value != nullptr && *value != 0 ? value : nullptr;
}

/// Empty if it cannot be read.
template <size_t kBytes>
void read_file(const char* folder, const char* name, char (&text)[kBytes]) {
    text[0] = 0;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX) return;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    text[runtime::max<ssize_t>(read(file, text, kBytes - 1), 0)] = 0;
    close(file);
}

/// `text` is a quota and a period; "max" and -1 mean none.
uint32_t threads_for_quota(const char* text, const char* period_text) {
    char* rest = nullptr;
    const long quota = strtol(text, &rest, 10);
    const long period = strtol(period_text != nullptr ? period_text : rest, nullptr, 10);
    if (quota <= 0 || period <= 0) return kMaxThreads;
    return static_cast<uint32_t>(runtime::min<long>((quota - 1) / period + 1, kMaxThreads));
}

/// The tightest quota of this process's control group and those above it.
uint32_t quota_threads() {
    char quota[64];
    char period[64];
    read_file("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", quota);
    read_file("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", period);
    uint32_t threads = threads_for_quota(quota, period);

    char groups[2048];
    read_file("/proc/self", "cgroup", groups);
    const char* unified = strstr(groups, "0::/");
    const char* group = unified != nullptr ? unified + strlen("0::") : "";
    constexpr char kRoot[] = "/sys/fs/cgroup";
    char folder[sizeof kRoot + sizeof groups];
    snprintf(folder, sizeof folder, "%s%.*s", kRoot, static_cast<int>(strcspn(group, "\n")), group);
    for (; strlen(folder) >= strlen(kRoot); *strrchr(folder, '/') = 0) {
        read_file(folder, "cpu.max", quota);
        threads = runtime::min(threads, threads_for_quota(quota, nullptr));
    }
    return threads;
}

}  // namespace

weft_status detect_features(weft_features& features, weft_error* error) {
    const char* cap = setting("WEFT_CPU_LEVEL");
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
    if (const char* text = setting("WEFT_THREADS")) {
        char* end = nullptr;
        const long wanted = strtol(text, &end, 10);
        if (*end != 0 || wanted < 1 || wanted > long{kMaxThreads}) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "WEFT_THREADS is '%s', but must be from 1 to %u", text,
                                  kMaxThreads);
        }
        threads = static_cast<uint32_t>(wanted);
        return WEFT_OK;
    }
    cpu_set_t allowed;
    const long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    threads = runtime::min(static_cast<uint32_t>(runtime::max(cores, 1L)), quota_threads());
    return WEFT_OK;
}

const char* model_name([[maybe_unused]] char (&storage)[kModelNameBytes]) {
#if defined(__x86_64__)
    for (size_t part = 0; part < 3; ++part) {
        const Leaf leaf(0x80000002 + part);
        memcpy(storage + part * sizeof leaf, &leaf, sizeof leaf);
    }
    storage[kModelNameBytes - 1] = 0;
    for (size_t end = strlen(storage); end > 0 && storage[end - 1] == ' '; --end) storage[end - 1] = 0;
    if (storage[0] != 0) return storage + strspn(storage, " ");
#endif
    return weft_format_name(kNativeFormat);
}

}  // namespace weft::cpu
