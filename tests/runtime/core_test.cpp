// What the core asks of a driver, and when, as the recording driver hears it.
#include "sample.h"

namespace weft::test {
namespace {

using Lines = std::vector<std::string>;

struct Core : testing::Test {
    void TearDown() override {
        source = destination = {};
        device = {};
        instance = {};
        EXPECT_EQ(ledger.live_bytes, 0);
    }

    /// Opens the device in the pose that it has by now, with arrays of 4 by 8.
    Invocation invoke(std::vector<bundle::Variant> variants = {sample_variant("gpu")}, const char* label = nullptr) {
        device = recorder.open(instance);
        source = View(device, WEFT_I32, {4, 8});
        destination = View(device, WEFT_I32, {4, 8});
        Invocation invocation(Program(device, load(instance, sample_entry(std::move(variants)))), nullptr, label);
        invocation.bind(source, 5, destination);
        recorder.lines.clear();
        return invocation;
    }

    Ledger ledger;
    Recorder recorder;
    Instance instance = ledger.instance();
    Device device;
    View source, destination;
};

bundle::Variant with_scratch(bundle::Variant variant) {
    variant.scratch = {kKnob, kHeight};
    variant.dispatches[0].buffers = {{bundle::BufferRef::Kind::Scratch, 0}, {bundle::BufferRef::Kind::Scratch, 1}};
    return variant;
}

TEST_F(Core, RepeatedRunOnlyExecutes) {
    Invocation invocation = invoke();
    invocation.run();
    const std::string execute = "execute sample; k grid 8 4 1 buffers 0+128 0+128 scalars 5 8";
    EXPECT_EQ(recorder.lines, (Lines{"load sample (general)", "prepare sample", execute}));
    recorder.lines.clear();
    const int64_t allocations = ledger.calls;
    invocation.bind(source, 5, destination).run();
    EXPECT_EQ(recorder.lines, Lines{execute});
    EXPECT_EQ(ledger.calls, allocations);
    invocation.set("knob", 6).run();
    EXPECT_EQ(recorder.starting("prepare").size(), 1);
    EXPECT_TRUE(recorder.lines.back().ends_with("scalars 6 8"));
}

TEST_F(Core, RefusesBadArgumentsAndNamesBothSides) {
    Invocation invocation = invoke({sample_variant("gpu")}, "frame 7");
    EXPECT_REFUSED(invocation.set("src", View(device, WEFT_F32, {3})), WEFT_INVALID_ARGUMENT,
                   "'src' must be i32[H, W], but f32[3] was given (invocation \"frame 7\")");
    EXPECT_REFUSED(invocation.set("src", 1), WEFT_INVALID_ARGUMENT, "'src' must be an array");
    EXPECT_REFUSED(invocation.set("knob", source), WEFT_INVALID_ARGUMENT, "'knob' must be i64, but i32[4, 8]");
    EXPECT_REFUSED(invocation.bind(source, 1, destination, 2), WEFT_NOT_FOUND, "no parameter 3");
    EXPECT_REFUSED(invocation.set("src", View(Device(instance, "cpu"), WEFT_I32, {4, 8})), WEFT_INVALID_ARGUMENT,
                   "another device");
    EXPECT_REFUSED(invocation.run(Fence(Device(instance, "cpu"))), WEFT_INVALID_ARGUMENT, "another device");
    EXPECT_REFUSED(invocation.set("dst", View(destination.buffer(), WEFT_I32, {4, 8}, {4, 1})), WEFT_INVALID_ARGUMENT,
                   "'dst'", "overlap itself");
    const int32_t constant[32] = {};
    EXPECT_REFUSED(invocation.set("dst", View(Buffer::wrap(device, constant, sizeof constant), WEFT_I32, {4, 8})),
                   WEFT_INVALID_ARGUMENT, "read-only");
    EXPECT_REFUSED(invocation.set("dst", View(device, WEFT_I32, {4, 9})).run(), WEFT_INVALID_ARGUMENT,
                   "axis 1 of 'dst' has extent 9, but must be W = 8, as axis 1 of 'src' is");
    EXPECT_REFUSED(invocation.set("dst", View()).run(), WEFT_INVALID_ARGUMENT, "'dst' has not been given");
    EXPECT_TRUE(recorder.starting("execute").empty());
}

TEST_F(Core, SaysWhichNeedEachVariantFailed) {
    recorder.pose.subgroup_size = 32;
    recorder.pose.max_group_threads = 256;
    recorder.pose.max_group_size[2] = 64;
    recorder.pose.max_shared_bytes = 1000;
    recorder.pose.max_binding_bytes = 4096;
    std::vector variants(9, sample_variant("gpu", "v"));
    variants[0].code.needs.features = WEFT_FEATURE_FLOAT64 | WEFT_FEATURE_SM90;
    variants[1].code.needs.subgroup_size = 8;
    variants[2].code.functions[0].group = {32, 32, 1};
    variants[3].code.functions[0].group = {1, 1, 128};
    variants[4].code.functions[0].static_shared_bytes = 1;
    variants[4].code.functions[0].dynamic_shared = {{0, 200}};
    variants[5].guards = {{add_constant(variants[5].plan, 0), "W must be 1920, not {0}", {kWidth}}};
    variants[6].scratch = {add_constant(variants[6].plan, 5000)};
    variants[7].layouts[0].stride_multiple = 3;
    Invocation invocation = invoke(variants);
    recorder.fail_at = 0;
    recorder.failure = WEFT_UNSUPPORTED;
    EXPECT_REFUSED(invocation.run(), WEFT_UNSUPPORTED, "no variant of 'sample' fits this call on Poser",
                   "0 (v): the device lacks f64, sm_90", "1 (v): it needs subgroups of 8, and the device's are of 32",
                   "2 (v): 'stage' needs 1024 threads in a group, and the device's limit is 256",
                   "3 (v): 'stage' needs 128",
                   "4 (v): 'stage' needs 1088 bytes of shared memory, and the device's limit is 1000",
                   "5 (v): W must be 1920, not 8", "6 (v): 'scratch' needs 5000", "7 (v): 'src' must be",
                   "multiples of 3", "8 (v): the recording driver was told to fail");
    EXPECT_EQ(recorder.lines, Lines{"load sample (v)"});
    EXPECT_EQ(invocation.set("knob", 1).plan().variant, 4);
}

TEST_F(Core, NamesTheTargetsThatABundleHas) {
    EXPECT_REFUSED(invoke({sample_variant("cpu"), sample_variant("cpu"), sample_variant("cuda")}).run(),
                   WEFT_UNSUPPORTED, "not built for the target gpu, only for cpu, cuda");
}

TEST_F(Core, PrefersAVariantThatFitsDirectlyToStaging) {
    bundle::Variant packed = sample_variant("gpu", "packed");
    packed.layouts[0] = {.dense_axes = 2, .alignment = 16};
    Invocation invocation = invoke({packed, sample_variant("gpu")});
    const View wide(device, WEFT_I32, {4, 20});
    const auto choice = [&](const View& view) {
        const weft_invocation_info info = invocation.set("src", view).plan();
        return std::vector{info.variant, info.staged_count};
    };
    using Choice = std::vector<uint32_t>;
    EXPECT_EQ(choice(source), (Choice{0, 0}));
    EXPECT_EQ(choice(wide.crop(1, 0, 8)), (Choice{1, 0}));
    EXPECT_EQ(choice(View(wide.buffer(), WEFT_I32, {4, 8}, {}, 4)), (Choice{1, 0}));
    EXPECT_EQ(choice(wide.crop(1, 0, 8, 2)), (Choice{0, 1}));
    EXPECT_EQ(choice(source.crop(0, 3, 4, -1)), (Choice{0, 1}));
    EXPECT_EQ(choice(destination), (Choice{0, 1}));
}

TEST_F(Core, StagesWhatTheDeviceCannotBind) {
    recorder.pose.binding_alignment = 256;
    recorder.pose.max_binding_bytes = 512;
    recorder.pose.flags = WEFT_DEVICE_WHOLE_BUFFER_HAZARDS;
    Invocation invocation = invoke();
    const Buffer buffer(device, 4096);
    const auto staged = [&](const Extents& strides, uint64_t offset) {
        return invocation.set("src", View(buffer, WEFT_I32, {4, 8}, strides, offset)).plan().staged_count;
    };
    EXPECT_EQ(staged({}, 256), 0);
    EXPECT_EQ(staged({}, 128), 1);
    EXPECT_EQ(staged({100, 1}, 0), 1);
    invocation.set("dst", View(buffer, WEFT_I32, {4, 8}));
    EXPECT_EQ(staged({}, 256), 1);
    EXPECT_REFUSED(invocation.set_scratch(buffer), WEFT_UNSUPPORTED, "one buffer");
}

TEST_F(Core, MergesTheAxesOfACopy) {
    invoke();
    const View box(device, WEFT_U16, {2, 3, 4, 5});
    const View other(device, WEFT_U16, {2, 3, 4, 5});
    box.copy_from(other);
    box.crop(2, 1, 2).copy_from(other.crop(2, 0, 2));
    box.crop(0, 1, 2, -1).write(ramp<uint16_t>(120));
    EXPECT_EQ(recorder.starting("copy"),
              (Lines{"copy device to device, 240 bytes", "copy device to device, 6 x 20 bytes",
                     "copy host to device, 240 bytes"}));
}

TEST_F(Core, LeavesOutEmptyGrids) {
    invoke().bind(source.crop(0, 4, 0), 1, destination.crop(0, 0, 0)).run();
    EXPECT_EQ(recorder.starting("execute"), Lines{"execute sample"});
}

TEST_F(Core, ScratchGrowsAndSaturatesCleanly) {
    Invocation invocation = invoke({with_scratch(sample_variant("gpu"))});
    invocation.set("knob", 1000).run();
    invocation.set("knob", 10).run();
    invocation.set("knob", 2000).run();
    EXPECT_EQ(recorder.starting("allocate"),
              (Lines{"allocate 1024 bytes", "allocate 64 bytes", "allocate 2048 bytes"}));
    EXPECT_REFUSED(invocation.set("knob", INT64_MAX).run(), WEFT_OUT_OF_MEMORY, "scratch", "9223372036854775807");
    invocation.set("knob", 0).run();
}

TEST_F(Core, TakesScratchFromTheCallersArena) {
    Invocation invocation = invoke({with_scratch(sample_variant("gpu"))});
    EXPECT_EQ(invocation.set("knob", 300).plan().scratch_bytes, 768);
    EXPECT_REFUSED(invocation.set_scratch(Buffer(device, 700, "small")).run(), WEFT_OUT_OF_MEMORY, "768", "700",
                   "small");
    const Buffer arena(device, 768);
    recorder.lines.clear();
    invocation.set_scratch(arena).run();
    EXPECT_TRUE(recorder.starting("allocate").empty());
    EXPECT_NE(recorder.lines.back().find("buffers 0+300 512+4"), std::string::npos);
    EXPECT_REFUSED(invocation.set("src", View(arena, WEFT_I32, {4, 8})).run(), WEFT_INVALID_ARGUMENT, "'src' overlaps");
}

TEST_F(Core, FreesNothingWhileWorkIsInFlight) {
    Invocation invocation = invoke();
    const Fence fence(device);
    invocation.run(fence);
    invocation = {};
    source.buffer().destroy();
    destination = {};
    EXPECT_FALSE(fence.wait_for(0));
    for (const char* call : {"free", "discard", "unload"}) EXPECT_EQ(recorder.starting(call), Lines{});
    fence.wait();
    EXPECT_EQ(recorder.starting("free").size(), 2);
    EXPECT_EQ(recorder.starting("discard").size(), 1);
    EXPECT_EQ(recorder.starting("unload").size(), 1);
}

TEST_F(Core, WaitsForRetiredMemoryBeforeGivingUp) {
    invoke().run();
    source = {};
    recorder.fail_at = recorder.lines.size();
    recorder.failure = WEFT_OUT_OF_MEMORY;
    const Buffer buffer(device, 640);
    EXPECT_EQ(recorder.starting("free").size(), 1);
    EXPECT_EQ(recorder.starting("allocate 640").size(), 2);
}

TEST_F(Core, ReleasesAWrappedBufferOnceItsWorkIsDone) {
    Invocation invocation = invoke();
    int32_t memory[32] = {};
    Buffer held(device, 64);
    auto desc = sized<weft_buffer_desc>();
    desc.bytes = sizeof memory;
    desc.pointer = memory;
    desc.release = [](void* context) { *static_cast<Buffer*>(context) = {}; };  // It calls the runtime again.
    desc.release_context = &held;
    invocation.set("src", View(Buffer::wrap(device, desc), WEFT_I32, {4, 8})).run();
    invocation.set("src", source);
    EXPECT_TRUE(held);
    device.finish();
    EXPECT_FALSE(held);
}

TEST_F(Core, DestroyingADeviceHandsEverythingBackInOrder) {
    Invocation invocation = invoke();
    invocation.run();
    recorder.lines.clear();
    device.destroy();
    EXPECT_EQ(recorder.lines, (Lines{"signal 1", "wait 1", "discard work", "unload code", "free 128 bytes",
                                     "free 128 bytes", "close the device"}));
}

TEST_F(Core, TimesByTheDevicesClock) {
    recorder.pose.flags = WEFT_DEVICE_TIMESTAMPS;
    bundle::Variant variant = sample_variant("gpu");
    variant.dispatches.push_back(variant.dispatches[0]);
    Invocation invocation = invoke({variant});
    EXPECT_EQ(invocation.time(3), 6000);
    const std::vector<weft_span> spans = invocation.trace();
    ASSERT_EQ(spans.size(), 2);
    EXPECT_STREQ(spans[1].label, "stage");
    EXPECT_EQ(std::tuple(spans[1].begin_ns, spans[1].end_ns, spans[1].grid[0]), std::tuple(1000, 2000, 8));
}

TEST_F(Core, TimesByTheHostsClockOtherwise) {
    Invocation invocation = invoke();
    EXPECT_GT(invocation.time(3), 0);
    EXPECT_EQ(recorder.starting("execute").size(), 3);
    EXPECT_REFUSED(invocation.trace(), WEFT_UNSUPPORTED, "Poser");
}

TEST_F(Core, RefusesViewsOutsideTheirBuffer) {
    invoke();
    const Buffer buffer(device, 100, "frame");
    EXPECT_REFUSED(View(buffer, WEFT_F32, {26}), WEFT_INVALID_ARGUMENT, "f32[26]", "0..104", "100", "frame");
    EXPECT_REFUSED(View(buffer, WEFT_F32, {2}, {-1}), WEFT_INVALID_ARGUMENT, "-4..4");
    EXPECT_REFUSED(View(buffer, WEFT_F32, {INT64_MAX, 3}, {INT64_MAX, INT64_MIN}), WEFT_INVALID_ARGUMENT, "spans");
    EXPECT_REFUSED(View(buffer, WEFT_F32, {1}, {}, 2), WEFT_INVALID_ARGUMENT, "offset 2");
    EXPECT_REFUSED(View(buffer, WEFT_F32, {-1}), WEFT_INVALID_ARGUMENT, "negative");
    EXPECT_REFUSED(View(buffer, WEFT_F32, Extents(9, 1)), WEFT_INVALID_ARGUMENT, "9");
    EXPECT_REFUSED(View(buffer, 99, {}), WEFT_INVALID_ARGUMENT, "99");
    EXPECT_REFUSED(View(device, WEFT_F32, {INT64_MAX, 2}), WEFT_OUT_OF_MEMORY, "out of memory");
    EXPECT_REFUSED(source.crop(1, 2, 4, 2), WEFT_INVALID_ARGUMENT, "axis 1 has extent 8");
    EXPECT_REFUSED(source.slice(0, 4), WEFT_INVALID_ARGUMENT, "axis 0 has extent 4");
    EXPECT_REFUSED(source.slice(2, 0), WEFT_INVALID_ARGUMENT, "no axis 2");
    EXPECT_REFUSED(source.write(ramp<int32_t>(3)), WEFT_INVALID_ARGUMENT, "12 bytes", "128");
    EXPECT_REFUSED(source.read<float>(), WEFT_INVALID_ARGUMENT, "i32", "f32");
    EXPECT_REFUSED(source.copy_from(source.slice(0, 0)), WEFT_INVALID_ARGUMENT, "i32[8] to i32[4, 8]");
}

TEST_F(Core, NamesDevicesThatAreNotThere) {
    EXPECT_REFUSED(Device(instance, "tpu"), WEFT_NOT_FOUND, "'tpu'", "cpu, cuda");
    for (const char* name : {"cpu:", "cpu:x", "cpu:1", "cpu:-1", "cpu:99999999999"})
        EXPECT_REFUSED(Device(instance, name), WEFT_NOT_FOUND, name);
    EXPECT_REFUSED(Device(instance, "recording"), WEFT_NOT_FOUND, "weft_recording_native");
    weft_device* raw = nullptr;
    EXPECT_EQ(weft_device_open(instance.get(), nullptr, &raw, nullptr), WEFT_INVALID_ARGUMENT);
    const weft_driver incomplete = {.size = sizeof incomplete, .name = "mine"};
    EXPECT_REFUSED(ledger.instance(&incomplete), WEFT_INVALID_ARGUMENT, "driver 0");
}

/// Every kind of call, with staging, scratch, overlap and a second device.
void tour(Ledger& ledger, Recorder& recorder) {
    const Instance instance = ledger.instance();
    const Device device = recorder.open(instance);
    const Device cpu(instance, "cpu");
    const Bundle bundle = load(instance, sample_entry({with_scratch(sample_variant("gpu"))}));
    weft_shape shapes[3] = {{WEFT_I32, 2, {4, 8}}, {WEFT_I32}};
    checked(weft_bundle_infer_shapes, bundle.get(), 0, nullptr, shapes);
    const View source(Buffer(device, 128, "source"), WEFT_I32, {4, 8});
    const View flipped = source.crop(0, 3, 4, -1);
    flipped.write(ramp<int32_t>(32));
    Invocation invocation(Program(device, bundle, "program"), "sample", "invocation");
    const Fence fence(device);
    invocation.bind(flipped, 100, source).run(fence);
    invocation.bind(source, 1000, flipped).time();
    invocation.trace();
    source.copy_from(flipped, fence);
    View(cpu, WEFT_I32, {4, 8}).copy_from(flipped);
    fence.wait();
    EXPECT_EQ(source.read<int32_t>(), ramp<int32_t>(32));
}

TEST(Failures, EveryAllocationFailsCleanly) {
    for (int64_t turn = 0;; ++turn) {
        Ledger ledger = {.fail_at = turn};
        Recorder recorder;
        recorder.pose.flags = WEFT_DEVICE_TIMESTAMPS;
        try {
            tour(ledger, recorder);
        } catch (const Exception& exception) {
            EXPECT_EQ(exception.status(), WEFT_OUT_OF_MEMORY) << exception.what();
            EXPECT_NE(std::string(exception.what()).find("out of"), std::string::npos) << exception.what();
        }
        ASSERT_EQ(ledger.live_bytes, 0) << "allocation " << turn;
        if (ledger.calls > turn) continue;
        EXPECT_GT(turn, 40);
        break;
    }
}

TEST(Failures, EveryDriverCallFailsCleanly) {
    std::string failed;
    for (size_t turn = 0;; ++turn) {
        Ledger ledger;
        Recorder recorder = {.fail_at = turn};
        recorder.pose.flags = WEFT_DEVICE_TIMESTAMPS;
        try {
            tour(ledger, recorder);
        } catch (const Exception& exception) {
            EXPECT_EQ(exception.status(), WEFT_DEVICE_ERROR);
            EXPECT_NE(std::string(exception.what()).find(recorder.lines.at(turn)), std::string::npos)
                << exception.what();
            failed += recorder.lines.at(turn) + "\n";
        }
        ASSERT_EQ(ledger.live_bytes, 0) << "call " << turn;
        if (recorder.lines.size() <= turn) break;
    }
    for (const char* call : {"open", "allocate", "copy", "load", "prepare", "execute", "signal", "wait"}) {
        EXPECT_NE(failed.find(call), std::string::npos) << call;
    }
}

TEST(Abi, FindsItsOwnFunctions) {
    EXPECT_EQ(weft_get_proc_address("weft_get_version"), reinterpret_cast<weft_proc>(weft_get_version));
    EXPECT_EQ(weft_get_proc_address("weft_view_copy"), reinterpret_cast<weft_proc>(weft_view_copy));
    EXPECT_EQ(weft_get_proc_address("weft_view"), nullptr);
    EXPECT_EQ(weft_get_version(), WEFT_ABI_VERSION);
}

}  // namespace
}  // namespace weft::test
