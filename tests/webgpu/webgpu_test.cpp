// Runs on a device of the caller's own, which has WebGPU's default limits and no optional feature.
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <thread>

#include "bundle/writer.h"
#include "compiler/check/check.h"
#include "compiler/compile.h"
#include "runtime/drivers/webgpu/api.h"
#include "weft/weft.hpp"

namespace weft::webgpu {
namespace {

using Numbers = std::vector<int32_t>;

constexpr WGPUBufferUsage kUsage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
constexpr const char* kDouble = "pipeline p(src: i32[N]) -> (dst: i32[N]) { dst[i] = 2 * src[i]; }";

template <typename T>
T must(Result<T> result) {
    if (!result) throw std::runtime_error(result.error().message);
    return std::move(*result);
}

Numbers ramp(size_t size, int32_t first = 0) {
    Numbers numbers(size);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

View view_of(const Device& device, const Numbers& numbers) {
    View view(device, WEFT_I32, {static_cast<int64_t>(numbers.size())});
    view.write(numbers);
    return view;
}

std::string refusal(FunctionRef<void()> call) {
    try {
        call();
    } catch (const Exception& exception) {
        return exception.what();
    }
    return "";
}

template <typename Status, typename Handle>
void keep(Status /*status*/, Handle handle, WGPUStringView /*message*/, void* place, void* /*unused*/) {
    *static_cast<Handle*>(place) = handle;
}

class CallersDevice : public testing::Test {
  protected:
    void SetUp() override {
        weft_error error;
        uint32_t count = 0;
        if (weft_instance_count_devices(instance.get(), "webgpu", &count, &error) != WEFT_OK) {
            ASSERT_EQ(std::getenv("CI"), nullptr) << error.message;
            GTEST_SKIP() << error.message;
        }
        ASSERT_EQ(load_api(api, nullptr, &error), WEFT_OK);
        const Owned<WGPUInstance> own(api.CreateInstance(nullptr), api.InstanceRelease);
        WGPUAdapter adapter = nullptr;
        api.InstanceRequestAdapter(own, nullptr,
                                   {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, static_cast<void*>(&adapter)});
        ASSERT_NE(adapter, nullptr);
        WGPULimits limits = WGPU_LIMITS_INIT;
        limits.maxStorageBuffersPerShaderStage = 8;
        limits.maxStorageBufferBindingSize = 128U << 20U;
        const WGPUDeviceDescriptor desc{.requiredLimits = &limits};
        api.AdapterRequestDevice(adapter, &desc,
                                 {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, static_cast<void*>(&raw)});
        api.AdapterRelease(adapter);
        const Owned<WGPUDevice> reference(raw, api.DeviceRelease);
        const weft_webgpu_native native{sizeof native, own, raw, api.library};
        device = Device(instance, "webgpu", &native);
    }

    Bundle compile(const std::string& source) const {
        const auto no_files = [](const std::string&) -> Result<std::string> { return Error{}; };
        const graph::Program program = must(check_program("p.weft", source, no_files));
        const CompileOptions options{.targets = must(targets_named("webgpu"))};
        const auto bytes = must(bundle::write({{must(compile_entry(program, program.entries.at(0), options))}}));
        return {instance, bytes.data(), bytes.size()};
    }

    Buffer wrap(uint64_t size, WGPUBufferUsage usage, uint64_t claimed) const {
        const WGPUBufferDescriptor desc{.usage = usage, .size = size};
        const Owned<WGPUBuffer> own(api.DeviceCreateBuffer(raw, &desc), api.BufferRelease);
        return Buffer::wrap(device, {.size = sizeof(weft_buffer_desc),
                                     .bytes = claimed,
                                     .handle = reinterpret_cast<uint64_t>(static_cast<WGPUBuffer>(own))});
    }

    Instance instance = Instance::create();
    Api api = {};
    WGPUDevice raw = nullptr;
    Device device;
};

TEST_F(CallersDevice, PoolsTheArraysThatHaveNoBinding) {
    std::string inputs;
    std::string total = "T[a0[i] % 20]";
    for (int k = 0; k < 10; ++k) {
        inputs += "a" + std::to_string(k) + ": i32[N], ";
        total += " + a" + std::to_string(k) + "[i]";
    }
    const std::string source =
        "const T: i32[20] = [0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];\n"
        "kernel p(" +
        inputs +
        ") -> (dst: i32[N], least: i32[1]) grid(1) group(8) {\n"
        "let i = global_id.x; dst[i] = " +
        total + "; atomic_min(least[0], 2 - i); }";
    Invocation invocation(Program(device, compile(source)));
    for (int k = 0; k < 10; ++k) {
        invocation.set(("a" + std::to_string(k)).c_str(), view_of(device, ramp(100)).crop(0, k, 5));
    }
    const View whole = view_of(device, Numbers(8, -1));
    const View least = view_of(device, {1});
    invocation.set("dst", whole.crop(0, 1, 5)).set("least", least).run();
    EXPECT_EQ(whole.read<int32_t>(), (Numbers{-1, 45, 55, 65, 82, 85, -1, -1}));
    EXPECT_EQ(least.read<int32_t>(), Numbers{-5});
}

TEST_F(CallersDevice, ReadsAWrappedBufferThatEndsInsideAVector) {
    const View src(wrap(28, kUsage, 28), WEFT_I32, {7});
    const View dst(wrap(4, kUsage, 4), WEFT_I32, {1});
    src.write(ramp(7));
    const char* source =
        "kernel p(src: i32[7]) -> (dst: i32[1]) grid(1) group(1) {"
        "dst[0] = src[0] + src[1] + src[2] + src[3] + src[4] + src[5] + src[6]; }";
    Invocation(Program(device, compile(source))).bind(src, dst).run();
    EXPECT_EQ(dst.read<int32_t>(), Numbers{21});
}

TEST_F(CallersDevice, RefusesABufferThatItCannotUse) {
    EXPECT_NE(refusal([&] { wrap(64, WGPUBufferUsage_Storage, 64); }).find("CopySrc"), std::string::npos);
    EXPECT_NE(refusal([&] { wrap(64, kUsage, 68); }).find("holds 64 bytes"), std::string::npos);
}

TEST_F(CallersDevice, CopiesAcrossMoreThanABindingButRefusesToBindIt) {
    constexpr int64_t kCount = 33 << 20;
    const View large(device, WEFT_I32, {kCount});
    const View sparse = large.crop(0, kCount - 1, 3, 1 - kCount / 2);
    sparse.write(Numbers{1, 2, 3});
    EXPECT_EQ(sparse.read<int32_t>(), (Numbers{1, 2, 3}));
    EXPECT_EQ(large.crop(0, 0, 3).read<int32_t>(), (Numbers{0, 3, 0}));

    Invocation invocation(
        Program(device, compile("pipeline p(src: i32[N]) -> (dst: i32[1]) { dst[i] = sum(src[j] for j in 0..N); }")));
    const std::string message = refusal([&] { invocation.bind(large, view_of(device, {0})).run(); });
    EXPECT_NE(message.find("134217728"), std::string::npos) << message;
}

TEST_F(CallersDevice, ReportsAnInvalidShaderAndCarriesOn) {
    const auto no_files = [](const std::string&) -> Result<std::string> { return Error{}; };
    const graph::Program program = must(check_program("p.weft", kDouble, no_files));
    bundle::Entry entry = must(compile_entry(program, program.entries[0], {.targets = must(targets_named("webgpu"))}));
    for (bundle::Variant& variant : entry.variants) variant.code.modules.at(0).bytes.push_back('}');
    const auto bytes = must(bundle::write({{entry}}));
    const View src = view_of(device, {1, 2});
    const View dst = view_of(device, {0, 0});
    const Program broken(device, Bundle(instance, bytes.data(), bytes.size()));
    EXPECT_NE(refusal([&] { Invocation(broken).bind(src, dst).run(); }).find("WebGPU: "), std::string::npos);
    Invocation(Program(device, compile(kDouble))).bind(src, dst).run();
    EXPECT_EQ(dst.read<int32_t>(), (Numbers{2, 4}));
}

TEST_F(CallersDevice, OthersOpenBesideItOnTheirOwnThreads) {
    const Bundle bundle = compile(kDouble);
    std::vector<std::jthread> threads;
    for (int32_t number = 0; number < 4; ++number) {
        threads.emplace_back([&, number] {
            const Device own = number == 0 ? device : Device(instance, "webgpu");
            const View dst = view_of(own, {0, 0});
            Invocation invocation(Program(own, bundle));
            for (int32_t turn = 0; turn < 10; ++turn) {
                invocation.bind(view_of(own, {number, turn}), dst).run();
                EXPECT_EQ(dst.read<int32_t>(), (Numbers{2 * number, 2 * turn}));
            }
        });
    }
}

// Only Dawn has that backend, so test_other_libraries.py runs this.
TEST(NullBackend, DISABLED_IsRefusedAsTheCallersDevice) {
    Api api = {};
    ASSERT_EQ(load_api(api, nullptr, nullptr), WEFT_OK);
    const Owned<WGPUInstance> own(api.CreateInstance(nullptr), api.InstanceRelease);
    const WGPURequestAdapterOptions options{.backendType = WGPUBackendType_Null};
    WGPUAdapter adapter = nullptr;
    api.InstanceRequestAdapter(own, &options,
                               {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, static_cast<void*>(&adapter)});
    ASSERT_NE(adapter, nullptr);
    WGPUDevice raw = nullptr;
    api.AdapterRequestDevice(adapter, nullptr,
                             {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, static_cast<void*>(&raw)});
    api.AdapterRelease(adapter);
    const Owned<WGPUDevice> reference(raw, api.DeviceRelease);
    const weft_webgpu_native native{sizeof native, own, raw, api.library};
    const Instance instance = Instance::create();
    EXPECT_NE(refusal([&] { const Device device(instance, "webgpu", &native); }).find("Null backend"),
              std::string::npos);
}

}  // namespace
}  // namespace weft::webgpu
