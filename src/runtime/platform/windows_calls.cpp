// Thunks between Windows' calling convention and System V's. They are bytes, since MSVC has neither `sysv_abi` nor an
// inline assembler. They lie in the program's own code, so they work where no memory may become executable.
#include <stddef.h>

#include "runtime/platform/image_calls.h"

#if defined(__x86_64__) || defined(_M_X64)

#if defined(_MSC_VER)
#pragma section(".text$weft", read, execute)
#define WEFT_CODE __declspec(allocate(".text$weft"))
#define WEFT_CALLS_DATA __declspec(guard(nocf))  // Control Flow Guard lists only functions as targets.
#else
#define WEFT_CODE [[gnu::section(".text$weft")]]
#define WEFT_CALLS_DATA
#endif

#if defined(__clang__)  // It would make any section of constants readable only, unless that has been declared.
asm(".section .text$weft, \"xr\"\n.text");
#endif

namespace weft::runtime::platform {
namespace {

/// Takes the arguments of `call_image`. It saves rdi, rsi and xmm6 to xmm15, which only Windows' callees keep.
WEFT_CODE const uint8_t kEnter[] = {
    0x57,                                                  // push rdi
    0x56,                                                  // push rsi
    0x48, 0x81, 0xEC, 0xA8, 0x00, 0x00, 0x00,              // sub rsp, 168
    0x0F, 0x29, 0x34, 0x24,                                // movaps [rsp], xmm6
    0x0F, 0x29, 0x7C, 0x24, 0x10,                          // movaps [rsp + 16], xmm7
    0x44, 0x0F, 0x29, 0x44, 0x24, 0x20,                    // movaps [rsp + 32], xmm8
    0x44, 0x0F, 0x29, 0x4C, 0x24, 0x30,                    // movaps [rsp + 48], xmm9
    0x44, 0x0F, 0x29, 0x54, 0x24, 0x40,                    // movaps [rsp + 64], xmm10
    0x44, 0x0F, 0x29, 0x5C, 0x24, 0x50,                    // movaps [rsp + 80], xmm11
    0x44, 0x0F, 0x29, 0x64, 0x24, 0x60,                    // movaps [rsp + 96], xmm12
    0x44, 0x0F, 0x29, 0x6C, 0x24, 0x70,                    // movaps [rsp + 112], xmm13
    0x44, 0x0F, 0x29, 0xB4, 0x24, 0x80, 0x00, 0x00, 0x00,  // movaps [rsp + 128], xmm14
    0x44, 0x0F, 0x29, 0xBC, 0x24, 0x90, 0x00, 0x00, 0x00,  // movaps [rsp + 144], xmm15
    0x48, 0x89, 0xCF,                                      // mov rdi, rcx
    0x89, 0xD6,                                            // mov esi, edx
    0x44, 0x89, 0xC2,                                      // mov edx, r8d
    0x44, 0x89, 0xC9,                                      // mov ecx, r9d
    0x4C, 0x8B, 0x84, 0x24, 0xE0, 0x00, 0x00, 0x00,        // mov r8, [rsp + 224]
    0xFF, 0x94, 0x24, 0xE8, 0x00, 0x00, 0x00,              // call qword ptr [rsp + 232]
    0x0F, 0x28, 0x34, 0x24,                                // movaps xmm6, [rsp]
    0x0F, 0x28, 0x7C, 0x24, 0x10,                          // movaps xmm7, [rsp + 16]
    0x44, 0x0F, 0x28, 0x44, 0x24, 0x20,                    // movaps xmm8, [rsp + 32]
    0x44, 0x0F, 0x28, 0x4C, 0x24, 0x30,                    // movaps xmm9, [rsp + 48]
    0x44, 0x0F, 0x28, 0x54, 0x24, 0x40,                    // movaps xmm10, [rsp + 64]
    0x44, 0x0F, 0x28, 0x5C, 0x24, 0x50,                    // movaps xmm11, [rsp + 80]
    0x44, 0x0F, 0x28, 0x64, 0x24, 0x60,                    // movaps xmm12, [rsp + 96]
    0x44, 0x0F, 0x28, 0x6C, 0x24, 0x70,                    // movaps xmm13, [rsp + 112]
    0x44, 0x0F, 0x28, 0xB4, 0x24, 0x80, 0x00, 0x00, 0x00,  // movaps xmm14, [rsp + 128]
    0x44, 0x0F, 0x28, 0xBC, 0x24, 0x90, 0x00, 0x00, 0x00,  // movaps xmm15, [rsp + 144]
    0x48, 0x81, 0xC4, 0xA8, 0x00, 0x00, 0x00,              // add rsp, 168
    0x5E,                                                  // pop rsi
    0x5F,                                                  // pop rdi
    0xC3,                                                  // ret
};

/// Stands for `CpuLaunch::print`, with a `PrintCallback` as its context.
WEFT_CODE const uint8_t kPrint[] = {
    0x48, 0x83, 0xEC, 0x28,        // sub rsp, 40
    0x4C, 0x89, 0x44, 0x24, 0x20,  // mov [rsp + 32], r8
    0x49, 0x89, 0xC9,              // mov r9, rcx
    0x41, 0x89, 0xD0,              // mov r8d, edx
    0x48, 0x89, 0xF2,              // mov rdx, rsi
    0x48, 0x8B, 0x4F, 0x08,        // mov rcx, [rdi + 8]
    0xFF, 0x17,                    // call qword ptr [rdi]
    0x48, 0x83, 0xC4, 0x28,        // add rsp, 40
    0xC3,                          // ret
};
static_assert(offsetof(PrintCallback, function) == 0 && offsetof(PrintCallback, context) == 8);

template <typename Function>
Function as_function(const uint8_t* code) {
    return reinterpret_cast<Function>(reinterpret_cast<uintptr_t>(code));
}

}  // namespace

WEFT_CALLS_DATA void call_image(const bundle::CpuLaunch* launch, int32_t x, int32_t y, int32_t z, void* shared,
                                bundle::CpuFunction function) {
    as_function<decltype(&call_image)>(kEnter)(launch, x, y, z, shared, function);
}

void set_print(bundle::CpuLaunch& launch, const PrintCallback& callback) {
    launch.print = as_function<Print>(kPrint);
    launch.print_context = const_cast<PrintCallback*>(&callback);
}

}  // namespace weft::runtime::platform

#endif
