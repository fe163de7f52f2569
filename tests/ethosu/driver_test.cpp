// What the driver does on every platform, seen on the simulator.
#include <cstring>
#include <span>

#include "bundle/ethosu_launch.h"
#include "sample.h"

namespace weft::test {
namespace {

struct Driver : testing::Test {
    Ledger ledger;
    Instance instance = ledger.instance(weft_ethosu_sim_driver());
    weft_ethosu_native native = sized<weft_ethosu_native>();

    Device open() const { return {instance, "ethosu-sim", &native}; }
};

TEST_F(Driver, RunsAgainWithNoAllocation) {
    for (const bool separate_regions : {false, true}) {
        Sample sample(instance, open(), sample_entry(separate_regions));
        EXPECT_TRUE(sample.adds(1));
        const int64_t calls = ledger.calls;
        EXPECT_TRUE(sample.adds(-50));
        EXPECT_EQ(ledger.calls, calls);
    }
}

TEST_F(Driver, SharesAPortBetweenTwoStreams) {
    Sample sample(instance, open(), two_stream_entry());
    EXPECT_EQ(sample.invocation.plan().dispatch_count, 4U);
    EXPECT_TRUE(sample.adds(7, 2));
}

TEST_F(Driver, RefusesASharedPortOutsideItsRegion) {
    bundle::Entry entry = two_stream_entry();
    bundle::Variant& variant = entry.variants[0];
    ++variant.plan[variant.dispatches[1].scalars[1]].value;
    EXPECT_REFUSED(Sample(instance, open(), entry).adds(0), WEFT_INVALID_BUNDLE, "do not suit");
}

TEST_F(Driver, KeepsAStateUntilItIsReset) {
    const Device device = open();
    const std::vector<uint8_t> bytes = bytes_of(counting_entry());
    Invocation invocation(Program(device, Bundle(instance, bytes.data(), bytes.size())));
    const View output(device, WEFT_I32, {kCount});
    checked(weft_invocation_set_view, invocation.get(), 1U, output.get());
    EXPECT_REFUSED(invocation.run(), WEFT_INVALID_ARGUMENT, "'state0' has not been given");
    const auto count = [&] {
        invocation.run();
        return output.read<int32_t>()[0];
    };
    for (int round = 0; round < 2; ++round) {
        invocation.reset_state();
        EXPECT_EQ(count(), 6);
        checked(weft_invocation_set_view, invocation.get(), 0U, nullptr);
        EXPECT_EQ(count(), 11);
    }

    const View given(device, WEFT_I32, {kCount});
    checked(weft_invocation_set_view, invocation.get(), 0U, given.get());
    given.write(std::vector<int32_t>(kCount, 100));
    EXPECT_EQ(count(), (100 ^ 1) + 5);
    invocation.reset_state();
    EXPECT_EQ(given.read<int32_t>(), std::vector<int32_t>(kCount, 0));
}

TEST_F(Driver, TellsEachParametersQuantisation) {
    const std::vector<uint8_t> bytes = bytes_of(sample_entry());
    auto info = sized<weft_parameter_info>();
    weft_bundle_get_parameter(Bundle(instance, bytes.data(), bytes.size()).get(), 0, 1, &info);
    EXPECT_STREQ(info.name, "output0");
    EXPECT_EQ(info.scale, 0.25F);
    EXPECT_EQ(info.zero_point, -3);
}

TEST_F(Driver, TakesScratchFromTheCaller) {
    alignas(64) int32_t arena[32] = {};
    const Device device = open();
    Sample sample(instance, device);
    EXPECT_EQ(sample.invocation.plan().scratch_bytes, sizeof arena);
    sample.invocation.set_scratch(Buffer::wrap(device, arena, 64));
    EXPECT_REFUSED(sample.invocation.run(), WEFT_OUT_OF_MEMORY, "takes 128 bytes", "has 64");
    sample.invocation.set_scratch(Buffer::wrap(device, arena, sizeof arena));
    EXPECT_TRUE(sample.adds(41));
    EXPECT_EQ(arena[0], 41);
}

TEST_F(Driver, TakesFastScratchFromTheCaller) {
    alignas(16) int32_t fast[kFastScratchBytes / 4] = {};
    native.fast_scratch = fast + 1;
    EXPECT_REFUSED(open(), WEFT_INVALID_ARGUMENT, "aligned to 16");
    native.fast_scratch = fast;
    native.fast_scratch_bytes = sizeof fast - 1;
    EXPECT_REFUSED(Sample(instance, open()).adds(0), WEFT_OUT_OF_MEMORY, "takes 48 bytes", "given 47");
    native.fast_scratch_bytes = sizeof fast;
    EXPECT_TRUE(Sample(instance, open()).adds(0));
    EXPECT_EQ(fast[std::size(fast) - 1], 9);
}

TEST_F(Driver, CallsHooksAndTimesEachPhase) {
    std::string log;
    native.context = &log;
    native.begin = [](void* to, weft_ethosu_phase phase) {
        *static_cast<std::string*>(to) += "(" + std::to_string(phase);
    };
    native.end = [](void* to, weft_ethosu_phase phase, weft_status status) {
        *static_cast<std::string*>(to) += std::to_string(phase) + weft_status_name(status) + ")";
    };
    native.layer = [](void* to, const weft_ethosu_layer* layer) {
        *static_cast<std::string*>(to) +=
            std::string(" ") + layer->operation + " " + weft_type_name(layer->type) + " " +
            std::to_string(static_cast<const int32_t*>(layer->data)[layer->extents[2] - 1]) + " ";
    };
    Sample sample(instance, open());
    EXPECT_TRUE(sample.adds(1));
    EXPECT_EQ(log, "(00ok)(1 add i32 17 1ok)(22ok)");

    const std::vector<weft_span> spans = sample.invocation.trace();
    ASSERT_EQ(spans.size(), 3U);
    EXPECT_STREQ(spans[0].label, "copy-in input0");
    EXPECT_STREQ(spans[1].label, "npu");
    EXPECT_STREQ(spans[2].label, "copy-out output0");
    EXPECT_LT(spans[1].begin_ns, spans[1].end_ns);
    EXPECT_EQ(spans[1].end_ns, spans[2].begin_ns);
}

TEST_F(Driver, ChecksInputsBeforeItCopiesAny) {
    int phases = 0;
    native.context = &phases;
    native.begin = [](void* count, weft_ethosu_phase) { ++*static_cast<int*>(count); };
    const Device device = open();
    Sample sample(instance, device);
    EXPECT_REFUSED(sample.invocation.set("input0", View(device, WEFT_I16, {kCount})), WEFT_INVALID_ARGUMENT, "i32");
    EXPECT_REFUSED(sample.invocation.set("input0", View(device, WEFT_I32, {kCount + 1})).run(), WEFT_INVALID_ARGUMENT,
                   "input0");
    EXPECT_EQ(phases, 0);
}

TEST_F(Driver, StagesStridedViews) {
    const Device device = open();
    Sample sample(instance, device);
    sample.input = View(device, WEFT_I32, {3 * kCount}).crop(0, 3 * kCount - 1, kCount, -3);
    sample.invocation.set("input0", sample.input);
    EXPECT_TRUE(sample.adds(7));
}

TEST_F(Driver, ChoosesTheVariantForItsNpu) {
    native.npu = "ethos-u55-64";
    EXPECT_REFUSED(Sample(instance, open()).adds(0), WEFT_UNSUPPORTED,
                   "compiled for ethos-u65-256, and this NPU is ethos-u55-64");
    bundle::Entry both = sample_entry();
    both.variants.push_back(sample_entry(false, {0x1006, kU65.id}).variants[0]);
    Sample sample(instance, open(), both);
    EXPECT_TRUE(sample.adds(0));
    EXPECT_EQ(sample.invocation.plan().variant, 1U);
    native.npu = "ethos-u55-63";
    EXPECT_REFUSED(open(), WEFT_NOT_FOUND, "no NPU 'ethos-u55-63'");
    EXPECT_REFUSED(Device(instance, "ethosu-sim:1"), WEFT_NOT_FOUND, "no NPU 1");
}

TEST_F(Driver, TrustsNothingAtLoad) {
    const auto altered = [&](size_t function, size_t offset, uint32_t word) {
        bundle::Entry entry = sample_entry();
        std::memcpy(&entry.variants[0].code.functions[function].driver_data[offset], &word, sizeof word);
        Sample(instance, open(), entry).adds(0);
    };
    constexpr size_t kRegions = offsetof(bundle::EthosuRun, region_bytes);
    EXPECT_REFUSED(altered(1, kRegions, 33), WEFT_INVALID_BUNDLE, "malformed NPU run");
    EXPECT_REFUSED(altered(1, kRegions + 4, 95), WEFT_INVALID_BUNDLE,
                   "the output at bytes 64 to 96 of the scratch, which has 95");
    EXPECT_REFUSED(altered(1, kRegions + 4, 97), WEFT_INVALID_BUNDLE, "buffers do not suit");
    EXPECT_REFUSED(altered(1, kRegions + 8, 0), WEFT_INVALID_BUNDLE, "of the fast scratch, which has 0");
    EXPECT_REFUSED(altered(1, offsetof(bundle::EthosuRun, spec_count), 3), WEFT_INVALID_BUNDLE, "compile spec");
    EXPECT_REFUSED(altered(0, offsetof(bundle::EthosuCopy, offset), 65), WEFT_INVALID_BUNDLE, "malformed copy");
    EXPECT_REFUSED(altered(0, offsetof(bundle::EthosuCopy, region), 0), WEFT_INVALID_BUNDLE, "malformed copy");
    EXPECT_REFUSED(altered(2, offsetof(bundle::EthosuCopy, extents), 2), WEFT_INVALID_BUNDLE, "buffers do not suit");
}

/// The sanitizers see any access that the checks let through.
TEST_F(Driver, RefusesOrSurvivesAnyWordUnderAGoodChecksum) {
    const std::vector<uint8_t> bytes = bytes_of(sample_entry());
    const Device device = open();
    int refused = 0;
    int ran = 0;
    for (size_t offset = sizeof(bundle::record::Header); offset < bytes.size(); offset += 4) {
        for (const uint32_t word : {0U, 1U, 2U, 4U, 97U, 0x10002U, 0x30111U, 0xFFFFFFFFU}) {
            std::vector<uint8_t> altered = bytes;
            std::memcpy(&altered[offset], &word, sizeof word);
            constexpr size_t kStart = bundle::record::kChecksumStart;
            const uint32_t checksum = bundle::record::checksum(&altered[kStart], altered.size() - kStart);
            std::memcpy(&altered[offsetof(bundle::record::Header, checksum)], &checksum, sizeof checksum);
            try {
                Sample(device, Bundle(instance, altered.data(), altered.size())).adds(0);
                ++ran;
            } catch (const Exception& exception) {
                refused += exception.status() == WEFT_INVALID_BUNDLE ? 1 : 0;
            }
        }
    }
    EXPECT_GT(refused, 500);
    EXPECT_GT(ran, 500);
}

TEST(Memory, IsAllReturnedWhicheverAllocationFails) {
    for (int64_t fail_at = 0;; ++fail_at) {
        Ledger ledger = {.fail_at = fail_at};
        try {
            const Instance instance = ledger.instance(weft_ethosu_sim_driver());
            EXPECT_TRUE(Sample(instance, Device(instance, "ethosu-sim")).adds(0));
        } catch (const Exception& exception) {
            EXPECT_EQ(exception.status(), WEFT_OUT_OF_MEMORY) << exception.what();
        }
        EXPECT_EQ(ledger.live_bytes, 0);
        if (ledger.calls <= fail_at) break;
    }
}

TEST(OwnPlatform, GetsTheCompileSpecsOnceAtLoad) {
    using Log = std::vector<std::string>;
    Log log;
    const weft_ethosu_platform platform = {
        .size = sizeof platform,
        .name = "mine",
        .context = &log,
        .open =
            [](void* context, const weft_host*, const weft_ethosu_native*, void** device, weft_ethosu_npu* npu,
               weft_error*) {
                *device = context;
                *npu = kU65;
                return WEFT_OK;
            },
        .close = [](void* device) { static_cast<Log*>(device)->emplace_back("close"); },
        .load =
            [](void* device, weft_ethosu_model* model, weft_error*) {
                for (const weft_ethosu_spec& spec : std::span(model->specs, model->spec_count))
                    static_cast<Log*>(device)->push_back(
                        spec.key + ("=" + std::string(static_cast<const char*>(spec.value), spec.value_bytes)));
                return WEFT_OK;
            },
        .unload = [](void* device, weft_ethosu_model*) { static_cast<Log*>(device)->emplace_back("unload"); },
        .run =
            [](void* device, const weft_ethosu_model*, weft_error* error) {
                static_cast<Log*>(device)->emplace_back("run");
                return weft_error_set(error, WEFT_DEVICE_ERROR, "no power");
            }};
    auto driver = sized<weft_driver>();
    weft_ethosu_make_driver(&platform, &driver);
    {
        Ledger ledger;
        const Instance instance = ledger.instance(&driver);
        Sample sample(instance, Device(instance, "mine"));
        for (int run = 0; run < 2; ++run) EXPECT_REFUSED(sample.adds(0), WEFT_DEVICE_ERROR, "no power");
    }
    EXPECT_EQ(log, (Log{"target=ethos-u65-256", {"binary=\0\1", 9}, "run", "run", "unload", "close"}));
}

}  // namespace
}  // namespace weft::test
