// The CUDA driver's calls, against a mock of the library. The conformance suite is what tests it on a GPU.
#include "../sample.h"
#include "mock.h"

namespace weft::test {
namespace {

using Numbers = std::vector<unsigned>;

struct Cuda : testing::Test {
    void SetUp() override { mock = {}; }
    void TearDown() override { expect_nothing_left(); }

    void expect_nothing_left() const {
        EXPECT_EQ(std::tuple(mock.live_objects, mock.primary_references, mock.contexts.size()), std::tuple(0, 0, 0));
        EXPECT_EQ(mock.misuse, "");
    }

    Invocation invoke(const Device& device, const Extents& shape,
                      const bundle::Variant& variant = sample_variant("cuda")) const {
        Invocation invocation(Program(device, load(instance, sample_entry({variant}))));
        return invocation.bind(View(device, WEFT_I32, shape), -5, View(device, WEFT_I32, shape));
    }

    Device open() const { return {instance, "cuda"}; }

    MockCuda& mock = mock_cuda();
    Instance instance = Instance::create();
};

TEST_F(Cuda, DescribesItsDevices) {
    uint32_t count = 0;
    checked(weft_instance_count_devices, instance.get(), "cuda", &count);
    EXPECT_EQ(count, 2);
    const Device device(instance, "cuda:1");
    const weft_device_info info = device.info();
    EXPECT_STREQ(info.name, "Mock GPU");
    EXPECT_EQ(info.features >> 48U, (WEFT_FEATURE_SM70 | WEFT_FEATURE_SM80) >> 48U);
    EXPECT_EQ((Numbers{info.compute_units, info.subgroup_size, info.max_group_size[2], info.max_shared_bytes}),
              (Numbers{20, 32, 64, 100'000}));
    EXPECT_REFUSED(Device(instance, "cuda:2"), WEFT_NOT_FOUND, "cuda:2", "has 2");
}

TEST_F(Cuda, LaunchesOnTheCallersStreamAndMemoryWithOneCall) {
    int context = 0;
    int stream = 0;
    int32_t memory[64] = {};
    const weft_cuda_native native = {sizeof native, &context, &stream};
    const Device device(instance, "cuda", &native);
    const View whole(Buffer::wrap(device, memory, sizeof memory), WEFT_I32, {8, 8});
    Invocation invocation = invoke(device, {2, 8});
    invocation.set("src", whole.crop(0, 0, 2, 2)).set("dst", whole.crop(0, 4, 2)).run();
    const MockCuda::Launch launch = mock.launches.at(0);
    EXPECT_EQ(launch.stream, &stream);
    EXPECT_EQ(launch.arguments, (std::vector<uint64_t>{uintptr_t(memory), uintptr_t(memory + 32), uint64_t(-5), 16}));
    EXPECT_EQ(launch.start_and_size, (Numbers{0, 0, 0, 8, 2, 1}));
    EXPECT_EQ(mock.primary_references, 0);
    const int calls = mock.calls;
    invocation.run();
    EXPECT_EQ(mock.calls, calls + 1);
}

TEST_F(Cuda, FollowsTheCallersStreamAndOnlyLaunches) {
    void* stream = nullptr;
    int32_t memory[3][16] = {};
    const weft_cuda_native native = {.size = sizeof native,
                                     .current_stream = [](void* held) { return *static_cast<void**>(held); },
                                     .stream_context = static_cast<void*>(&stream)};
    const Device device(instance, "cuda", &native);
    const auto wrapped = [&](int i) { return View(Buffer::wrap(device, memory[i], 64), WEFT_I32, {2, 8}); };
    Invocation invocation = invoke(device, {2, 8});
    invocation.set("src", wrapped(0)).set("dst", wrapped(1)).run();
    const int calls = mock.calls;
    stream = memory;
    invocation.set("dst", wrapped(2)).run();
    EXPECT_EQ(std::tuple(mock.launches.at(0).stream, mock.launches.at(1).stream), std::tuple(nullptr, stream));
    EXPECT_EQ(mock.calls, calls + 1);
}

TEST_F(Cuda, SplitsAGridBeyondItsLimits) {
    invoke(open(), {4, 150}).run();
    std::vector<Numbers> parts;
    for (const MockCuda::Launch& launch : mock.launches) {
        parts.push_back({launch.start_and_size[0], launch.start_and_size[1], launch.grid[0], launch.grid[1]});
        EXPECT_EQ(launch.start_and_size[3], 150);
    }
    EXPECT_EQ(parts, (std::vector<Numbers>{{0, 0, 100, 3}, {100, 0, 50, 3}, {0, 3, 100, 1}, {100, 3, 50, 1}}));
}

TEST_F(Cuda, RaisesTheSharedLimitAsFarAsTheDeviceGoes) {
    bundle::Variant variant = sample_variant("cuda");
    variant.code.functions[0].static_shared_bytes = 10;
    variant.code.functions[0].dynamic_shared = {{0, 4}};
    Invocation invocation = invoke(open(), {1, 1}, variant);
    invocation.set("knob", 20'000).run();
    EXPECT_EQ(mock.launches.at(0).shared_bytes, 80'064);
    EXPECT_REFUSED(invocation.set("knob", 30'000).run(), WEFT_UNSUPPORTED, "120064", "100000");
}

TEST_F(Cuda, ExplainsCodeThatItCannotLoad) {
    bundle::Variant variant = sample_variant("cuda");
    variant.code.functions[0].group = {1024, 1, 1};
    EXPECT_REFUSED(invoke(open(), {1, 1}, variant).run(), WEFT_UNSUPPORTED, "1024 threads", "allow 512");
    variant.code.modules[0].bytes = {'b', 'a', 'd'};
    EXPECT_REFUSED(invoke(open(), {1, 1}, variant).run(), WEFT_DEVICE_ERROR, "compile PTX", "line 1: syntax error");
}

TEST_F(Cuda, TimesWithEvents) {
    bundle::Variant variant = sample_variant("cuda");
    variant.dispatches.push_back(variant.dispatches[0]);
    Invocation invocation = invoke(open(), {1, 1}, variant);
    EXPECT_EQ(invocation.time(3), 3'000'000);
    const weft_span span = invocation.trace().at(1);
    EXPECT_EQ(std::tuple(span.begin_ns, span.end_ns), std::tuple(500'000, 1'000'000));
}

TEST_F(Cuda, FenceTimesOut) {
    const Device device = open();
    const Fence fence(device);
    Invocation invocation = invoke(device, {1, 1});
    mock.is_busy = true;
    for (int i = 0; i < 100; ++i) invocation.run(fence);
    EXPECT_FALSE(fence.wait_for(7'000'000));
    mock.is_busy = false;
    EXPECT_TRUE(fence.wait_for(0));
}

TEST_F(Cuda, FailsEveryCallCleanly) {
    const auto tour = [&] {
        const Device device = open();
        const View wide = upload(device, {2, 8}, ramp<int32_t>(16));
        const View even = wide.crop(1, 0, 4, 2);
        invoke(device, {2, 4}).set("src", even).trace();
        wide.crop(1, 7, 4, -2).write(even.read<int32_t>());
        EXPECT_EQ(wide.slice(0, 1).read<int32_t>(), (std::vector{8, 14, 10, 12, 12, 10, 14, 8}));
    };
    int refusals = 0;
    for (int turn = 0; turn == 0 || mock.calls >= turn; ++turn) {
        mock = {.fail_at = turn, .failure = turn % 2 == 0 ? 999 : 2};
        try {
            tour();
        } catch (const Exception& exception) {
            EXPECT_NE(std::string(exception.what()).find("told to fail (CUDA_ERROR_MOCK)"), std::string::npos)
                << exception.what();
            ++refusals;
        }
        expect_nothing_left();
    }
    EXPECT_GT(refusals, 60);
}

}  // namespace
}  // namespace weft::test
