// The CPU driver, running C++ functions through an image that only jumps to its first scalar.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "bundle/cpu_launch.h"
#include "sample.h"

namespace weft::test {
namespace {

using bundle::CpuLaunch;

bundle::Variant trampoline() {
    static_assert(offsetof(CpuLaunch, scalars) == 8);
    bundle::Variant variant = sample_variant("cpu");
#if defined(__x86_64__)
    // mov rax, [rdi + 8]; jmp [rax]
    variant.code.modules = {{bundle::Format::X86_64, {0x48, 0x8B, 0x47, 0x08, 0xFF, 0x20}}};
#else
    // ldr x16, [x0, 8]; ldr x16, [x16]; br x16
    variant.code.modules = {
        {bundle::Format::AArch64, {0x10, 0x04, 0x40, 0xF9, 0x10, 0x02, 0x40, 0xF9, 0x00, 0x02, 0x1F, 0xD6}}};
#endif
    return variant;
}

int32_t& output(const CpuLaunch* launch, int32_t x, int32_t y) {
    return static_cast<int32_t*>(launch->buffers[1])[y * launch->grid[0] + x];
}

void accumulate(const CpuLaunch* launch, int32_t x, int32_t y, int32_t /*z*/, void* /*shared*/) {
    output(launch, x, y) += static_cast<const int32_t*>(launch->buffers[0])[y * launch->scalars[1] + x];
}

/// Sets an environment variable for a scope.
struct Setting {
    Setting(const char* variable, const char* value) : name(variable) { setenv(name, value, 1); }
    ~Setting() { unsetenv(name); }
    const char* name;
};

struct Cpu : testing::Test {
    Device open() { return {instance, desc}; }

    /// Runs `function` on `dst`, which starts as zeros, and `src`, a ramp.
    std::vector<int32_t> run(const Device& device, const Extents& shape, bundle::CpuFunction function,
                             const bundle::Variant& variant = trampoline(), int runs = 1) {
        const auto count = static_cast<size_t>(shape[0] * shape[1]);
        const View destination = upload(device, shape, std::vector<int32_t>(count));
        Invocation invocation(Program(device, load(instance, sample_entry({variant}))));
        invocation.bind(upload(device, shape, ramp<int32_t>(count)), reinterpret_cast<intptr_t>(function), destination);
        for (int i = 0; i < runs; ++i) invocation.run();
        return destination.read<int32_t>();
    }

    Ledger ledger;
    Instance instance = ledger.instance();
    weft_device_desc desc = {.size = sizeof desc, .threads = 5, .name = "cpu"};
};

TEST_F(Cpu, RunsEachGroupOnce) {
    const Device device = open();
    for (const Extents& shape : {Extents{1, 1}, {1, 2}, {3, 1}, {7, 11}, {0, 4}, {700, 1000}}) {
        EXPECT_EQ(run(device, shape, accumulate), ramp<int32_t>(shape[0] * shape[1]));
    }
    const std::vector<int32_t> sums = run(device, {3, 3}, accumulate, trampoline(), 2000);
    for (int i = 0; i < 9; ++i) EXPECT_EQ(sums[i], 2000 * i);
}

TEST_F(Cpu, WalksAllThreeAxes) {
    bundle::Variant variant = trampoline();
    variant.dispatches[0].grid = {add_constant(variant.plan, 3), add_constant(variant.plan, 5), kHeight};
    const auto number = [](const CpuLaunch* launch, int32_t x, int32_t y, int32_t z, void*) {
        output(launch, x, z * 5 + y) += (z * 5 + y) * 3 + x;
    };
    EXPECT_EQ(run(open(), {7, 15}, number, variant), ramp<int32_t>(105));
}

/// Each group waits until all five have started, so none can finish unless every thread takes one.
void meet(const CpuLaunch* launch, int32_t x, int32_t y, int32_t /*z*/, void* shared) {
    static std::atomic<int> arrivals = 0;
    auto* bytes = static_cast<char*>(shared);
    std::memset(bytes, x, 1000);
    const int everyone = (arrivals++ / 5 + 1) * 5;
    const uint64_t deadline = weft_get_nanoseconds() + 60'000'000'000;
    while (arrivals < everyone && weft_get_nanoseconds() < deadline) usleep(100);
    [[maybe_unused]] const volatile char edges = bytes[-64] ^ bytes[1024 + 63];
    const bool is_own = bytes[0] == x && bytes[999] == x && reinterpret_cast<uintptr_t>(shared) % 64 == 0;
    output(launch, x, y) += arrivals >= everyone && is_own ? 1 : 0;
}

bundle::Variant with_shared() {
    bundle::Variant variant = trampoline();
    variant.code.functions[0].static_shared_bytes = 1000;
    return variant;
}

TEST_F(Cpu, WakesEveryThreadAndGivesEachItsOwnMemory) {
    const Device device = open();
    EXPECT_EQ(run(device, {1, 5}, meet, with_shared(), 3), std::vector(5, 3));
    usleep(20'000);
    EXPECT_EQ(run(device, {1, 5}, meet, with_shared()), std::vector(5, 1));
}

TEST_F(Cpu, WorksInAForkedChild) {
#if defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "ThreadSanitizer cannot follow threads that start after a fork";
#endif
    Device device = open();
    run(device, {1, 5}, meet, with_shared());
    const pid_t child = fork();
    if (child == 0) {
        const bool met = run(device, {1, 5}, meet, with_shared()) == std::vector(5, 1);
        device = {};
        _exit(met ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST_F(Cpu, ServesEightCallersAtOnce) {
    const Device device = open();
    on_eight_threads([&](int index) {
        const std::vector<int32_t> sums = run(device, {index + 1, 9}, accumulate, with_shared(), 200);
        for (size_t i = 0; i < sums.size(); ++i) EXPECT_EQ(sums[i], 200 * i);
    });
}

TEST_F(Cpu, UsesTheCallersThreadPool) {
    std::vector<uint32_t> counts;
    desc.thread_pool = {.context = &counts, .threads = 3};
    desc.thread_pool.run = [](void* context, void (*work)(void*, uint32_t), void* job, uint32_t count) {
        static_cast<std::vector<uint32_t>*>(context)->push_back(count);
        while (count-- > 0) work(job, count);
    };
    const Device device = open();
    EXPECT_EQ(device.info().compute_units, 3);
    for (const int64_t width : {1, 2, 100}) EXPECT_EQ(run(device, {1, width}, accumulate), ramp<int32_t>(width));
    EXPECT_EQ(counts, (std::vector<uint32_t>{2, 3}));
}

TEST_F(Cpu, PrintsAndCallsItsHooks) {
    std::string heard;
    desc.hooks.context = &heard;
    desc.hooks.begin = [](void* context, const char* label) {
        *static_cast<std::string*>(context) += std::string("<") + label + ">";
    };
    desc.hooks.end = [](void* context, const char*, weft_status status) {
        *static_cast<std::string*>(context) += std::string("<") + weft_status_name(status) + ">";
    };
    desc.hooks.print = [](void* context, const char* line) { *static_cast<std::string*>(context) += line; };
    run(open(), {1, 1}, [](const CpuLaunch* launch, int32_t, int32_t, int32_t, void*) {
        const uint8_t types[] = {WEFT_I8, WEFT_U16, WEFT_BOOL, WEFT_F32, WEFT_F64, WEFT_F16, WEFT_BF16};
        const uint64_t values[] = {0xFE,   0xFFFFFF, 1, std::bit_cast<uint32_t>(0.1F), std::bit_cast<uint64_t>(1200.0),
                                   0xFC00, 0x3FC0};
        launch->print(launch->print_context, "{} {}% {} {} {} {} {}.", 7, types, values);
    });
    EXPECT_EQ(heard, "<sample>-2 65535% true 0.1 1200 -inf 1.5.<ok>");
}

TEST_F(Cpu, PassesOverCodeForAnotherProcessor) {
    EXPECT_REFUSED(run(open(), {1, 1}, accumulate, sample_variant("cpu")), WEFT_UNSUPPORTED,
                   "its code is ptx, and this processor runs");
}

TEST_F(Cpu, NeverMapsCodeWritable) {
    const auto count_writable_code = [](const CpuLaunch* launch, int32_t x, int32_t y, int32_t, void*) {
        FILE* maps = fopen("/proc/self/maps", "r");
        output(launch, x, y) = 1;
        for (char line[512]; fgets(line, sizeof line, maps) != nullptr;)
            output(launch, x, y) += std::strstr(line, " rwx") != nullptr;
        fclose(maps);
    };
    EXPECT_EQ(run(open(), {1, 1}, count_writable_code), std::vector{1});
}

TEST_F(Cpu, RunsWhereMemoryMayNotBecomeExecutable) {
    constexpr int kSetMdwe = 65, kRefuseExecGain = 1, kNoSuchRule = 2;  // Older headers lack the first two.
    const pid_t child = fork();
    if (child == 0) {
        if (prctl(kSetMdwe, kRefuseExecGain, 0L, 0L, 0L) != 0) _exit(kNoSuchRule);
        desc.threads = 1;
        _exit(run(open(), {7, 11}, accumulate) == ramp<int32_t>(77) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == kNoSuchRule) GTEST_SKIP() << "PR_SET_MDWE needs Linux 6.3";
    EXPECT_EQ(status, 0);
}

TEST_F(Cpu, StopsWhenInterrupted) {
    static uint32_t flag = 0;
    const bundle::CpuFunction interrupt = [](const CpuLaunch* launch, int32_t x, int32_t y, int32_t, void*) {
        output(launch, x, y) += launch->interrupt == &flag ? 1 : 1000;
        __atomic_store_n(&flag, 1, __ATOMIC_SEQ_CST);
    };
    bundle::Variant variant = trampoline();
    variant.dispatches.push_back(variant.dispatches[0]);
    for (const uint32_t threads : {1, 5}) {
        desc.threads = threads;
        const Device device = open();
        const View counts = upload(device, {30, 30}, std::vector<int32_t>(900));
        const auto total = [&] {
            const std::vector<int32_t> values = counts.read<int32_t>();
            return std::accumulate(values.begin(), values.end(), int64_t{0});
        };
        Invocation invocation(Program(device, load(instance, sample_entry({variant}))));
        invocation.bind(upload(device, {30, 30}, ramp<int32_t>(900)), reinterpret_cast<intptr_t>(interrupt), counts);
        flag = 0;
        EXPECT_REFUSED(invocation.set_interrupt(&flag).run(), WEFT_INTERRUPTED, "interrupted");
        const int64_t started = total();
        EXPECT_TRUE(started >= 1 && started <= threads) << started;
        EXPECT_REFUSED(invocation.run(), WEFT_INTERRUPTED, "interrupted");
        EXPECT_EQ(total(), started);
        invocation.set_interrupt(nullptr).run();
        EXPECT_EQ(total(), started + 1800000);
    }
}

TEST_F(Cpu, CountsItsThreads) {
    desc.threads = 0;
    cpu_set_t before;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(open().info().compute_units, 1);
    sched_setaffinity(0, sizeof before, &before);
    const Setting three("WEFT_THREADS", "3");
    EXPECT_EQ(open().info().compute_units, 3);
    const Setting many("WEFT_THREADS", "many");
    EXPECT_REFUSED(open(), WEFT_INVALID_ARGUMENT, "WEFT_THREADS", "many");
}

#if defined(__x86_64__)
TEST_F(Cpu, DetectsAndCapsItsLevel) {
    const weft_features features = open().info().features;
    EXPECT_EQ((features & WEFT_FEATURE_X86_V3) != 0, __builtin_cpu_supports("avx2") != 0);
    EXPECT_EQ((features & WEFT_FEATURE_X86_V4) != 0, __builtin_cpu_supports("avx512vl") != 0);
    const Setting capped("WEFT_CPU_LEVEL", "x86-64-v2");
    EXPECT_EQ(open().info().features, features & ~(WEFT_FEATURE_X86_V3 | WEFT_FEATURE_X86_V4 | WEFT_FEATURE_X86_VNNI));
    const Setting unknown("WEFT_CPU_LEVEL", "avx");
    EXPECT_REFUSED(open(), WEFT_INVALID_ARGUMENT, "'avx'", "x86-64-v2");
}
#endif

TEST_F(Cpu, FailsEveryAllocationCleanly) {
    const int64_t before = ledger.live_bytes;
    for (int64_t turn = 0;; ++turn) {
        ledger.fail_at = ledger.calls + turn;
        const auto large_run = [&] { run(open(), {1024, 512}, accumulate, with_shared()); };
        const bool refused = refuses(large_run, WEFT_OUT_OF_MEMORY, {"out of"});
        ASSERT_EQ(ledger.live_bytes, before);
        ASSERT_EQ(refused, ledger.calls > ledger.fail_at) << turn;
        if (!refused) break;
    }
}

}  // namespace
}  // namespace weft::test
