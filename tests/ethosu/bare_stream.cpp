#include "bare_stream.h"

#include <cstring>

#include "bundle/ethosu_launch.h"
#include "ethosu/commands.h"
#include "sample.h"

namespace weft::test {
namespace {

using Words = std::vector<uint32_t>;
constexpr int32_t kStart = 77;

Words stream_words() {
    using enum ethosu::Opcode;
    Words commands, words;
    const auto code = [](ethosu::Opcode opcode, uint32_t value = 0) {
        return static_cast<uint32_t>(opcode) | value << 16U;
    };
    for (const auto& [from, to] : {std::pair{5U, 2U}, {1U, 5U}, {2U, 1U}}) {
        commands.insert(commands.end(),
                        {code(DmaSrcRegion, from), code(DmaDstRegion, to), code(DmaLen), 4, code(DmaStart)});
    }
    commands.push_back(code(Stop));
    const bundle::EthosuHeader header(kU65.config, kU65.id, commands.size());
    commands.insert(commands.begin(), reinterpret_cast<const uint32_t*>(&header),
                    reinterpret_cast<const uint32_t*>(&header + 1));

    const Words port = {1, 1, 1, 1, 1, 1, 1, 4, 0, 1};
    const std::pair<const char*, Words> blocks[] = {
        {"vela_bin_stream", {}}, {"cmd_data", commands},   {"weight_data", {}},
        {"scratch_size", {16}},  {"persistent_size", {4}}, {"persistent_init", {kStart}},
        {"inputs", port},        {"outputs", port},        {"vela_end_stream", {}}};
    for (const auto& [name, data] : blocks) {
        const size_t at = words.size();
        words.resize(at + 8 + (data.size() + 3) / 4 * 4);
        std::memcpy(&words[at], name, std::strlen(name) + 1);
        words[at + 4] = 4 * data.size();
        std::copy(data.begin(), data.end(), words.data() + at + 8);
    }
    return words;
}

struct Loading {
    explicit Loading(const weft_driver* driver)
        : desc{.size = sizeof desc,
               .driver = driver,
               .allocator = ledger.allocator(),
               .bytes = words.data(),
               .byte_count = 4 * words.size()} {}
    Loading(const Loading&) = delete;
    Loading& operator=(const Loading&) = delete;
    ~Loading() {
        weft_ethosu_stream_destroy(stream);
        EXPECT_EQ(ledger.live_bytes, 0);
    }

    weft_status load() { return weft_ethosu_stream_load(&desc, &stream, &error); }

    /// Returns -1 at a failure.
    int32_t run(int32_t value) {
        const weft_ethosu_tensor tensor = {.size = sizeof tensor, .type = WEFT_I32, .data = &value};
        std::memset(scratch, 0xEE, sizeof scratch);
        const bool is_done = weft_ethosu_stream_write(stream, scratch, 0, &tensor, &error) == WEFT_OK &&
                             weft_ethosu_stream_run(stream, scratch, &error) == WEFT_OK &&
                             weft_ethosu_stream_read(stream, scratch, 0, &tensor, &error) == WEFT_OK;
        return is_done ? value : -1;
    }

    alignas(WEFT_ETHOSU_SCRATCH_ALIGNMENT) uint8_t scratch[128] = {};
    Ledger ledger;
    Words words = stream_words();
    weft_ethosu_stream_desc desc;
    weft_ethosu_stream* stream = nullptr;
    weft_error error = {};
};

TEST(BareStream, KeepsStateOnTheSimulator) { EXPECT_TRUE(keeps_state(weft_ethosu_sim_driver())); }

TEST(BareStream, DescribesItselfAndRunsWithoutAllocating) {
    Loading loading(weft_ethosu_sim_driver());
    ASSERT_EQ(loading.load(), WEFT_OK);
    auto info = sized<weft_ethosu_stream_info>();
    weft_ethosu_stream_get_info(loading.stream, &info);
    EXPECT_STREQ(info.npu, "ethos-u65-256");
    EXPECT_EQ(std::tie(info.input_count, info.output_count, info.scratch_bytes, info.fast_scratch_bytes,
                       info.persistent_bytes),
              std::tuple(1, 1, 128, 4, 4));
    const int64_t calls = loading.ledger.calls;
    EXPECT_EQ(loading.run(1), kStart);
    EXPECT_EQ(loading.ledger.calls, calls);
    EXPECT_EQ(weft_ethosu_stream_run(loading.stream, loading.scratch + 16, nullptr), WEFT_INVALID_ARGUMENT);
    EXPECT_EQ(weft_ethosu_stream_read(loading.stream, loading.scratch, 1, nullptr, nullptr), WEFT_NOT_FOUND);
    EXPECT_EQ(weft_ethosu_stream_read(loading.stream, loading.scratch, 0, nullptr, nullptr), WEFT_INVALID_ARGUMENT);
}

TEST(BareStream, LeaksNothingWhenAnAllocationFails) {
    int failures = 0;
    for (int call = 0; call < 8; ++call) {
        Loading loading(weft_ethosu_sim_driver());
        loading.ledger.fail_at = call;
        const weft_status status = loading.load();
        failures += status == WEFT_OUT_OF_MEMORY ? 1 : 0;
        EXPECT_TRUE(status == WEFT_OK ? loading.run(1) == kStart : loading.stream == nullptr) << call;
    }
    EXPECT_EQ(failures, 3);  // The stream, the device and the state. The simulator tries again with less.
}

TEST(BareStream, RefusesADriverThatCannotServeIt) {
    auto other = sized<weft_driver>();
    EXPECT_EQ(Loading(&other).load(), WEFT_INVALID_ARGUMENT);
    weft_ethosu_platform stateless = *static_cast<const weft_ethosu_platform*>(weft_ethosu_sim_driver()->context);
    stateless.flags = 0;
    weft_ethosu_make_driver(&stateless, &other);
    EXPECT_EQ(Loading(&other).load(), WEFT_UNSUPPORTED);
}

}  // namespace

testing::AssertionResult keeps_state(const weft_driver* driver, const weft_ethosu_native* native) {
    Loading loading(driver);
    loading.desc.native = native;
    if (loading.load() != WEFT_OK) return testing::AssertionFailure() << loading.error.message;
    std::vector<int32_t> outputs = {loading.run(5), loading.run(6), loading.run(7)};
    weft_ethosu_stream_reset(loading.stream);
    outputs.push_back(loading.run(8));
    return testing::AssertionResult(outputs == std::vector{kStart, 5, 6, kStart})
           << testing::PrintToString(outputs) << loading.error.message;
}

}  // namespace weft::test
