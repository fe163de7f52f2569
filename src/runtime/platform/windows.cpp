// Windows 8 and later.
#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

#include <bit>

#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/platform/system.h"

namespace weft::runtime::platform {
namespace {

constexpr int kMostCharacters = 1024;  ///< Of a path or a setting.
using WideText = wchar_t[kMostCharacters];

bool widen(const char* text, WideText& wide) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, kMostCharacters) != 0;
}

/// Never looks in the working folder or along PATH, where another's library could be planted.
HMODULE load_library(const char* name) {
    WideText wide;
    if (!widen(name, wide)) return nullptr;
    if (strpbrk(name, "/\\") == nullptr) return LoadLibraryExW(wide, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    WideText path;
    const DWORD length = GetFullPathNameW(wide, kMostCharacters, path, nullptr);
    if (length == 0 || length >= kMostCharacters) return nullptr;
    return LoadLibraryExW(path, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
}

template <typename Function>
Function find_in_kernel(const char* name) {
    return reinterpret_cast<Function>(find_symbol(GetModuleHandleW(L"kernel32.dll"), name));
}

DWORD WINAPI run_thread(void* argument) {
    if (const auto describe = find_in_kernel<HRESULT(WINAPI*)(HANDLE, PCWSTR)>("SetThreadDescription"))
        describe(GetCurrentThread(), L"weft");
    const auto* thread = static_cast<Thread*>(argument);
    thread->main(thread->argument);
    return 0;
}

void* address_of(const std::atomic<uint32_t>& word) { return const_cast<std::atomic<uint32_t>*>(&word); }

}  // namespace

weft_allocator default_allocator() {
    return {
        .allocate = [](void*, size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); },
        .free = [](void*, void* memory, size_t) { _aligned_free(memory); },
    };
}

/// From the process, not from the C library, of which the application may have another copy.
Setting::Setting(const char* name) {
    WideText wide_name;
    WideText value;
    const DWORD length = widen(name, wide_name) ? GetEnvironmentVariableW(wide_name, value, kMostCharacters) : 0;
    if (length == 0) return;
    const bool fits = length < kMostCharacters &&
                      WideCharToMultiByte(CP_UTF8, 0, value, -1, storage_, sizeof storage_, nullptr, nullptr) != 0;
    value_ = fits ? storage_ : "(too long)";
}

void* try_library(const char* name, weft_error* error) {
    const HMODULE library = load_library(name);
    if (library != nullptr) return library;
    const DWORD reason = GetLastError();
    append(error, "; %s: %s (error %lu)", name,
           reason == ERROR_MOD_NOT_FOUND ? "it or a library that it needs was not found" : "Windows cannot load it",
           reason);
    return nullptr;
}

void* find_symbol(void* library, const char* name) {
    return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

uint64_t physical_memory_bytes() {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) != 0 ? status.ullTotalPhys : 0;
}

/// Large pages take a privilege that applications seldom have.
void prefer_huge_pages(void* /*memory*/, size_t /*bytes*/) {}

weft_status map_code(size_t bytes, void (*fill)(char*, const void*), const void* context, char*& pages,
                     weft_error* error) {
    auto* made = static_cast<char*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
    if (made == nullptr) return out_of_memory(error);
    fill(made, context);
    DWORD before = 0;
    if (VirtualProtect(made, bytes, PAGE_EXECUTE_READ, &before) == 0) {
        const DWORD reason = GetLastError();
        unmap_code(made, bytes);
        return weft_error_set(error, WEFT_DEVICE_ERROR, "Windows will not make memory executable (error %lu)", reason);
    }
    FlushInstructionCache(GetCurrentProcess(), made, bytes);
    pages = made;
    return WEFT_OK;
}

void unmap_code(char* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }

bool start_thread(Thread& thread) {
    thread.handle = reinterpret_cast<uintptr_t>(CreateThread(nullptr, 0, run_thread, &thread, 0, nullptr));
    return thread.handle != 0;
}

void join_thread(Thread& thread) {
    WaitForSingleObject(reinterpret_cast<HANDLE>(thread.handle), INFINITE);
    CloseHandle(reinterpret_cast<HANDLE>(thread.handle));
}

void yield_core() { SwitchToThread(); }

/// The mask is that of one group of at most 64 processors, and is 0 once the process spans several.
uint32_t count_usable_cores() {
    DWORD_PTR allowed = 0;
    DWORD_PTR present = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) != 0 && allowed != 0)
        return static_cast<uint32_t>(std::popcount(allowed));
    return max<uint32_t>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

uint32_t process_id() { return GetCurrentProcessId(); }

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value) {
    WaitOnAddress(address_of(word), &value, sizeof value, INFINITE);
}

void wake_all(const std::atomic<uint32_t>& word) { WakeByAddressAll(address_of(word)); }

void sleep_with_bit(const std::atomic<uint32_t>& word, uint32_t value, uint32_t /*bit*/) { sleep_while(word, value); }
void wake_by_mask(const std::atomic<uint32_t>& word, uint32_t /*mask*/) { wake_all(word); }

/// `Sleep` would take a whole tick, of up to 16 ms. Before Windows 10 there is no finer timer.
void nap() {
    constexpr DWORD kHighResolution = 2;
    const LARGE_INTEGER moment = {.QuadPart = -200};  // From now, in units of 100 ns.
    const HANDLE timer = CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS);
    if (timer == nullptr) return yield_core();
    if (SetWaitableTimer(timer, &moment, 0, nullptr, nullptr, FALSE) != 0) WaitForSingleObject(timer, INFINITE);
    CloseHandle(timer);
}

}  // namespace weft::runtime::platform

uint64_t weft_get_nanoseconds() {
    constexpr int64_t kPerSecond = 1'000'000'000;
    LARGE_INTEGER ticks;
    LARGE_INTEGER rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return static_cast<uint64_t>(ticks.QuadPart / rate.QuadPart * kPerSecond +
                                 ticks.QuadPart % rate.QuadPart * kPerSecond / rate.QuadPart);
}
