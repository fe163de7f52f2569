// The platform that is Linux's accel interface. The NPU reaches only the kernel's buffers, so each region is one.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ethosu_driver/driver.h"
#include "ethosu_driver/linux/accel.h"
#include "ethosu_driver/linux/job_stream.h"
#include "ethosu_driver/stream.h"
#include "runtime/core/error.h"
#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

using namespace runtime;
namespace region = bundle::ethosu_region;

constexpr unsigned kNodes = 64;
constexpr uint64_t kPatienceNs = 60'000'000'000;  // The kernel gives up on a job long before.
constexpr uint64_t kReceiptMark = 0x600D'600D'600D'600D;

struct Device {
    const weft_allocator& allocator;
    int node;
    uint32_t sram_bytes;
};

struct Mapping {
    void* address;
    size_t bytes;
};

struct Model {
    accel::Job job;
    Mapping maps[kReceiptRegion + 1];
};

/// 0, or `errno`.
int request(int node, unsigned code, void* argument) {
    while (ioctl(node, code, argument) != 0) {
        if (errno != EINTR && errno != EAGAIN) return errno;
    }
    return 0;
}

weft_status report(int code, const char* attempt, weft_error* error) {
    if (code == 0) return WEFT_OK;
    return weft_error_set(error, code == ENOMEM ? WEFT_OUT_OF_MEMORY : WEFT_DEVICE_ERROR, "Linux could not %s: %s",
                          attempt, strerror(code));
}

bool is_ethosu(int node) {
    char name[sizeof accel::kDriverName] = {};
    accel::Version version = {.name_bytes = sizeof name - 1, .name = name};
    return request(node, accel::kVersion, &version) == 0 && version.name_bytes == sizeof name - 1 &&
           same_text(name, accel::kDriverName);
}

/// Counts the NPUs, and leaves the one of index `wanted` open. Other accelerators share these nodes.
weft_status find_npus(uint32_t wanted, int& found, uint32_t& count, weft_error* error) {
    weft_error_set(error, WEFT_OK, "no /dev/accel node is an Ethos-U");
    for (unsigned number = 0; number < kNodes; ++number) {
        char path[32];
        snprintf(path, sizeof path, "/dev/accel/accel%u", number);
        const int node = ::open(path, O_RDWR | O_CLOEXEC);
        if (node < 0) {
            if (errno != ENOENT) weft_error_set(error, WEFT_OK, "cannot open %s: %s", path, strerror(errno));
        } else if (is_ethosu(node) && count++ == wanted) {
            found = node;
        } else {
            ::close(node);
        }
    }
    return count != 0 ? WEFT_OK : WEFT_NOT_FOUND;
}

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count, weft_error* error) {
    int none = -1;
    *count = 0;
    return find_npus(WEFT_NONE, none, *count, error);
}

weft_status open(void* /*context*/, const weft_host* host, const weft_ethosu_native* /*native*/, void** state,
                 weft_ethosu_npu* npu, weft_error* error) {
    int node = -1;
    uint32_t count = 0;
    WEFT_RETURN_IF_FAILED(find_npus(host->index, node, count, error));
    if (node < 0) return weft_error_set(error, WEFT_NOT_FOUND, "there is no NPU %u; Linux has %u", host->index, count);
    accel::NpuInfo info = {};
    accel::Query query = {.bytes = sizeof info, .pointer = reinterpret_cast<uintptr_t>(&info)};
    int code = request(node, accel::kQuery, &query);
    if (code == 0) *state = make<Device>(host->allocator, host->allocator, node, info.sram_bytes);
    if (code == 0 && *state == nullptr) code = ENOMEM;
    if (code != 0) ::close(node);
    *npu = {info.config, info.id};
    return report(code, "describe the NPU", error);
}

void close(void* state) {
    auto* device = static_cast<Device*>(state);
    ::close(device->node);
    destroy(device->allocator, device);
}

void close_handle(const Device& device, uint32_t handle) {
    accel::Close closing = {handle};
    if (handle != 0) request(device.node, accel::kClose, &closing);
}

void unload(void* state, weft_ethosu_model* model) {
    const Device& device = *static_cast<Device*>(state);
    auto* loaded = static_cast<Model*>(model->state);
    for (const Mapping& map : loaded->maps) {
        if (map.address != nullptr) munmap(map.address, map.bytes);
    }
    for (const uint32_t handle : loaded->job.regions) close_handle(device, handle);
    close_handle(device, loaded->job.stream);
    destroy(device.allocator, loaded);
}

/// 0, or `errno`.
int create_buffer(const Device& device, size_t bytes, uint32_t& handle, Mapping& map) {
    accel::CreateBuffer buffer = {.bytes = bytes};
    if (const int code = request(device.node, accel::kCreateBuffer, &buffer)) return code;
    handle = buffer.handle;
    accel::MapOffset place = {.handle = handle};
    if (const int code = request(device.node, accel::kMapOffset, &place)) return code;
    void* address =
        mmap64(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, device.node, static_cast<off64_t>(place.offset));
    if (address == MAP_FAILED) return errno;
    map = {address, bytes};
    return 0;
}

bool is_for_u85(const weft_ethosu_model& model) { return Config{model.npu.config}.product() == Product::U85; }

weft_status create_stream(const Device& device, const weft_ethosu_model& model, bool spills, uint32_t& handle,
                          weft_error* error) {
    Array<uint32_t> words;
    if (!write_job_stream(device.allocator, model, spills, words))
        return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory");
    accel::CreateStream stream = {.bytes = static_cast<uint32_t>(words.size() * sizeof(uint32_t)),
                                  .commands = reinterpret_cast<uintptr_t>(words.data())};
    const int refusal = request(device.node, accel::kCreateStream, &stream);
    if (refusal == EINVAL) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "Linux's own check refuses this command stream%s",
                              is_for_u85(model) ? "; it takes only some of what Vela writes for U85" : "");
    }
    WEFT_RETURN_IF_FAILED(report(refusal, "take the command stream", error));
    handle = stream.handle;
    return WEFT_OK;
}

weft_status create_job(const Device& device, weft_ethosu_model& model, Model& loaded, weft_error* error) {
    // Linux sends the fast scratch's region through the SRAM port, which need not reach a buffer. So a fast scratch
    // that the SRAM cannot hold moves to another region. On U85 the same registers also number the buffers that chain
    // operations, so they cannot be changed one by one.
    const size_t fast_bytes = model.region_bytes[region::kFastScratch];
    const bool spills = fast_bytes > device.sram_bytes;
    if (spills && is_for_u85(model)) {
        return weft_error_set(error, WEFT_UNSUPPORTED,
                              "the fast scratch takes %zu bytes, but the NPU's SRAM has %u: give Vela that as its "
                              "--arena-cache-size",
                              fast_bytes, device.sram_bytes);
    }
    WEFT_RETURN_IF_FAILED(create_stream(device, model, spills, loaded.job.stream, error));
    loaded.job.sram_bytes = spills ? 0 : static_cast<uint32_t>(fast_bytes);

    for (uint32_t i = 0; i < kAllRegions; ++i) {
        const size_t bytes = region_size(model, i);
        if (bytes == 0 || (i == region::kFastScratch && !spills)) continue;
        const uint32_t place = i == region::kFastScratch ? kSpillRegion : i;
        if (const int code = create_buffer(device, bytes, loaded.job.regions[place], loaded.maps[place])) {
            return weft_error_set(error, code == ENOMEM ? WEFT_OUT_OF_MEMORY : WEFT_DEVICE_ERROR,
                                  "Linux could not give %zu bytes for %s: %s", bytes, region_name(i), strerror(code));
        }
        if (i == region::kConstants) memcpy(loaded.maps[place].address, model.regions[i], bytes);
        region_start(model, i) = loaded.maps[place].address;
    }
    return report(
        create_buffer(device, sizeof(Receipt), loaded.job.regions[kReceiptRegion], loaded.maps[kReceiptRegion]),
        "give the job a buffer", error);
}

weft_status load(void* state, weft_ethosu_model* model, weft_error* error) {
    const Device& device = *static_cast<Device*>(state);
    auto* loaded = make<Model>(device.allocator);
    if (loaded == nullptr) return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory");
    model->state = loaded;
    const weft_status status = create_job(device, *model, *loaded, error);
    if (status != WEFT_OK) unload(state, model);
    return status;
}

weft_status run(void* state, const weft_ethosu_model* model, weft_error* error) {
    const Device& device = *static_cast<Device*>(state);
    const Model& loaded = *static_cast<Model*>(model->state);
    auto& receipt = *static_cast<volatile Receipt*>(loaded.maps[kReceiptRegion].address);
    receipt.returned[0] = 0;
    receipt.sent[0] = kReceiptMark;
    accel::Submit submit = {.jobs = reinterpret_cast<uintptr_t>(&loaded.job), .count = 1};
    WEFT_RETURN_IF_FAILED(report(request(device.node, accel::kSubmit, &submit), "start the NPU", error));
    accel::Wait wait = {.handle = loaded.job.regions[kReceiptRegion],
                        .deadline_ns = static_cast<int64_t>(weft_get_nanoseconds() + kPatienceNs)};
    WEFT_RETURN_IF_FAILED(report(request(device.node, accel::kWait, &wait), "finish the NPU's job", error));
    if (receipt.returned[0] == kReceiptMark) return WEFT_OK;
    return weft_error_set(error, WEFT_DEVICE_ERROR, "the NPU faulted or hung before the end of its job");
}

constexpr weft_ethosu_platform kPlatform = {.size = sizeof(weft_ethosu_platform),
                                            .flags = WEFT_ETHOSU_OWN_FAST_SCRATCH | WEFT_ETHOSU_PERSISTENT,
                                            .name = "ethosu",
                                            .count_devices = count_devices,
                                            .open = open,
                                            .close = close,
                                            .load = load,
                                            .unload = unload,
                                            .run = run};
constexpr weft_driver kDriver = driver_over(kPlatform);

}  // namespace
}  // namespace weft::ethosu

const weft_driver* weft_ethosu_linux_driver() { return &weft::ethosu::kDriver; }
