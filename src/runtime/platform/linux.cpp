// Linux and Android, with any C library and any size of page.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/platform/system.h"

namespace weft::runtime::platform {
namespace {

/// Replaces the pages with an executable mapping of a file in memory that holds the same bytes. That is allowed where
/// a mapping may never gain the right to execute. Returns false with `errno` set.
bool remap_from_file(char* pages, size_t bytes) {
    constexpr unsigned kCloseOnExec = 1;
    const auto file =
        static_cast<int>(syscall(SYS_memfd_create, "weft", kCloseOnExec));  // Bionic wraps it from API 30.
    if (file < 0) return false;
    size_t written = 0;
    for (ssize_t count = 0; written < bytes && (count = write(file, pages + written, bytes - written)) > 0;)
        written += static_cast<size_t>(count);
    const bool is_mapped =
        written == bytes && mmap(pages, bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
    const int reason = errno;
    close(file);
    errno = reason;
    return is_mapped;
}

/// Empty if it cannot be read.
template <size_t kBytes>
void read_file(const char* folder, const char* name, char (&text)[kBytes]) {
    text[0] = 0;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX) return;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    text[max<ssize_t>(read(file, text, kBytes - 1), 0)] = 0;
    close(file);
}

/// `text` is a quota and a period; "max" and -1 mean none.
long cores_for_quota(const char* text, const char* period_text) {
    char* rest = nullptr;
    const long quota = strtol(text, &rest, 10);
    const long period = strtol(period_text != nullptr ? period_text : rest, nullptr, 10);
    return quota <= 0 || period <= 0 ? LONG_MAX : (quota - 1) / period + 1;
}

/// The tightest quota of this process's control group and those above it.
long quota_cores() {
    char quota[64];
    char period[64];
    read_file("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", quota);
    read_file("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", period);
    long cores = cores_for_quota(quota, period);

    char groups[2048];
    read_file("/proc/self", "cgroup", groups);
    const char* unified = strstr(groups, "0::/");
    const char* group = unified != nullptr ? unified + strlen("0::") : "";
    constexpr char kRoot[] = "/sys/fs/cgroup";
    char folder[sizeof kRoot + sizeof groups];
    snprintf(folder, sizeof folder, "%s%.*s", kRoot, static_cast<int>(strcspn(group, "\n")), group);
    for (; strlen(folder) >= strlen(kRoot); *strrchr(folder, '/') = 0) {
        read_file(folder, "cpu.max", quota);
        cores = min(cores, cores_for_quota(quota, nullptr));
    }
    return cores;
}

}  // namespace

void prefer_huge_pages(void* memory, size_t bytes) { madvise(memory, bytes, MADV_HUGEPAGE); }

weft_status map_code(size_t bytes, void (*fill)(char*, const void*), const void* context, char*& pages,
                     weft_error* error) {
    auto* made = static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (made == MAP_FAILED) return out_of_memory(error);
    fill(made, context);
    if (mprotect(made, bytes, PROT_READ | PROT_EXEC) != 0 && !remap_from_file(made, bytes)) {
        weft_error_set(error, WEFT_DEVICE_ERROR,
                       "the system will neither make memory executable nor map code from a memfd (errno %d)", errno);
        unmap_code(made, bytes);
        return WEFT_DEVICE_ERROR;
    }
    __builtin___clear_cache(made, made + bytes);
    pages = made;
    return WEFT_OK;
}

uint32_t count_usable_cores() {
    cpu_set_t allowed;
    const long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return static_cast<uint32_t>(min(max(cores, 1L), quota_cores()));
}

void sleep_with_bit(const std::atomic<uint32_t>& word, uint32_t value, uint32_t bit) {
    syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value, nullptr, nullptr, bit);
}

void wake_by_mask(const std::atomic<uint32_t>& word, uint32_t mask) {
    syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr, mask);
}

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value) {
    sleep_with_bit(word, value, FUTEX_BITSET_MATCH_ANY);
}

void wake_all(const std::atomic<uint32_t>& word) { wake_by_mask(word, FUTEX_BITSET_MATCH_ANY); }

}  // namespace weft::runtime::platform
