// What the drivers ask of an operating system, beyond the little that the core does (core/platform.h). No other part
// of the runtime calls the system. Linux and Android take posix.cpp and linux.cpp; Apple's systems take posix.cpp,
// apple.cpp and parking.cpp; Windows takes the windows*.cpp files.
#pragma once

#include "runtime/core/platform.h"

namespace weft::runtime::platform {

// ---- Settings ----

/// An environment variable, in UTF-8.
class Setting {
  public:
    explicit Setting(const char* name);
    Setting(const Setting&) = delete;
    Setting& operator=(const Setting&) = delete;

    /// Null if it is unset or empty.
    const char* get() const { return value_ != nullptr && *value_ != 0 ? value_ : nullptr; }

  private:
    const char* value_ = nullptr;
#ifdef _WIN32
    char storage_[2048];
#endif
};

// ---- Libraries ----

/// Loads a library by its name or path, for the life of the process: a GPU's keeps threads and state of its own.
/// Returns null, and appends "; " and the reason to `error`.
void* try_library(const char* name, weft_error* error);

/// Returns the first of `names` that loads. Otherwise the message is `failure`, and the reason for each.
template <size_t kCount>
void* open_library(const char* const (&names)[kCount], const char* failure, weft_error* error) {
    weft_error reasons;
    reasons.message[0] = 0;
    for (const char* name : names) {
        if (void* library = try_library(name, &reasons)) return library;
    }
    weft_error_set(error, WEFT_NOT_FOUND, "%s:%s", failure, reasons.message + 1);
    return nullptr;
}

/// Null if the library lacks it.
void* find_symbol(void* library, const char* name);

// ---- Memory ----

/// 0 if it is unknown.
uint64_t physical_memory_bytes();
/// A hint, for memory that is aligned to 2 MiB.
void prefer_huge_pages(void* memory, size_t bytes);

/// Gives `bytes` of executable pages that `fill` has written. They are never writable and executable for one thread.
weft_status map_code(size_t bytes, void (*fill)(char* pages, const void* context), const void* context, char*& pages,
                     weft_error* error);
void unmap_code(char* pages, size_t bytes);

// ---- Threads ----

/// It stays at one address from its start until it is joined.
struct Thread {
    void (*main)(void* argument);
    void* argument;
    uintptr_t handle;
};

/// Starts a thread named "weft", which takes none of the application's signals. False if the system refuses.
bool start_thread(Thread& thread);
void join_thread(Thread& thread);
/// Gives this core to any thread that is waiting for one.
void yield_core();
/// How many threads this process can run at once, by its affinity and any quota. At least 1.
uint32_t count_usable_cores();
/// Never 0, and another in a forked child.
uint32_t process_id();

/// As `sleep_while` and `wake_all`, but where the system can, a sleeper is woken only by a mask that has its bit.
void sleep_with_bit(const std::atomic<uint32_t>& word, uint32_t value, uint32_t bit);
void wake_by_mask(const std::atomic<uint32_t>& word, uint32_t mask);

}  // namespace weft::runtime::platform
