// The one function of bcryptprimitives.dll that wgpu-native imports. Wine 8 lacks that library.
#include <windows.h>
// After windows.h, which it needs.
#include <ntsecapi.h>

// NOLINTNEXTLINE(readability-identifier-naming): Windows' name.
extern "C" __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) {
    return RtlGenRandom(bytes, static_cast<ULONG>(count));
}
