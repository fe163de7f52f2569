// Poses as any device, reports each call, and fails on demand.
#include <string.h>

#include "runtime/core/error.h"
#include "runtime/core/memory.h"

namespace weft::recording {
namespace {

using namespace runtime;

constexpr size_t kAlignment = 256;
constexpr uint64_t kDispatchNs = 1000;  ///< What its clock says that each takes.

struct Device {
    weft_allocator allocator;
    weft_recording_native native;
    uint64_t last_ticket = 0;
    uint64_t finished_ticket = 0;
};

/// Stands for loaded code or prepared work, so that one that is never handed back shows as a leak.
struct Token {};

Device& device_of(void* state) { return *static_cast<Device*>(state); }

/// `line` may be `error` itself.
weft_status report(const Device& device, const weft_error& line, weft_error* error) {
    const weft_status status =
        device.native.record == nullptr ? WEFT_OK : device.native.record(device.native.context, line.message);
    if (status == WEFT_OK) return WEFT_OK;
    const weft_error kept = line;
    return weft_error_set(error, status, "the recording driver was told to fail at '%s'", kept.message);
}

weft_status report(const Device& device, const char* call, const char* detail, weft_error* error) {
    weft_error line;
    weft_error_set(&line, WEFT_OK, "%s %s", call, detail);
    return report(device, line, error);
}

weft_status make_token(const Device& device, void** token, weft_error* error) {
    *token = make<Token>(device.allocator);
    return *token != nullptr ? WEFT_OK : out_of_memory(error);
}

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count,
                          weft_error* /*error*/) {
    *count = 0;
    return WEFT_OK;
}

weft_status open(void* /*context*/, const weft_host* host, void** state, weft_device_info* info, weft_error* error) {
    const Device device = {host->allocator, read_sized(static_cast<const weft_recording_native*>(host->native))};
    if (device.native.pose == nullptr) {
        return weft_error_set(error, WEFT_NOT_FOUND, "the recording driver opens only with a weft_recording_native");
    }
    *info = read_sized(device.native.pose);
    WEFT_RETURN_IF_FAILED(report(device, "open", info->name != nullptr ? info->name : "recording", error));
    *state = make<Device>(host->allocator, device);
    return *state != nullptr ? WEFT_OK : out_of_memory(error);
}

void close(void* state) {
    report(device_of(state), "close", "the device", nullptr);
    destroy(device_of(state).allocator, &device_of(state));
}

weft_status report_memory(const Device& device, const char* call, const weft_memory& memory, weft_error* error) {
    weft_error line;
    weft_error_set(&line, WEFT_OK, "%s %llu bytes%s", call, ULong{memory.bytes},
                   memory.wrapped != 0 ? ", wrapped" : "");
    return report(device, line, error);
}

weft_status allocate(void* state, weft_memory* memory, weft_error* error) {
    const Device& device = device_of(state);
    WEFT_RETURN_IF_FAILED(report_memory(device, "allocate", *memory, error));
    if (memory->wrapped != 0) {
        return memory->pointer != nullptr
                   ? WEFT_OK
                   : weft_error_set(error, WEFT_INVALID_ARGUMENT, "it wraps a pointer, not a handle");
    }
    memory->pointer = device.allocator.allocate(device.allocator.context, memory->bytes, kAlignment);
    return memory->pointer != nullptr ? WEFT_OK : out_of_memory(error);
}

void free(void* state, weft_memory* memory) {
    const Device& device = device_of(state);
    report_memory(device, "free", *memory, nullptr);
    if (memory->wrapped == 0) device.allocator.free(device.allocator.context, memory->pointer, memory->bytes);
}

weft_status copy_run(void* context, uint64_t to, uint64_t from) {
    const auto base = [](const weft_place& place) {
        return static_cast<char*>(place.memory != nullptr ? place.memory->pointer : place.host);
    };
    const auto& copy = *static_cast<const weft_copy*>(context);
    memcpy(base(copy.destination) + to, base(copy.source) + from, copy.run_bytes);
    return WEFT_OK;
}

weft_status copy(void* state, const weft_copy* copy, weft_error* error) {
    const auto side = [](const weft_place& place) { return place.memory != nullptr ? "device" : "host"; };
    weft_error_set(error, WEFT_OK, "copy %s to %s, ", side(copy->source), side(copy->destination));
    for (uint32_t axis = 0; axis < copy->rank; ++axis) append(error, "%lld x ", Long{copy->extents[axis]});
    append(error, "%llu bytes", ULong{copy->run_bytes});
    WEFT_RETURN_IF_FAILED(report(device_of(state), *error, error));
    return weft_copy_for_each_run(copy, copy_run, const_cast<weft_copy*>(copy));
}

weft_status load(void* state, const weft_code* code, void** loaded, weft_error* error) {
    weft_error_set(error, WEFT_OK, "load %s (%s)", code->entry, code->profile);
    WEFT_RETURN_IF_FAILED(report(device_of(state), *error, error));
    return make_token(device_of(state), loaded, error);
}

void unload(void* state, void* loaded) {
    report(device_of(state), "unload", "code", nullptr);
    destroy(device_of(state).allocator, static_cast<Token*>(loaded));
}

weft_status prepare(void* state, const weft_work* work, void** prepared, weft_error* error) {
    WEFT_RETURN_IF_FAILED(report(device_of(state), "prepare", work->label, error));
    return make_token(device_of(state), prepared, error);
}

void discard(void* state, void* prepared) {
    report(device_of(state), "discard", "work", nullptr);
    destroy(device_of(state).allocator, static_cast<Token*>(prepared));
}

void append_dispatch(weft_error* line, const weft_function_info& function, const weft_dispatch& dispatch) {
    append(line, "; %s grid %u %u %u", function.name, dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]);
    if (dispatch.shared_bytes != 0) append(line, " shared %u", dispatch.shared_bytes);
    for (uint32_t i = 0; i < function.buffer_count; ++i) {
        append(line, "%s %llu+%llu", i == 0 ? " buffers" : "", ULong{dispatch.bindings[i].offset},
               ULong{dispatch.bindings[i].bytes});
    }
    for (uint32_t i = 0; i < function.scalar_count; ++i)
        append(line, "%s %lld", i == 0 ? " scalars" : "", Long{dispatch.scalars[i]});
}

weft_status execute(void* state, const weft_work* work, void* /*prepared*/, const weft_timing* timing,
                    weft_error* error) {
    weft_error_set(error, WEFT_OK, "execute %s", work->label);
    for (uint32_t i = 0; i < work->dispatch_count; ++i) {
        append_dispatch(error, work->code->functions[work->dispatches[i].function], work->dispatches[i]);
    }
    WEFT_RETURN_IF_FAILED(report(device_of(state), *error, error));
    if (timing == nullptr) return WEFT_OK;
    timing->nanoseconds[0] = 0;
    timing->nanoseconds[1] = kDispatchNs * work->dispatch_count * timing->repeats;
    for (uint32_t i = 1; timing->per_dispatch != 0 && i <= work->dispatch_count; ++i)
        timing->nanoseconds[i] = kDispatchNs * i;
    return WEFT_OK;
}

weft_status signal(void* state, uint64_t* ticket, weft_error* error) {
    Device& device = device_of(state);
    weft_error_set(error, WEFT_OK, "signal %llu", ULong{device.last_ticket + 1});
    WEFT_RETURN_IF_FAILED(report(device, *error, error));
    *ticket = ++device.last_ticket;
    return WEFT_OK;
}

weft_status wait(void* state, uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    Device& device = device_of(state);
    weft_error_set(error, WEFT_OK, "wait %llu%s", ULong{ticket}, timeout_ns == 0 ? ", only asking" : "");
    WEFT_RETURN_IF_FAILED(report(device, *error, error));
    if (timeout_ns != 0) device.finished_ticket = max(device.finished_ticket, ticket);
    return ticket <= device.finished_ticket ? WEFT_OK : WEFT_TIMEOUT;
}

}  // namespace

weft_driver driver() {
    return {.size = sizeof(weft_driver),
            .name = "recording",
            .count_devices = count_devices,
            .open = open,
            .close = close,
            .allocate = allocate,
            .free = free,
            .copy = copy,
            .load = load,
            .unload = unload,
            .prepare = prepare,
            .discard = discard,
            .execute = execute,
            .signal = signal,
            .wait = wait};
}

}  // namespace weft::recording
