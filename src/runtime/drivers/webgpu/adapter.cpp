// Finds adapters, and opens a device on one or adopts the caller's.
#include <string.h>

#include "bundle/vocabulary.h"
#include "runtime/drivers/webgpu/loop_probe.h"

namespace weft::webgpu {
namespace {

/// WebGPU does not say. The plan uses it only to decide how finely to split work.
constexpr uint32_t kUnitsOfDiscreteGpu = 128;
constexpr uint32_t kUnitsOtherwise = 16;

void on_adapter(WGPURequestAdapterStatus /*status*/, WGPUAdapter adapter, WGPUStringView message, void* reply,
                void* /*unused*/) {
    static_cast<Reply*>(reply)->object = adapter;
    static_cast<Reply*>(reply)->deliver(WEFT_OK, message);
}

void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void* reply,
               void* /*unused*/) {
    static_cast<Reply*>(reply)->object = device;
    static_cast<Reply*>(reply)->deliver(status == WGPURequestDeviceStatus_Success ? WEFT_OK : WEFT_DEVICE_ERROR,
                                        message);
}

/// Also hears of the errors that no scope catches, which are the library's own failures.
template <typename Reason>
void on_lost(const WGPUDevice* /*device*/, Reason /*reason*/, WGPUStringView /*message*/, void* lost,
             void* /*unused*/) {
    *static_cast<std::atomic<bool>*>(lost) = true;
}

/// Its strings have been freed.
WGPUAdapterInfo numbers_of(const Api& api, WGPUAdapter adapter) {
    WGPUAdapterInfo info = {};
    api.AdapterGetInfo(adapter, &info);
    api.AdapterInfoFreeMembers(info);
    return info;
}

/// Dawn falls back on this backend when it finds no driver. It accepts all work and does none.
bool computes_nothing(const WGPUAdapterInfo& info) { return info.backendType == WGPUBackendType_Null; }

bool has_narrow_subgroups(const WGPUAdapterInfo& info) {
    if (info.subgroupMaxSize != 0) return info.subgroupMaxSize <= bundle::kMostSubgroupLanes;
    // wgpu-native gives no size, so the vendor must tell. Qualcomm and Imagination have 128 lanes.
    enum : uint32_t {
        kAmd = 0x1002,
        kApple = 0x106B,
        kNvidia = 0x10DE,
        kArm = 0x13B5,
        kBroadcom = 0x14E4,
        kGoogle = 0x1AE0,
        kIntel = 0x8086,
        kMesa = 0x10005,
    };
    constexpr uint32_t kVendors[] = {kAmd, kApple, kNvidia, kArm, kBroadcom, kGoogle, kIntel, kMesa};
    bool known = false;
    for (const uint32_t vendor : kVendors) known |= info.vendorID == vendor;
    return known;
}

/// Dawn's `WGPUDawnTogglesDescriptor`, which wgpu-native's headers lack.
struct DawnToggles {
    WGPUChainedStruct chain = {nullptr, static_cast<WGPUSType>(0x0005000A)};
    size_t enabled_count = 0;
    const char* const* enabled = nullptr;
    size_t disabled_count = 0;
    const char* const* disabled = nullptr;
};

}  // namespace

weft_status Device::create_instance(weft_error* error) {
    WEFT_RETURN_IF_FAILED(load_api(api, nullptr, error));
    // Without this wgpu-native starts OpenGL too, which lists each GPU again and prints complaints.
    WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                              .backends = WGPUInstanceBackend_Primary};
    const WGPUInstanceDescriptor desc{.nextInChain = api.is_wgpu_native() ? &extras.chain : nullptr};
    instance = {api.CreateInstance(&desc), api.InstanceRelease};
    if (instance != nullptr) return WEFT_OK;
    return weft_error_set(error, WEFT_NOT_FOUND, "the WebGPU library did not start");
}

size_t Device::list_adapters(WGPUAdapter (&adapters)[kMostAdapters], weft_error* error) {
    if (api.InstanceEnumerateAdapters != nullptr &&
        api.InstanceEnumerateAdapters(instance, nullptr, nullptr) <= kMostAdapters) {
        return api.InstanceEnumerateAdapters(instance, nullptr, adapters);
    }
    const WGPURequestAdapterOptions options{.powerPreference = WGPUPowerPreference_HighPerformance};
    Reply reply{error};
    api.InstanceRequestAdapter(instance, &options, {nullptr, WGPUCallbackMode_AllowProcessEvents, on_adapter, &reply});
    await(reply);
    adapters[0] = static_cast<WGPUAdapter>(reply.object);
    return reply.object != nullptr ? 1 : 0;
}

uint32_t Device::choose_adapter(Owned<WGPUAdapter>& chosen, weft_error* error) {
    WGPUAdapter adapters[kMostAdapters] = {};
    const size_t count = list_adapters(adapters, error);
    constexpr WGPUAdapterType kOrder[] = {WGPUAdapterType_DiscreteGPU, WGPUAdapterType_IntegratedGPU,
                                          WGPUAdapterType_Unknown, WGPUAdapterType_CPU};
    uint32_t index = 0;
    for (const WGPUAdapterType type : kOrder) {
        for (size_t i = 0; i < count; ++i) {
            if (adapters[i] == nullptr || numbers_of(api, adapters[i]).adapterType != type) continue;
            Owned<WGPUAdapter> adapter(adapters[i], api.AdapterRelease);
            adapters[i] = nullptr;
            if (computes_nothing(numbers_of(api, adapter))) continue;
            if (index++ == host.index) chosen = static_cast<Owned<WGPUAdapter>&&>(adapter);
        }
    }
    return index;
}

weft_status Device::count(uint32_t& adapters, weft_error* error) {
    WEFT_RETURN_IF_FAILED(create_instance(error));
    Owned<WGPUAdapter> unused;
    adapters = choose_adapter(unused, error);
    if (adapters > 0) return WEFT_OK;
    return weft_error_set(error, WEFT_NOT_FOUND, "the WebGPU library found no adapter; is a Vulkan driver installed?");
}

WGPUFeatureName Device::subgroup_feature() const {
    return api.is_wgpu_native() ? static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup) : WGPUFeatureName_Subgroups;
}

weft_status Device::request_device(WGPUAdapter adapter, weft_error* error) {
    const WGPUFeatureName wanted[] = {WGPUFeatureName_TimestampQuery, WGPUFeatureName_ShaderF16, subgroup_feature()};
    WGPUFeatureName features[3] = {};
    size_t feature_count = 0;
    for (const WGPUFeatureName feature : wanted) {
        if (api.AdapterHasFeature(adapter, feature) != 0) features[feature_count++] = feature;
    }
    api.AdapterGetLimits(adapter, &limits);
    limits.maxImmediateSize = 0;
    // Dawn otherwise rounds timestamps to 65.5 us, as a browser must.
    const char* const rounding = "timestamp_quantization";
    DawnToggles toggles{.disabled_count = 1, .disabled = &rounding};
    const WGPUDeviceDescriptor desc{
        .nextInChain = api.is_wgpu_native() ? nullptr : &toggles.chain,
        .requiredFeatureCount = feature_count,
        .requiredFeatures = features,
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, on_lost, &lost_},
        .uncapturedErrorCallbackInfo = {nullptr, on_lost, &lost_},
    };
    Reply reply{error};
    api.AdapterRequestDevice(adapter, &desc, {nullptr, WGPUCallbackMode_AllowProcessEvents, on_device, &reply});
    const weft_status status = await(reply);
    device = {static_cast<WGPUDevice>(reply.object), api.DeviceRelease};
    return status;
}

weft_status Device::create(weft_device_info& info, weft_error* error) {
    WEFT_RETURN_IF_FAILED(create_instance(error));
    Owned<WGPUAdapter> adapter;
    const uint32_t adapters = choose_adapter(adapter, error);
    if (adapter == nullptr) {
        return weft_error_set(error, WEFT_NOT_FOUND, "there is no webgpu:%u; the library found %u adapter(s)",
                              host.index, adapters);
    }
    WGPUAdapterInfo facts = {};
    api.AdapterGetInfo(adapter, &facts);
    memset(name_, 0, sizeof name_);
    if (facts.device.data != nullptr) {
        strncpy(name_, facts.device.data, runtime::min(facts.device.length, sizeof name_ - 1));
    }
    if (facts.adapterType == WGPUAdapterType_CPU) info.flags |= WEFT_DEVICE_SOFTWARE;
    if (facts.adapterType == WGPUAdapterType_DiscreteGPU) info.compute_units = kUnitsOfDiscreteGpu;
    if (facts.subgroupMinSize == facts.subgroupMaxSize) info.subgroup_size = facts.subgroupMinSize;
    has_narrow_subgroups_ = has_narrow_subgroups(facts);
    api.AdapterInfoFreeMembers(facts);
    return request_device(adapter, error);
}

weft_status Device::adopt(const weft_webgpu_native& native, weft_error* error) {
    if (native.size < sizeof native || native.instance == nullptr || native.device == nullptr) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                              "weft_webgpu_native needs its size, an instance and a device");
    }
    WEFT_RETURN_IF_FAILED(load_api(api, native.library, error));
    instance = {static_cast<WGPUInstance>(native.instance), api.InstanceRelease};
    device = {static_cast<WGPUDevice>(native.device), api.DeviceRelease};
    api.InstanceAddRef(instance);
    api.DeviceAddRef(device);
    return check_adopted_adapter(error);
}

weft_status Device::check_adopted_adapter(weft_error* error) {
    if (api.is_wgpu_native()) {
        // It cannot say which adapter a device is on, so every one must do.
        if (api.DeviceHasFeature(device, subgroup_feature()) == 0) return WEFT_OK;
        WGPUAdapter adapters[kMostAdapters] = {};
        const size_t count = list_adapters(adapters, error);
        for (size_t i = 0; i < count; ++i) {
            const Owned<WGPUAdapter> adapter(adapters[i], api.AdapterRelease);
            if (api.AdapterHasFeature(adapter, subgroup_feature()) != 0)
                has_narrow_subgroups_ &= has_narrow_subgroups(numbers_of(api, adapter));
        }
        return WEFT_OK;
    }
    WGPUAdapterInfo info = {};
    api.DeviceGetAdapterInfo(device, &info);
    api.AdapterInfoFreeMembers(info);
    has_narrow_subgroups_ = has_narrow_subgroups(info);
    if (!computes_nothing(info)) return WEFT_OK;
    return weft_error_set(error, WEFT_UNSUPPORTED, "this WebGPU device is on the Null backend, which computes nothing");
}

weft_status Device::open(weft_device_info& info, weft_error* error) {
    info.compute_units = kUnitsOtherwise;
    const auto* given = static_cast<const weft_webgpu_native*>(host.native);
    WEFT_RETURN_IF_FAILED(given != nullptr ? adopt(*given, error) : create(info, error));
    queue = {api.DeviceGetQueue(device), api.QueueRelease};
    api.DeviceGetLimits(device, &limits);
    native_ = {sizeof native_, instance, device, api.library};

    info.name = name_;
    info.native = &native_;
    info.flags |= WEFT_DEVICE_WHOLE_BUFFER_HAZARDS;
    if (api.DeviceHasFeature(device, WGPUFeatureName_TimestampQuery) != 0) info.flags |= WEFT_DEVICE_TIMESTAMPS;
    const bool subgroups = has_narrow_subgroups_ && api.DeviceHasFeature(device, subgroup_feature()) != 0;
    info.features = subgroups ? WEFT_FEATURE_SUBGROUPS : 0;
    if (api.DeviceHasFeature(device, WGPUFeatureName_ShaderF16) != 0) info.features |= WEFT_FEATURE_FLOAT16;
    if (!subgroups) info.subgroup_size = 1;
    // The code lays each group out along x.
    info.max_group_threads = runtime::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX);
    info.max_shared_bytes = limits.maxComputeWorkgroupStorageSize;
    if (info.max_group_threads >= bundle::kLargeGroupThreads && info.max_shared_bytes >= bundle::kLargeGroupBytes)
        info.features |= WEFT_FEATURE_LARGE_GROUPS;
    // The code counts an array's elements in 32 bits.
    if (limits.maxStorageBufferBindingSize > INT32_MAX) limits.maxStorageBufferBindingSize = uint64_t{INT32_MAX} + 1;
    info.max_binding_bytes = limits.maxStorageBufferBindingSize;
    info.max_buffer_bytes = limits.maxBufferSize;
    if (strstr(name_, "llvmpipe") == nullptr) return WEFT_OK;
    --limits.maxStorageBuffersPerShaderStage;
    begin();
    loop_status = create_buffer(kLoopStatusBytes, WGPUBufferUsage_Storage | kCopyUsage);
    return end(WEFT_OK, error);
}

}  // namespace weft::webgpu
