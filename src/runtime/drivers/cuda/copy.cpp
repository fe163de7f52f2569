#include "runtime/drivers/cuda/device.h"
#include "runtime/drivers/cuda/strided_copy.h"

namespace weft::cuda {
namespace {

using namespace runtime;

Address address_of(const weft_place& place) { return reinterpret_cast<Address>(place.memory->pointer) + place.offset; }

weft_status find_copy_kernel(Device& device, Function& function, weft_error* error) {
    const Api& api = device.api;
    const Locked locked(device.lock);
    if (device.copy_module == nullptr)
        WEFT_RETURN_IF_FAILED(load_module(api, kStridedCopyPtx, device.copy_module, error));
    if (device.copy_function == nullptr) {
        WEFT_RETURN_IF_FAILED(api.check(api.get_function(&device.copy_function, device.copy_module, kStridedCopyName),
                                        "set up a copy", error));
    }
    function = device.copy_function;
    return WEFT_OK;
}

StridedCopy describe(const weft_copy& copy, Address destination, Address source) {
    uint64_t bits = destination | source | copy.run_bytes;
    for (uint32_t axis = 0; axis < copy.rank; ++axis) {
        bits |= static_cast<uint64_t>(copy.destination.strides[axis] | copy.source.strides[axis]);
    }
    uint32_t unit = 16;
    while (bits % unit != 0 || unit == 8) unit /= 2;
    StridedCopy job = {destination, source, copy.run_bytes / unit, unit};
    if (job.count > 1) job.axes[job.rank++] = {static_cast<int64_t>(job.count), unit, unit};
    for (uint32_t axis = copy.rank; axis-- > 0;) {
        job.axes[job.rank++] = {copy.extents[axis], copy.destination.strides[axis], copy.source.strides[axis]};
        job.count *= static_cast<uint64_t>(copy.extents[axis]);
    }
    return job;
}

weft_status copy_strided(Device& device, const weft_copy& copy, Address destination, Address source,
                         weft_error* error) {
    constexpr uint32_t kThreads = 256;
    constexpr uint64_t kMaxGroups = 65'535;
    Function function = nullptr;
    WEFT_RETURN_IF_FAILED(find_copy_kernel(device, function, error));
    StridedCopy job = describe(copy, destination, source);
    void* parameters[] = {&job};
    const auto groups = static_cast<unsigned>(min((job.count - 1) / kThreads + 1, kMaxGroups));
    const Result result =
        device.api.launch(function, groups, 1, 1, kThreads, 1, 1, 0, device.stream(), parameters, nullptr);
    return device.api.check(result, "copy", error);
}

/// Between the host and `packed`, and between that and a strided array if the copy has axes.
weft_status queue_transfer(Device& device, const weft_copy& copy, Address packed, size_t bytes, weft_error* error) {
    const Api& api = device.api;
    if (copy.source.memory == nullptr) {
        WEFT_RETURN_IF_FAILED(api.check(api.upload(packed, copy.source.host, bytes, device.stream()), "upload", error));
        return copy.rank == 0 ? WEFT_OK : copy_strided(device, copy, address_of(copy.destination), packed, error);
    }
    if (copy.rank != 0) WEFT_RETURN_IF_FAILED(copy_strided(device, copy, packed, address_of(copy.source), error));
    return api.check(api.download(copy.destination.host, packed, bytes, device.stream()), "download", error);
}

weft_status transfer(Device& device, const weft_copy& copy, weft_error* error) {
    const Api& api = device.api;
    size_t bytes = copy.run_bytes;
    for (uint32_t axis = 0; axis < copy.rank; ++axis) bytes *= static_cast<size_t>(copy.extents[axis]);
    Address packed = address_of(copy.source.memory != nullptr ? copy.source : copy.destination);
    if (copy.rank != 0) WEFT_RETURN_IF_FAILED(api.check(api.allocate(&packed, bytes), "allocate for a copy", error));
    const weft_status status = queue_transfer(device, copy, packed, bytes, error);
    // Also after an upload, since the source may be page-locked, and is then read later.
    const Result finished = api.finish_stream(device.stream());
    if (copy.rank != 0) api.free(packed);
    return status != WEFT_OK ? status : api.check(finished, "finish its work", error);
}

}  // namespace

weft_status copy(void* state, const weft_copy* copy, weft_error* error) {
    const Current current(state);
    Device& device = current.device;
    if (copy->source.memory == nullptr || copy->destination.memory == nullptr) return transfer(device, *copy, error);
    const Address destination = address_of(copy->destination);
    const Address source = address_of(copy->source);
    if (copy->rank != 0) return copy_strided(device, *copy, destination, source, error);
    return current.api.check(current.api.copy(destination, source, copy->run_bytes, device.stream()), "copy", error);
}

}  // namespace weft::cuda
