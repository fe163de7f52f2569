// Running the entries of conformance.weft.
#include <unistd.h>

#include <fstream>
#include <iterator>

#include "fixture.h"

namespace weft::test {
namespace {

using Ints = std::vector<int32_t>;

std::vector<char> read_bundle() {
#ifdef _WIN32
    const std::string program = _pgmptr;
#else
    char path[4096] = {};
    const std::string program(path, std::max<ssize_t>(readlink("/proc/self/exe", path, sizeof path), 0));
#endif
    std::ifstream file(program.substr(0, program.find_last_of("/\\")) + "/conformance.wfb", std::ios::binary);
    EXPECT_TRUE(file) << "conformance.wfb must lie beside " << program;
    return {std::istreambuf_iterator<char>(file), {}};
}

Ints affine(Ints values, int32_t gain) {
    for (int32_t& value : values) value = value * gain + 1;
    return values;
}

Ints reversed(const Ints& values) { return {values.rbegin(), values.rend()}; }

struct Runs : OnDevice {
    Program program(const Device& where) const {
        static const std::vector<char> bytes = read_bundle();
        return {where, Bundle(instance, bytes.data(), bytes.size())};
    }

    Invocation invoke(const char* entry) const { return Invocation(program(device), entry); }
    View ints(const Extents& extents, const Ints& values) const { return upload(device, extents, values); }
};
WEFT_ON_EVERY_DEVICE(Runs);

TEST_P(Runs, OneInvocationServesManyShapes) {
    Invocation invocation = invoke("affine");
    for (const Extents& shape : {Extents{3, 5}, {0, 5}, {1, 1}, {70, 129}, {4, 0}, {3, 5}}) {
        const Ints values = ramp<int32_t>(shape[0] * shape[1]);
        const View destination(device, WEFT_I32, shape);
        invocation.bind(ints(shape, values), shape[1], destination).run();
        EXPECT_EQ(destination.read<int32_t>(), affine(values, shape[1]));
    }
}

TEST_P(Runs, PassesEveryWidthOfScalar) {
    const View destination(device, WEFT_F32, {5});
    invoke("scalars").bind(-3, 65535, -(5LL << 32), 0.25, true, destination).run();
    EXPECT_EQ(destination.read<float>(), (std::vector<float>{-3, 65535, -5, 0.25, 1}));
}

TEST_P(Runs, TakesAnyViews) {
    const View source = ints({12, 12}, ramp<int32_t>(144));
    const std::vector<View (*)(const View&)> shapes = {
        [](const View& whole) { return whole.crop(0, 2, 5).crop(1, 3, 6); },
        [](const View& whole) { return whole.crop(0, 11, 5, -2).crop(1, 1, 6, 2); },
        [](const View& whole) { return View(whole.buffer(), WEFT_I32, {5, 6}, {1, 12}, 4); },
        [](const View& whole) { return View(whole.buffer(), WEFT_I32, {5, 6}, {}, 12); }};
    Invocation invocation = invoke("affine");
    for (const auto from : shapes) {
        for (const auto to : shapes) {
            const View destination = ints({12, 12}, Ints(144, -1));
            const View expected = ints({12, 12}, Ints(144, -1));
            invocation.bind(from(source), 3, to(destination)).run();
            to(expected).write(affine(from(source).read<int32_t>(), 3));
            EXPECT_EQ(destination.read<int32_t>(), expected.read<int32_t>());
        }
    }
    const View destination(device, WEFT_I32, {2, 3});
    invocation.bind(View(source.buffer(), WEFT_I32, {2, 3}, {0, 1}), 2, destination).run();
    EXPECT_EQ(destination.read<int32_t>(), (Ints{1, 3, 5, 1, 3, 5}));
}

TEST_P(Runs, LeavesTheBytesBesideANarrowCrop) {
    const View source = upload(device, {7, 11}, ramp<uint8_t>(77));
    Invocation invocation = invoke("invert");
    for (const auto& [rows, left, width] : {std::tuple(5, 1, 6), {5, 0, 11}, {1, 2, 1}, {3, 3, 8}}) {
        const View destination = upload(device, {7, 11}, std::vector<uint8_t>(77, 9));
        const auto crop = [&, rows = rows, left = left, width = width](const View& view) {
            return view.crop(0, 1, rows).crop(1, left, width);
        };
        invocation.bind(crop(source), crop(destination)).run();
        std::vector<uint8_t> expected(77, 9);
        for (int y = 1; y <= rows; ++y) {
            for (int x = left; x < left + width; ++x) expected[y * 11 + x] = 255 - (y * 11 + x);
        }
        EXPECT_EQ(destination.read<uint8_t>(), expected);
    }
}

TEST_P(Runs, KeepsWhatAKernelDoesNotStore) {
    const View destination = ints({4}, {-1, -2, -3, -4});
    invoke("mark_even").bind(ints({4}, {10, 11, 12, 13}), destination.crop(0, 3, 4, -1)).run();
    EXPECT_EQ(destination.read<int32_t>(), (Ints{-1, 12, -3, 10}));
}

TEST_P(Runs, OverlappingArgumentsActAsCopies) {
    const View array = ints({5000}, ramp<int32_t>(5000));
    invoke("mirror").bind(array, array).run();
    EXPECT_EQ(array.read<int32_t>(), reversed(ramp<int32_t>(5000)));

    const View both = ints({4}, {1, 2, 3, 4});
    Invocation pair = invoke("pair");
    pair.bind(both.crop(0, 0, 3), both.crop(0, 0, 3), both.crop(0, 1, 3)).run();
    EXPECT_EQ(both.read<int32_t>(), (Ints{101, 201, 202, 203}));
    pair.bind(ints({2}, {1, 2}), both.crop(0, 0, 2), both.crop(0, 2, 2)).run();
    EXPECT_EQ(both.read<int32_t>(), (Ints{101, 102, 201, 202}));
}

TEST_P(Runs, TakeHostArrays) {
    using Line = HostArray<int32_t, 1>;
    Ints cells = {1, 2, 3, 4, 5, 6};
    Ints result(6);
    invoke("affine").call(HostArray<const int32_t, 2>(cells, {2, 3}), 10, HostArray<int32_t, 2>(result, {2, 3}));
    EXPECT_EQ(result, affine(cells, 10));
    invoke("mark_even").call(Line(cells), Line(result));
    EXPECT_EQ(result, (Ints{1, 21, 3, 41, 5, 61}));

    Invocation mirror = invoke("mirror");
    mirror.call(Line(cells), Line(cells));
    EXPECT_EQ(cells, (Ints{6, 5, 4, 3, 2, 1}));
    EXPECT_REFUSED(mirror.run(), WEFT_INVALID_ARGUMENT, "'src' has not been given");
    mirror.call(Line(Ints()), Line(Ints()));
    EXPECT_REFUSED(mirror.call(Line(cells), Line(result.data(), {5})), WEFT_INVALID_ARGUMENT, "'dst'");
    EXPECT_REFUSED(mirror.call(Line(cells), Line(result, {7})), WEFT_INVALID_ARGUMENT, "6 elements", "[7]");
    EXPECT_REFUSED(mirror.call(Line(cells), Line(Ints().data(), {6})), WEFT_INVALID_ARGUMENT, "'dst' is NULL");
    EXPECT_REFUSED(mirror.call(Line(cells), HostArray<const int32_t, 1>(result)), WEFT_INVALID_ARGUMENT, "const");
    EXPECT_REFUSED(mirror.call(Line(cells), 6), WEFT_INVALID_ARGUMENT, "'dst' must be an array");
    EXPECT_REFUSED(mirror.call(Line(cells)), WEFT_INVALID_ARGUMENT, "each parameter");
    EXPECT_EQ(result, (Ints{1, 21, 3, 41, 5, 61}));
}

TEST_P(Runs, PrintThroughTheHookOnACpu) {
    std::string heard;
    weft_device_desc desc = {.size = sizeof desc, .threads = 1, .name = GetParam().c_str()};
    desc.hooks = {&heard, nullptr, nullptr,
                  [](void* text, const char* line) { *static_cast<std::string*>(text) += line + std::string("; "); }};
    const Device printing(instance, desc);
    const View destination(printing, WEFT_F32, {3});
    Invocation(program(printing), "tell").bind(upload<float>(printing, {3}, {0.2F, -7, 2e20F}), destination).run();
    EXPECT_EQ(destination.read<float>(), (std::vector<float>{1.1F, -2.5F, 1e20F}));
    const bool prints = GetParam() == "cpu" || GetParam() == "interp";
    EXPECT_EQ(heard, prints ? "element 0 is 0.1; element 1 is -3.5; element 2 is 1e+20; " : "");
}

TEST_P(Runs, GridsMayPassTheDevicesLimits) {
    Invocation invocation = invoke("number");
    for (const Extents& shape : {Extents{1, 2, 70'000}, {1, 70'000, 2}, {70'000, 1, 2}}) {
        const View cells = ints(shape, Ints(140'000));
        invocation.bind(cells).run();
        EXPECT_TRUE(cells.read<int32_t>() == ramp<int32_t>(140'000)) << shape[0] << " " << shape[1];
    }
}

TEST_P(Runs, SharedMemoryGoesUpToTheLimit) {
    const int64_t limit = device.info().max_shared_bytes;
    Invocation invocation = invoke("mirror_in_shared");
    for (const int64_t count : {int64_t{100}, int64_t{0}, (limit != 0 ? limit : 400'000) / 4 - 256, int64_t{7}}) {
        const View destination(device, WEFT_I32, {count});
        invocation.bind(ints({count}, ramp<int32_t>(count)), destination).run();
        EXPECT_TRUE(destination.read<int32_t>() == reversed(ramp<int32_t>(count))) << count;
    }
    if (limit == 0) return;
    invocation.bind(View(device, WEFT_I32, {limit}), View(device, WEFT_I32, {limit}));
    EXPECT_REFUSED(invocation.run(), WEFT_UNSUPPORTED, "shared memory", std::to_string(limit).c_str());
}

TEST_P(Runs, ScratchIsItsOwnOrTheCallers) {
    const View destination(device, WEFT_U32, {6});
    Invocation invocation = invoke("frequency");
    invocation.bind(upload<uint8_t>(device, {6}, {7, 200, 7, 0, 7, 200}), destination);
    const std::vector<uint32_t> expected = {3, 2, 3, 1, 3, 2};
    invocation.run();
    invocation.run();
    EXPECT_EQ(destination.read<uint32_t>(), expected);
    if ((device.info().flags & WEFT_DEVICE_WHOLE_BUFFER_HAZARDS) != 0) return;
    destination.write(std::vector<uint32_t>(6));
    invocation.set_scratch(Buffer(device, invocation.plan().scratch_bytes)).run();
    EXPECT_EQ(destination.read<uint32_t>(), expected);
}

TEST_P(Runs, KeepTheirOrderAndAllocateNothing) {
    const View a = ints({2, 2}, Ints(4));
    const View b(device, WEFT_I32, {2, 2});
    const Fence fence(device);
    Invocation there = invoke("affine").bind(a, 1, b);
    Invocation back = invoke("affine").bind(b, 1, a);
    int64_t allocations = 0;
    for (int round = 0; round < 100; ++round) {
        there.run();
        back.run(fence);
        if (round == 0) allocations = ledger.calls;
    }
    fence.wait();
    EXPECT_TRUE(fence.wait_for(0));
    EXPECT_EQ(ledger.calls, allocations);
    EXPECT_EQ(a.read<int32_t>(), Ints(4, 200));
}

TEST_P(Runs, NewArgumentsDoNotDisturbARunInFlight) {
    const View source = ints({1, 3}, {1, 2, 3});
    const View rows(device, WEFT_I32, {40, 3});
    Invocation invocation = invoke("affine");
    Ints expected;
    for (int row = 0; row < 40; ++row) {
        invocation.bind(source, row, rows.crop(0, row, 1)).run();
        expected.insert(expected.end(), {row + 1, 2 * row + 1, 3 * row + 1});
    }
    EXPECT_EQ(rows.read<int32_t>(), expected);
}

TEST_P(Runs, AnythingMayEndWhileInFlight) {
    const Ints values = ramp<int32_t>(300'000);
    const View source = ints({300, 1000}, values);
    const View destination(device, WEFT_I32, {300, 1000});
    invoke("affine").bind(source, 2, destination).run();
    Invocation invocation = invoke("affine").bind(source, 3, View(device, WEFT_I32, {300, 1000}));
    invocation.run();
    source.buffer().destroy();
    EXPECT_REFUSED(invocation.run(), WEFT_DESTROYED, "'src'");
    EXPECT_TRUE(destination.read<int32_t>() == affine(values, 2));
    invocation.set("src", destination).run();
    device.destroy();
    EXPECT_REFUSED(invocation.run(), WEFT_DESTROYED, "device");
}

TEST_P(Runs, AreTimed) {
    const View cells = ints({10, 10, 10}, Ints(1000));
    Invocation invocation = invoke("number").bind(cells);
    EXPECT_GT(invocation.time(3), 0);
    EXPECT_EQ(cells.read<int32_t>()[999], 3 * 999);
    if ((device.info().flags & WEFT_DEVICE_TIMESTAMPS) == 0) return;
    invocation = invoke("frequency").bind(upload(device, {999}, ramp<uint8_t>(999)), View(device, WEFT_U32, {999}));
    uint64_t now = 0;
    for (const weft_span& span : invocation.trace()) {
        EXPECT_TRUE(span.begin_ns == now && span.end_ns >= now && *span.label != 0);
        now = span.end_ns;
    }
    EXPECT_GT(now, 0);
}

void churn(const Device& device, const Program& program, int gain) {
    const Ints values = ramp<int32_t>(64 * 50, gain);
    const Fence fence(device);
    const View destination(device, WEFT_I32, {64, 50});
    Invocation(program, "affine").bind(upload(device, {64, 50}, values), gain, destination).run(fence);
    fence.wait();
    EXPECT_TRUE(destination.read<int32_t>() == affine(values, gain));
}

TEST_P(Runs, EightThreadsShareTwoDevices) {
    const Device devices[] = {device, open()};
    const Program programs[] = {program(devices[0]), program(devices[1])};
    on_eight_threads([&](int index) {
        for (int round = 0; round < 20; ++round)
            churn(devices[(index + round) % 2], programs[(index + round) % 2], index);
    });
}

TEST_P(Runs, DestroyMayRaceWithUse) {
    const Program shared = program(device);
    const View source = ints({8, 8}, Ints(64));
    std::atomic<int> rounds = 0;
    std::atomic<int> refusals = 0;
    on_eight_threads([&](int index) {
        const auto until_refused = [&] {
            while (true) {
                if (index % 2 == 0) {
                    churn(device, shared, index);
                } else {
                    Invocation(shared, "affine").bind(source, 1, View(device, WEFT_I32, {8, 8})).run();
                }
                const int round = ++rounds;
                if (round == 40) source.buffer().destroy();
                if (round == 80) device.destroy();
            }
        };
        refusals += refuses(until_refused, WEFT_DESTROYED, {"destroyed"}) ? 1 : 0;
    });
    EXPECT_EQ(refusals, 8);
}

}  // namespace
}  // namespace weft::test
