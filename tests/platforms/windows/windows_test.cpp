// What differs on Windows: the calling convention, the stack, settings and libraries.
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>

#include "../../runtime/support.h"
#include "deep.h"
#include "runtime/platform/image_calls.h"

namespace weft::test {
namespace {

using bundle::CpuLaunch;

[[gnu::sysv_abi]] void record_and_clobber(const CpuLaunch* launch, int32_t x, int32_t y, int32_t z, void* shared) {
    *static_cast<int32_t*>(shared) = launch->grid[0] * 1000 + x * 100 + y * 10 + z;
    asm volatile(
        ".irp n,6,7,8,9,10,11,12,13,14,15\n xorps %%xmm\\n, %%xmm\\n\n .endr\n xor %%edi, %%edi\n xor %%esi, %%esi" ::
            : "memory");
}

TEST(Windows, AnImageGetsItsArgumentsAndKeepsOurRegisters) {
    const CpuLaunch launch = {.grid = {4}};
    int32_t seen = 0;
    // clang-format off
    register double a asm("xmm6") = 1, b asm("xmm7") = 2, c asm("xmm8") = 4, d asm("xmm9") = 8, e asm("xmm10") = 16,
                    f asm("xmm11") = 32, g asm("xmm12") = 64, h asm("xmm13") = 128, i asm("xmm14") = 256,
                    j asm("xmm15") = 512;
    register int64_t k asm("rdi") = 1024, l asm("rsi") = 2048;
#define PIN asm volatile("" : "+x"(a), "+x"(b), "+x"(c), "+x"(d), "+x"(e), "+x"(f), "+x"(g), "+x"(h), "+x"(i), \
                              "+x"(j), "+r"(k), "+r"(l))
    // clang-format on
    PIN;
    runtime::platform::call_image(&launch, 1, 2, 3, &seen, reinterpret_cast<bundle::CpuFunction>(record_and_clobber));
    PIN;
    const double total = a + b + c + d + e + f + g + h + i + j + static_cast<double>(k + l);
    EXPECT_EQ(total, 4095);
    EXPECT_EQ(seen, 4123);
}

TEST(Windows, ALargeFrameFitsANewThreadsStack) {
    std::vector<uint64_t> expected;
    for (uint64_t lane = 0; lane < 16; ++lane) {
        std::vector<uint64_t> a = ramp<uint64_t>(150, lane);
        std::vector<uint64_t> b(150);
        for (int step = 0; step < 5 * 150; ++step) a[step % 150] += b[step % 150] += a[(step + 7) % 150];
        expected.push_back(a[0]);
    }
    const Program program = deep_program("cpu");
    on_eight_threads([&](int) {
        std::vector<uint64_t> result(16);
        deep_entry deep(program);
        deep(5, result);
        EXPECT_EQ(result, expected);
    });
}

TEST(Windows, RunsAReleasedBundle) {
    std::ifstream file(STORED_BUNDLE, std::ios::binary);
    const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    const std::vector<uint8_t> source = {7, 1, 7, 2, 7, 1};
    std::vector<int32_t> result(6);
    Invocation(Program::open("cpu", bytes.data(), bytes.size()), "frequency")
        .call(HostArray<const uint8_t, 2>(source, {2, 3}), 10, HostArray<int32_t, 2>(result, {2, 3}));
    EXPECT_EQ(result, (std::vector{30, 20, 30, 10, 30, 20}));
}

TEST(Windows, ReadsItsSettings) {
    const auto instance = Instance::create();
    _putenv("WEFT_THREADS=3");
    EXPECT_EQ(Device(instance, "cpu").info().compute_units, 3);
    _putenv("WEFT_THREADS=");
    _wputenv(L"WEFT_WEBGPU_LIBRARY=nowhere/\u732b.dll");
    EXPECT_REFUSED(Device(instance, "webgpu"), WEFT_NOT_FOUND, "nowhere/\u732b.dll", "not found");
    _putenv("WEFT_WEBGPU_LIBRARY=");
}

TEST(Windows, PrintsSizesWhole) {
    weft_error error;
    weft_error_set(&error, WEFT_OK, "%zu %lu", size_t{1} << 40U, 7UL);
    EXPECT_STREQ(error.message, "1099511627776 7");
}

}  // namespace
}  // namespace weft::test
