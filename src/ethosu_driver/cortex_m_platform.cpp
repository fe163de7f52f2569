// The platform that is Arm's core driver, on a Cortex-M. The NPU does not see the processor's data cache.
#include "bundle/ethosu_launch.h"
#include "ethosu/config.h"
#include "ethosu_driver/core_driver.h"
#include "ethosu_driver/driver.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/regions.h"
#include "runtime/core/error.h"

namespace weft::ethosu {
namespace {

namespace region = bundle::ethosu_region;

/// The System Control Block's registers that act on the line of an address: DCCMVAC and DCIMVAC.
enum class Maintenance : uint32_t { Clean = 0xE000EF68, Invalidate = 0xE000EF5C };

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
void maintain(Maintenance operation, const void* start, size_t bytes) {
    constexpr uintptr_t kControl = 0xE000ED14, kDataCacheOn = 1U << 16U, kLine = 32;
    if ((*reinterpret_cast<volatile uint32_t*>(kControl) & kDataCacheOn) == 0) return;
    const auto begin = reinterpret_cast<uintptr_t>(start);
    __asm__ volatile("dsb" ::: "memory");
    for (uintptr_t line = begin & ~(kLine - 1); line < begin + bytes; line += kLine)
        *reinterpret_cast<volatile uint32_t*>(operation) = line;
    __asm__ volatile("dsb\n\tisb" ::: "memory");
}
#else
void maintain(Maintenance /*operation*/, const void* /*start*/, size_t /*bytes*/) {}  // It has no such cache.
#endif

void clean(const weft_ethosu_native& native, const void* start, size_t bytes) {
    if (bytes == 0) return;
    if (native.clean_cache != nullptr) return native.clean_cache(native.context, start, bytes);
    maintain(Maintenance::Clean, start, bytes);
}

void invalidate(const weft_ethosu_native& native, void* start, size_t bytes) {
    if (bytes == 0) return;
    if (native.invalidate_cache != nullptr) return native.invalidate_cache(native.context, start, bytes);
    maintain(Maintenance::Invalidate, start, bytes);
}

/// The core driver leaves out the product field of CONFIG, but the ID register tells it too.
uint32_t product_of(const ethosu_hw_info& info) {
    constexpr uint32_t kUnknown = 15;
    switch (info.product_major) {
        case 4: return static_cast<uint32_t>(Product::U55);
        case 6: return static_cast<uint32_t>(Product::U65);
        case 7: return static_cast<uint32_t>(Product::U85);
        default: return kUnknown;
    }
}

weft_status no_npu(weft_error* error) { return weft_error_set(error, WEFT_NOT_FOUND, "Arm's core driver has no NPU"); }

ethosu_driver* reserve_kind(Config config) {
    if (ethosu_reserve_driver_ex == nullptr) return nullptr;
    return ethosu_reserve_driver_ex(static_cast<uint32_t>(config.product()), __builtin_ctz(config.macs()));
}

/// Returns how many kinds of NPU the core driver has, and describes the one of index `wanted`.
uint32_t find_kinds(uint32_t wanted, weft_ethosu_npu& npu) {
    uint32_t count = 0;
    const auto visit = [&](ethosu_driver* driver) {
        if (driver == nullptr) return;
        ethosu_hw_info info = {};
        ethosu_get_hw_info(driver, &info);
        ethosu_release_driver(driver);
        if (count++ != wanted) return;
        npu = {.config = product_of(info) << 28U | info.cmd_stream_version << 4U | info.macs_per_cc,
               .id = info.arch_major_rev << 28U | info.arch_minor_rev << 20U | info.arch_patch_rev << 16U};
    };
    visit(ethosu_reserve_driver());
    if (count != 0) return count;  // It was built for one kind.
    for (uint32_t i = 0; npu_at(i) != nullptr; ++i) visit(reserve_kind(npu_at(i)->config));
    return count;
}

weft_status count_devices(void* context, const weft_allocator* allocator, uint32_t* count, weft_error* error) {
    // Version 1.0 has one kind, and would block for ever if it were asked for an NPU that it lacks.
    if (ethosu_reserve_driver_ex == nullptr) return count_one(context, allocator, count, error);
    weft_ethosu_npu unused = {};
    *count = find_kinds(WEFT_NONE, unused);
    return *count != 0 ? WEFT_OK : no_npu(error);
}

/// A device is a kind of NPU. Its state is the caller's settings and no more.
weft_status open(void* /*context*/, const weft_host* host, const weft_ethosu_native* native, void** state,
                 weft_ethosu_npu* npu, weft_error* error) {
    const uint32_t count = find_kinds(host->index, *npu);
    if (count == 0) return no_npu(error);
    if (host->index >= count) {
        return weft_error_set(error, WEFT_NOT_FOUND, "there is no NPU %u; the last is %u", unsigned{host->index},
                              unsigned{count - 1});
    }
    *state = const_cast<weft_ethosu_native*>(native);
    return WEFT_OK;
}

weft_status load(void* state, weft_ethosu_model* model, weft_error* error) {
    void* constants = model->regions[region::kConstants];
    if ((reinterpret_cast<uintptr_t>(model->payload) | reinterpret_cast<uintptr_t>(constants)) %
            bundle::record::kNpuAlignment !=
        0) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the NPU reads the model in place: align it to 16 bytes");
    }
    const auto& native = *static_cast<const weft_ethosu_native*>(state);
    clean(native, model->payload, model->payload_bytes);
    clean(native, constants, model->region_bytes[region::kConstants]);
    return WEFT_OK;
}

weft_status run(void* state, const weft_ethosu_model* model, weft_error* error) {
    const auto& native = *static_cast<const weft_ethosu_native*>(state);
    uint64_t bases[kAllRegions];
    size_t sizes[kAllRegions];
    int count = region::kFastScratch + 1;
    for (uint32_t i = 0; i < kAllRegions; ++i) {
        bases[i] = reinterpret_cast<uintptr_t>(region_start(*model, i));
        sizes[i] = region_size(*model, i);
        // Even where the NPU only writes: a dirty line could otherwise be evicted on top of its results.
        if (i != region::kConstants) clean(native, region_start(*model, i), sizes[i]);
        if (i > region::kFastScratch && sizes[i] != 0) count = static_cast<int>(i) + 1;
    }
    ethosu_driver* driver = ethosu_reserve_driver();
    if (driver == nullptr) driver = reserve_kind({model->npu.config});
    if (driver == nullptr) return no_npu(error);
    const int result = ethosu_invoke_v3(driver, model->payload, static_cast<int>(model->payload_bytes), bases, sizes,
                                        count, native.context);
    ethosu_release_driver(driver);
    // The scratch and the state are whole cache lines, so this discards nothing of anyone else's.
    for (uint32_t i = 0; i < kAllRegions; ++i) {
        if (bundle::EthosuRun::in_scratch(i)) invalidate(native, region_start(*model, i), sizes[i]);
    }
    return result == 0 ? WEFT_OK
                       : weft_error_set(error, WEFT_DEVICE_ERROR, "Arm's core driver reports that the NPU failed");
}

constexpr weft_ethosu_platform kPlatform = {.size = sizeof(weft_ethosu_platform),
                                            .flags = WEFT_ETHOSU_PERSISTENT,
                                            .name = "ethosu",
                                            .count_devices = count_devices,
                                            .open = open,
                                            .close = [](void*) {},
                                            .load = load,
                                            .unload = [](void*, weft_ethosu_model*) {},
                                            .run = run};
constexpr weft_driver kDriver = driver_over(kPlatform);

}  // namespace
}  // namespace weft::ethosu

const weft_driver* weft_ethosu_cortex_m_driver() { return &weft::ethosu::kDriver; }
