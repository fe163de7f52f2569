// The Linux platform, with the simulator behind the accel driver's ioctls. The codes and layouts here are written
// out apart from the platform's own declarations, for a 64-bit kernel.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>

#include "bare_stream.h"
#include "ethosu/commands.h"
#include "ethosu_driver/linux/job_stream.h"
#include "sample.h"

namespace weft::test {
namespace {

constexpr size_t kPage = 65536, kPages = 64;
constexpr unsigned long kCreateBuffer = 0xC0106441, kWait = 0xC0106442, kCreateStream = 0xC0186444;

/// /dev/accel/accel0 is some other accelerator, and accel2 the NPU. Both are files in memory, a page to a buffer.
class Kernel {
  public:
    Kernel() {
        EXPECT_EQ(ftruncate(file_, kPages * kPage), 0);
        pages_ = static_cast<uint8_t*>(mmap(nullptr, kPages * kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0));
    }

    ~Kernel() {
        EXPECT_EQ(sizes_.size(), 0U);
        for (const auto& [node, name] : names_) EXPECT_EQ(fcntl(node, F_GETFD), -1) << name << " is still open";
        munmap(pages_, kPages * kPage);
        close(file_);
    }

    int open(const std::string& path) {
        errno = path == "/dev/accel/accel2" && !is_permitted ? EACCES : ENOENT;
        if (path != "/dev/accel/accel0" && (path != "/dev/accel/accel2" || !is_permitted)) return -1;
        const int node = dup(file_);
        names_[node] = path.ends_with('2') ? "ethosu" : "ethosu2";
        return node;
    }

    /// 0, or `errno`.
    int control(int node, unsigned long code, void* argument) {
        if (++calls_ % 3 == 0) return EINTR;
        if (code == failing_code) return failure;
        auto* words = static_cast<uint32_t*>(argument);
        auto* longs = static_cast<uint64_t*>(argument);
        if (code == 0xC0406400) {
            std::memcpy(at<char>(longs[3]), names_[node].data(), std::min(longs[2], names_[node].size()));
            longs[2] = names_[node].size();
            return 0;
        }
        EXPECT_EQ(names_[node], "ethosu");
        switch (code) {
            case 0x40086409: return sizes_.erase(words[0]) == 1 ? 0 : EINVAL;
            case 0xC0106440: {
                const uint32_t info[] = {npu.id, npu.config, sram_bytes, 0};
                std::memcpy(at<char>(longs[1]), info, std::min<size_t>(words[1], sizeof info));
                return words[0] == 0 ? 0 : EINVAL;
            }
            case kCreateBuffer: words[3] = create(longs[0]); return longs[0] != 0 && words[2] == 0 ? 0 : EINVAL;
            case kWait: return words[1] == 0 && longs[1] > weft_get_nanoseconds() ? wait(words[0]) : EINVAL;
            case 0xC0106443: longs[1] = words[0] * kPage; return words[1] == 0 ? 0 : EINVAL;
            case kCreateStream:
                words[4] = create(words[0]);
                std::memcpy(page(words[4]), at<char>(longs[1]), words[0]);
                stream.assign(page(words[4]), page(words[4]) + words[0]);
                return words[1] == 0 && words[5] == 0 ? 0 : EINVAL;
            case 0xC0106445:
                job.assign(at<uint32_t>(longs[0]), at<uint32_t>(longs[0]) + 10);
                is_pending_ = true;
                return words[2] == 1 && words[3] == 0 && job[1] <= sram_bytes ? 0 : EINVAL;
            default: return ENOTTY;
        }
    }

    weft_ethosu_npu npu = kU65;
    uint32_t sram_bytes = 1024;
    bool is_permitted = true;
    unsigned long failing_code = 0;
    int failure = 0;
    int commands_before_fault = -1;  ///< Negative: the NPU does not fault by itself.
    std::vector<uint8_t> stream;     ///< The last.
    std::vector<uint32_t> job;       ///< The last: its stream, its SRAM, and its regions.

  private:
    template <typename T>
    static T* at(uint64_t address) {
        return reinterpret_cast<T*>(address);
    }

    uint8_t* page(uint32_t handle) const { return pages_ + handle * kPage; }

    uint32_t create(size_t bytes) {
        sizes_[++last_handle_] = bytes;
        return last_handle_;
    }

    /// A job runs only when one of its buffers is waited for. As in Linux, the wait succeeds however the job ended.
    int wait(uint32_t handle) {
        if (!is_pending_ || std::count(job.begin() + 2, job.end(), handle) == 0) return 0;
        is_pending_ = false;
        uint8_t* regions[8] = {};
        size_t sizes[8] = {};
        for (size_t i = 0; i < 8; ++i) {
            regions[i] = page(job[2 + i]);
            sizes[i] = job[2 + i] != 0 ? sizes_.at(job[2 + i]) : 0;
        }
        regions[2] = page(0);  // Region 2 goes through the SRAM port, which here reaches nothing else.
        sizes[2] = job[1];
        std::vector<uint8_t> commands(page(job[0]), page(job[0]) + sizes_.at(job[0]));
        ethosu::CommandReader reader(commands.data(), commands.size());
        ethosu::Command command;
        for (int i = 0; i <= commands_before_fault; ++i) reader.next(command);
        if (commands_before_fault >= 0) std::fill_n(&commands[command.offset], 2, 0);  // A Stop.
        simulate(npu.config, commands.data(), commands.size(), regions, sizes, 8);
        return 0;
    }

    int file_ = memfd_create("accel", 0);
    uint8_t* pages_;
    std::map<int, std::string> names_;
    std::map<uint32_t, size_t> sizes_;  ///< By handle.
    uint32_t last_handle_ = 0;
    int calls_ = 0;
    bool is_pending_ = false;
};

constexpr weft_ethosu_npu kU85 = {0x20000018, 0x20007001};

Kernel* current = nullptr;

struct Linux : testing::Test {
    Linux() { current = &kernel; }
    Device open(const char* name = "ethosu") const { return {instance, name}; }

    Kernel kernel;
    Ledger ledger;
    Instance instance = ledger.instance(weft_ethosu_linux_driver());
};

TEST_F(Linux, FindsTheNpuAmongOtherAccelerators) {
    uint32_t count = 0;
    EXPECT_EQ(weft_instance_count_devices(instance.get(), "ethosu", &count, nullptr), WEFT_OK);
    EXPECT_EQ(count, 1U);
    EXPECT_STREQ(open().info().name, "ethos-u65-256");
    EXPECT_REFUSED(open("ethosu:1"), WEFT_NOT_FOUND, "no NPU 1");
    kernel.is_permitted = false;
    EXPECT_REFUSED(open(), WEFT_NOT_FOUND, "/dev/accel/accel2: Permission denied");
}

TEST_F(Linux, RunsThroughTheIoctls) {
    for (const bool separate_regions : {false, true}) {
        Sample sample(instance, open(), sample_entry(separate_regions));
        EXPECT_TRUE(sample.adds(1));
        EXPECT_TRUE(sample.adds(-1000));
        EXPECT_EQ(kernel.job[1], kFastScratchBytes);
        EXPECT_EQ(kernel.job[4], 0U);
    }
}

TEST_F(Linux, KeepsAStreamsState) { EXPECT_TRUE(keeps_state(weft_ethosu_linux_driver())); }

TEST_F(Linux, CarriesASharedPortFromOneJobsBufferToTheNext) {
    EXPECT_TRUE(Sample(instance, open(), two_stream_entry()).adds(7, 2));
}

TEST_F(Linux, UsesABufferForFastScratchThatTheSramCannotHold) {
    kernel.sram_bytes = kFastScratchBytes - 1;
    EXPECT_TRUE(Sample(instance, open()).adds(1));
    EXPECT_EQ(kernel.job[1], 0U);
    EXPECT_EQ(kernel.job[4], 0U);
}

TEST_F(Linux, MovesEveryUseOfTheFastScratchAndNothingElse) {
    // The regions of both inputs, the output, the weights, the scales and both ends of a DMA, one of them strided.
    // Then the second core's own RAM, another region, a width, and a Stop.
    const uint32_t before[] = {0x2010F, 0x2018F,   0x2011F, 0x20128, 0x20129, 0x2020130,
                               0x20131, 0x1020131, 0x1010F, 0x20111, 0};
    const std::vector<uint32_t> after = {0x6010F,   0x6018F, 0x6011F,   0x60128, 0x60129,
                                         0x2060130, 0x60131, 0x1020131, 0x1010F, 0x20111};
    const weft_allocator allocator = {.allocate = [](void*, size_t bytes, size_t) { return malloc(bytes); },
                                      .free = [](void*, void* memory, size_t) { free(memory); }};
    runtime::Array<uint32_t> words;
    ASSERT_TRUE(ethosu::write_job_stream(allocator, {.commands = before, .command_bytes = sizeof before}, true, words));
    EXPECT_EQ(std::vector(words.begin(), words.begin() + after.size()), after);
}

TEST_F(Linux, ReportsAFaultAtAnyOfTheModelsCommandsAndRunsAgain) {
    constexpr int kModelCommands = 19;
    Sample sample(instance, open());
    for (int count = 0; count <= kModelCommands; ++count) {
        kernel.commands_before_fault = -1;
        EXPECT_TRUE(sample.adds(count));
        kernel.commands_before_fault = count;
        EXPECT_REFUSED(sample.adds(0), WEFT_DEVICE_ERROR, "faulted or hung");
    }
}

/// The simulator runs commands in order, so it would not miss the waits.
TEST_F(Linux, SendsTheReceiptOnlyAfterAllOtherWork) {
    EXPECT_TRUE(Sample(instance, open()).adds(0));
    using enum ethosu::Opcode;
    std::vector<ethosu::Opcode> actions;
    ethosu::CommandReader reader(kernel.stream.data(), kernel.stream.size());
    for (ethosu::Command command; reader.next(command);) {
        if (!command.sets_register()) actions.push_back(command.opcode);
    }
    EXPECT_EQ(actions, (std::vector{DmaStart, DmaWait, Elementwise, KernelWait, DmaWait, DmaStart, DmaWait, Stop}));
}

TEST_F(Linux, RunsAModelOnU85) {
    kernel.npu = kU85;
    EXPECT_TRUE(Sample(instance, open(), sample_entry(false, kU85)).adds(0));
}

TEST_F(Linux, SaysWhyAModelForU85IsRefused) {
    kernel.npu = kU85;
    kernel.failing_code = kCreateStream;
    kernel.failure = EINVAL;
    const auto run = [&] { Sample(instance, open(), sample_entry(false, kU85)).adds(0); };
    EXPECT_REFUSED(run(), WEFT_UNSUPPORTED, "only some of what Vela writes for U85");
    kernel.sram_bytes = 32;
    EXPECT_REFUSED(run(), WEFT_UNSUPPORTED, "takes 48 bytes", "SRAM has 32", "--arena-cache-size");
}

TEST_F(Linux, RefusesAStreamForAnotherNpu) {
    kernel.npu = {0x20000118, 0x20007001};
    EXPECT_REFUSED(Sample(instance, open()).adds(0), WEFT_UNSUPPORTED,
                   "for ethos-u65-256, and this NPU is ethos-u85-256");
}

TEST_F(Linux, ReportsTheKernelsRefusalsAndLeavesNothingOpen) {
    const auto run_failing = [&](unsigned long code, int failure) {
        kernel.failing_code = code;
        kernel.failure = failure;
        Sample(instance, open()).adds(0);
    };
    EXPECT_REFUSED(run_failing(0xC0106440, EIO), WEFT_DEVICE_ERROR, "describe the NPU");
    EXPECT_REFUSED(run_failing(kCreateStream, EINVAL), WEFT_UNSUPPORTED, "refuses this command stream");
    EXPECT_REFUSED(run_failing(kCreateBuffer, ENOMEM), WEFT_OUT_OF_MEMORY, "32 bytes for the constants");
    EXPECT_REFUSED(run_failing(0xC0106443, EIO), WEFT_DEVICE_ERROR, "Input/output error");
    EXPECT_REFUSED(run_failing(0xC0106445, EIO), WEFT_DEVICE_ERROR, "start the NPU");
    EXPECT_REFUSED(run_failing(kWait, ETIMEDOUT), WEFT_DEVICE_ERROR, "timed out");
}

}  // namespace
}  // namespace weft::test

// NOLINTBEGIN(readability-identifier-naming): the linker's names. No other code of this program makes these calls.
extern "C" int __wrap_open(const char* path, int /*flags*/) { return weft::test::current->open(path); }

extern "C" int __wrap_ioctl(int node, unsigned long code, void* argument) {
    errno = weft::test::current->control(node, code, argument);
    return errno == 0 ? 0 : -1;
}
// NOLINTEND(readability-identifier-naming)
