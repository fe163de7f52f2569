// The CPU: memory is the host's, and the calling thread is one of the workers.
#include "runtime/core/error.h"
#include "runtime/drivers/cpu/grid.h"
#include "runtime/drivers/cpu/image.h"
#include "runtime/drivers/cpu/machine.h"
#include "runtime/drivers/cpu/print.h"
#include "runtime/platform/image_calls.h"
#include "runtime/platform/system.h"

namespace weft::cpu {
namespace {

using namespace runtime;

constexpr size_t kHugePage = size_t{2} << 20U;

/// Host memory from the allocator. A large block gets huge pages, and starts a little way into them, each at a
/// different distance, so that arrays that are walked in step do not compete for the same cache sets.
struct Block {
    char* base = nullptr;
    size_t bytes = 0;
    char* start = nullptr;

    bool allocate(const weft_allocator& allocator, size_t wanted, std::atomic<uint32_t>& large_count) {
        constexpr size_t kStagger = 4096 + 256;
        constexpr uint32_t kDistances = 16;
        const bool is_large = wanted >= kHugePage;
        const size_t skipped =
            is_large ? large_count.fetch_add(1, std::memory_order_relaxed) % kDistances * kStagger : 0;
        bytes = wanted + skipped;
        base = static_cast<char*>(allocator.allocate(allocator.context, bytes, is_large ? kHugePage : kCacheLine));
        if (base == nullptr) return false;
        if (is_large) platform::prefer_huge_pages(base, bytes / kHugePage * kHugePage);
        start = base + skipped;
        return true;
    }

    void free(const weft_allocator& allocator) {
        if (base != nullptr) allocator.free(allocator.context, base, bytes);
        *this = {};
    }
};

/// What one run needs for its workers: their shares of a grid, then the shared memory of each.
struct Workspace {
    Workspace* next = nullptr;
    Block block;
    uint32_t workers = 0;
    size_t stride = 0;

    Share* shares() const { return reinterpret_cast<Share*>(block.start); }
    char* shared() const { return block.start + workers * sizeof(Share) + kCacheLine; }
};

struct Device {
    Pool pool;
    const weft_host* host = nullptr;
    uint32_t threads = 1;
    char model[kModelNameBytes] = {};
    std::atomic<uint32_t> large_blocks = 0;
    Lock lock;
    Workspace* idle = nullptr;  ///< As many as there have been runs at once.
};

Device& device_of(void* state) { return *static_cast<Device*>(state); }

Workspace* take_workspace(Device& device) {
    const Locked locked(device.lock);
    Workspace* workspace = device.idle;
    if (workspace == nullptr) return make<Workspace>(device.host->allocator);
    device.idle = workspace->next;
    return workspace;
}

void return_workspace(Device& device, Workspace& workspace) {
    const Locked locked(device.lock);
    workspace.next = device.idle;
    device.idle = &workspace;
}

/// Saturates.
uint64_t count_groups(const weft_dispatch& dispatch) {
    uint64_t groups = 0;
    return multiply_overflows(uint64_t{dispatch.grid[0]} * dispatch.grid[1], uint64_t{dispatch.grid[2]}, groups)
               ? UINT64_MAX
               : groups;
}

uint32_t count_workers(const Device& device, uint64_t groups) {
    return static_cast<uint32_t>(min<uint64_t>(groups, device.threads));
}

weft_status fit_workspace(Device& device, Workspace& workspace, const weft_work& work, weft_error* error) {
    uint32_t workers = max(workspace.workers, 1U);
    size_t stride = max(workspace.stride, 2 * kCacheLine);
    for (uint32_t i = 0; i < work.dispatch_count; ++i) {
        const uint64_t groups = count_groups(work.dispatches[i]);
        if (groups > INT64_MAX) return weft_error_set(error, WEFT_UNSUPPORTED, "a grid has 2^63 groups or more");
        workers = max(workers, count_workers(device, groups));
        // A readable line on either side, which also keeps the workers off each other's lines.
        stride = max(stride, work.dispatches[i].shared_bytes + 2 * kCacheLine);
    }
    if (workers == workspace.workers && stride == workspace.stride) return WEFT_OK;
    workspace.block.free(device.host->allocator);
    workspace = {};
    const size_t bytes = workers * (sizeof(Share) + stride);
    if (!workspace.block.allocate(device.host->allocator, bytes, device.large_blocks)) {
        return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: the workers need %zu bytes", bytes);
    }
    workspace.workers = workers;
    workspace.stride = stride;
    return WEFT_OK;
}

void share(void* state, Pool::Work work, void* job, uint32_t count) {
    Device& device = device_of(state);
    count = min(count, device.threads);
    if (count == 1) {
        work(job, 0);
    } else if (const weft_thread_pool& pool = device.host->thread_pool; pool.run != nullptr) {
        pool.run(pool.context, work, job, count);
    } else {
        device.pool.run(work, job, count);
    }
}

void run_dispatch(Device& device, const Workspace& workspace, const weft_work& work, const weft_dispatch& dispatch) {
    const Image& image = *static_cast<const Image*>(work.loaded);
    const auto extent = [&](int axis) { return static_cast<int32_t>(dispatch.grid[axis]); };
    const uint64_t groups = count_groups(dispatch);
    Grid grid = {.function = image.function(dispatch.function),
                 .launch = {.buffers = dispatch.pointers,
                            .scalars = dispatch.scalars,
                            .grid = {extent(0), extent(1), extent(2)},
                            .interrupt = work.interrupt},
                 .groups = groups,
                 .workers = count_workers(device, groups),
                 .shares = workspace.shares(),
                 .shared = workspace.shared(),
                 .shared_stride = workspace.stride};
    const platform::PrintCallback print = {print_line, const_cast<weft_hooks*>(&device.host->hooks)};
    platform::set_print(grid.launch, print);
    if (grid.workers == 1) {
        grid.run_groups(0, groups, 0);
        return;
    }
    grid.deal();
    share(&device, Grid::work, &grid, grid.workers);
}

weft_status run_work(Device& device, const Workspace& workspace, const weft_work& work, const weft_timing* timing) {
    if (timing != nullptr) timing->nanoseconds[0] = weft_get_nanoseconds();
    const bool per_dispatch = timing != nullptr && timing->per_dispatch != 0;
    for (uint32_t repeats = timing != nullptr ? timing->repeats : 1; repeats > 0; --repeats) {
        for (uint32_t i = 0; i < work.dispatch_count; ++i) {
            run_dispatch(device, workspace, work, work.dispatches[i]);
            if (is_set(work.interrupt)) return WEFT_INTERRUPTED;
            if (per_dispatch) timing->nanoseconds[i + 1] = weft_get_nanoseconds();
        }
    }
    if (timing != nullptr && !per_dispatch) timing->nanoseconds[1] = weft_get_nanoseconds();
    return WEFT_OK;
}

weft_status execute(void* state, const weft_work* work, void* /*prepared*/, const weft_timing* timing,
                    weft_error* error) {
    Device& device = device_of(state);
    Workspace* workspace = take_workspace(device);
    if (workspace == nullptr) return out_of_memory(error);
    weft_status status = fit_workspace(device, *workspace, *work, error);
    if (status == WEFT_OK) status = run_work(device, *workspace, *work, timing);
    return_workspace(device, *workspace);
    return status;
}

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count,
                          weft_error* /*error*/) {
    *count = 1;
    return WEFT_OK;
}

weft_status open(void* /*context*/, const weft_host* host, void** state, weft_device_info* info, weft_error* error) {
    if (host->index != 0)
        return weft_error_set(error, WEFT_NOT_FOUND, "there is no device cpu:%u, only cpu:0", host->index);
    WEFT_RETURN_IF_FAILED(detect_features(info->features, error));
    const bool has_own_pool = host->thread_pool.run == nullptr;
    uint32_t threads = min(has_own_pool ? host->threads : max(host->thread_pool.threads, 1U), kMaxThreads);
    if (threads == 0) WEFT_RETURN_IF_FAILED(count_threads(threads, error));

    auto* device = make<Device>(host->allocator);
    if (device == nullptr || (has_own_pool && !device->pool.reserve(host->allocator, threads))) {
        destroy(host->allocator, device);
        return out_of_memory(error);
    }
    device->host = host;
    device->threads = threads;
    info->features |= WEFT_FEATURE_INTERRUPT;
    info->flags = WEFT_DEVICE_HOST_MEMORY | WEFT_DEVICE_TIMESTAMPS;
    info->name = model_name(device->model);
    info->compute_units = threads;
    info->memory_bytes = platform::physical_memory_bytes();
    *state = device;
    return WEFT_OK;
}

void close(void* state) {
    Device& device = device_of(state);
    const weft_allocator& allocator = device.host->allocator;
    while (Workspace* workspace = device.idle) {
        device.idle = workspace->next;
        workspace->block.free(allocator);
        destroy(allocator, workspace);
    }
    destroy(allocator, &device);
}

weft_status allocate(void* state, weft_memory* memory, weft_error* error) {
    if (memory->wrapped != 0) {
        return memory->pointer != nullptr
                   ? WEFT_OK
                   : weft_error_set(error, WEFT_INVALID_ARGUMENT, "the CPU wraps a pointer, not a handle");
    }
    Device& device = device_of(state);
    Block block;
    if (!block.allocate(device.host->allocator, memory->bytes, device.large_blocks)) {
        return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: cannot allocate %llu bytes",
                              ULong{memory->bytes});
    }
    memory->pointer = block.start;
    memory->state = block.base;
    return WEFT_OK;
}

void free(void* state, weft_memory* memory) {
    if (memory->wrapped != 0) return;
    auto* base = static_cast<char*>(memory->state);
    const auto skipped = static_cast<size_t>(static_cast<char*>(memory->pointer) - base);
    Block{base, memory->bytes + skipped}.free(device_of(state).host->allocator);
}

void unload(void* state, void* loaded) { destroy(device_of(state).host->allocator, static_cast<Image*>(loaded)); }

weft_status load(void* state, const weft_code* code, void** loaded, weft_error* error) {
    const weft_allocator& allocator = device_of(state).host->allocator;
    auto* image = make<Image>(allocator);
    if (image == nullptr) return out_of_memory(error);
    const weft_status status = image->map(allocator, *code, error);
    if (status == WEFT_OK) {
        *loaded = image;
    } else {
        unload(state, image);
    }
    return status;
}

}  // namespace

weft_driver driver() {
    return {.size = sizeof(weft_driver),
            .flags = WEFT_DRIVER_CONCURRENT,
            .name = "cpu",
            .count_devices = count_devices,
            .open = open,
            .close = close,
            .allocate = allocate,
            .free = free,
            .load = load,
            .unload = unload,
            .execute = execute,
            .share = share};
}

}  // namespace weft::cpu
