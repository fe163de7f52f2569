#include "runtime/bare_metal/driver.h"

#include "bundle/cpu_launch.h"
#include "bundle/vocabulary.h"
#include "runtime/bare_metal/processor.h"
#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/drivers/cpu/print.h"

namespace weft::bare_metal {
namespace {

using namespace runtime;

/// Of buffers and of a group's memory, which also has this much to read on either side.
constexpr size_t kAlignment = bundle::kSharedAlignment;

struct Device {
    const weft_host* host = nullptr;
    Storage group_memory;
};

Device& device_of(void* state) { return *static_cast<Device*>(state); }

weft_status no_room(uint64_t bytes, weft_error* error) {
    return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: cannot allocate %llu bytes", ULong{bytes});
}

void run_dispatch(const Device& device, const weft_code& code, const weft_dispatch& dispatch) {
    constexpr uintptr_t kThumbBit = 1;
    const weft_function_info& info = code.functions[dispatch.function];
    const uintptr_t address = reinterpret_cast<uintptr_t>(code.modules[info.module].bytes) + info.code_offset;
    const auto function = reinterpret_cast<bundle::CpuFunction>(address | kThumbBit);
    const auto extent = [&](int axis) { return static_cast<int32_t>(dispatch.grid[axis]); };
    const bundle::CpuLaunch launch = {.buffers = dispatch.pointers,
                                      .scalars = dispatch.scalars,
                                      .print = cpu::print_line,
                                      .print_context = const_cast<weft_hooks*>(&device.host->hooks),
                                      .grid = {extent(0), extent(1), extent(2)}};
    char* shared = static_cast<char*>(device.group_memory.data()) + kAlignment;
    for (int32_t z = 0; z < launch.grid[2]; ++z) {
        for (int32_t y = 0; y < launch.grid[1]; ++y) {
            for (int32_t x = 0; x < launch.grid[0]; ++x) function(&launch, x, y, z, shared);
        }
    }
}

weft_status execute(void* state, const weft_work* work, void* /*prepared*/, const weft_timing* timing,
                    weft_error* error) {
    Device& device = device_of(state);
    size_t bytes = 0;
    for (uint32_t i = 0; i < work->dispatch_count; ++i) bytes = max<size_t>(bytes, work->dispatches[i].shared_bytes);
    bytes += 2 * kAlignment;
    if (!device.group_memory.reserve(device.host->allocator, bytes, 1, kAlignment)) return no_room(bytes, error);

    const bool per_dispatch = timing != nullptr && timing->per_dispatch != 0;
    if (timing != nullptr) timing->nanoseconds[0] = weft_get_nanoseconds();
    for (uint32_t repeats = timing != nullptr ? timing->repeats : 1; repeats > 0; --repeats) {
        for (uint32_t i = 0; i < work->dispatch_count; ++i) {
            run_dispatch(device, *work->code, work->dispatches[i]);
            if (per_dispatch) timing->nanoseconds[i + 1] = weft_get_nanoseconds();
        }
    }
    if (timing != nullptr && !per_dispatch) timing->nanoseconds[1] = weft_get_nanoseconds();
    return WEFT_OK;
}

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count,
                          weft_error* /*error*/) {
    *count = 1;
    return WEFT_OK;
}

weft_status open(void* /*context*/, const weft_host* host, void** state, weft_device_info* info, weft_error* error) {
    if (host->index != 0) return weft_error_set(error, WEFT_NOT_FOUND, "there is only cpu:0");
    if (!has_helium()) return weft_error_set(error, WEFT_NOT_FOUND, "Helium with floats is absent or switched off");
    *state = make<Device>(host->allocator, host);
    info->flags = WEFT_DEVICE_HOST_MEMORY | WEFT_DEVICE_TIMESTAMPS;
    info->target = "cortex-m55";
    info->features = WEFT_FEATURE_HELIUM;
    return *state != nullptr ? WEFT_OK : out_of_memory(error);
}

void close(void* state) { destroy(device_of(state).host->allocator, &device_of(state)); }

weft_status allocate(void* state, weft_memory* memory, weft_error* error) {
    const weft_allocator& allocator = device_of(state).host->allocator;
    if (memory->wrapped == 0) {
        memory->pointer = allocator.allocate(allocator.context, static_cast<size_t>(memory->bytes), kAlignment);
    }
    if (memory->pointer != nullptr) return WEFT_OK;
    return memory->wrapped == 0 ? no_room(memory->bytes, error)
                                : weft_error_set(error, WEFT_INVALID_ARGUMENT, "the CPU wraps only a pointer");
}

void free(void* state, weft_memory* memory) {
    const weft_allocator& allocator = device_of(state).host->allocator;
    if (memory->wrapped == 0) allocator.free(allocator.context, memory->pointer, static_cast<size_t>(memory->bytes));
}

weft_status load(void* /*state*/, const weft_code* code, void** /*loaded*/, weft_error* error) {
    for (uint32_t i = 0; i < code->module_count; ++i) {
        const weft_module_info& module = code->modules[i];
        if (module.format != WEFT_FORMAT_THUMB) return weft_error_set(error, WEFT_UNSUPPORTED, "its code is not Thumb");
        prepare_to_execute(module.bytes, module.byte_count);
    }
    return WEFT_OK;
}

}  // namespace

constinit const weft_driver kDriver = {.size = sizeof(weft_driver),
                                       .name = "cpu",
                                       .count_devices = count_devices,
                                       .open = open,
                                       .close = close,
                                       .allocate = allocate,
                                       .free = free,
                                       .load = load,
                                       .unload = [](void*, void*) {},
                                       .execute = execute};

}  // namespace weft::bare_metal
