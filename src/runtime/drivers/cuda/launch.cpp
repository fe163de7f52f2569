// Loading PTX, and launching it as bundle/ptx_launch.h says.
#include "runtime/drivers/cuda/device.h"
#include "runtime/drivers/cuda/replays.h"
#include "runtime/drivers/cuda/tensor_maps.h"

namespace weft::cuda {
namespace {

using namespace runtime;

constexpr uint32_t kGridParameters = 6;
/// CUDA allows 4096 bytes of parameters.
constexpr uint32_t kMaxArguments = (4096 - kGridParameters * sizeof(uint32_t)) / sizeof(uint64_t);
constexpr uint32_t kDefaultSharedLimit = 48 * 1024;

struct Loaded {
    Array<Module> modules;
    Array<Function> functions;
    Replays replays;
};

weft_status find_function(const Device& device, Module module, const weft_function_info& info, Function& function,
                          weft_error* error) {
    const Api& api = device.api;
    if (info.buffer_count + info.scalar_count > kMaxArguments) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "'%s' takes %u arguments, and CUDA's limit is %u", info.name,
                              info.buffer_count + info.scalar_count, kMaxArguments);
    }
    if (!has_valid_maps(api, info))
        return weft_error_set(error, WEFT_INVALID_BUNDLE, "'%s' has invalid tensor maps", info.name);
    int threads = 0;
    int declared_shared = 0;
    Result result = api.get_function(&function, module, info.name);
    if (result == kSuccess) result = api.function_attribute(&threads, kFunctionMaxThreads, function);
    if (result == kSuccess) result = api.function_attribute(&declared_shared, kFunctionSharedBytes, function);
    if (result == kSuccess &&
        (info.dynamic_shared_count != 0 || info.static_shared_bytes + declared_shared > kDefaultSharedLimit)) {
        const int limit = static_cast<int>(device.max_shared_bytes) - declared_shared;
        result = api.set_function_attribute(function, kFunctionMaxDynamicSharedBytes, limit);
    }
    if (const weft_status status = api.check(result, "set up a kernel", error); status != WEFT_OK) {
        return labelled(status, "kernel", info.name, error);
    }
    const uint32_t wanted = info.group[0] * info.group[1] * info.group[2];
    if (wanted <= static_cast<uint32_t>(threads)) return WEFT_OK;
    return weft_error_set(error, WEFT_UNSUPPORTED, "'%s' needs %u threads in a group, and its registers allow %d",
                          info.name, wanted, threads);
}

weft_status load_code(const Device& device, const weft_code& code, Loaded& loaded, weft_error* error) {
    if (!loaded.modules.resize(device.allocator, code.module_count) ||
        !loaded.functions.resize(device.allocator, code.function_count)) {
        return out_of_memory(error);
    }
    for (uint32_t i = 0; i < code.module_count; ++i) {
        if (code.modules[i].format != WEFT_FORMAT_PTX) {
            return weft_error_set(error, WEFT_UNSUPPORTED, "its code is %s, not ptx",
                                  weft_format_name(code.modules[i].format));
        }
        WEFT_RETURN_IF_FAILED(load_module(device.api, code.modules[i].bytes, loaded.modules[i], error));
    }
    for (uint32_t i = 0; i < code.function_count; ++i) {
        const weft_function_info& info = code.functions[i];
        WEFT_RETURN_IF_FAILED(find_function(device, loaded.modules[info.module], info, loaded.functions[i], error));
    }
    return WEFT_OK;
}

/// As several launches, if the grid is beyond the device's limits.
weft_status launch(const Device& device, const weft_work& work, const weft_dispatch& dispatch, Stream stream,
                   weft_error* error) {
    const weft_function_info& info = work.code->functions[dispatch.function];
    Function function = static_cast<const Loaded*>(work.loaded)->functions[dispatch.function];
    uint32_t start[3] = {};
    const void* parameters[kMaxArguments + kGridParameters + bundle::TensorMap::kMostInKernel];
    const void** next = parameters;
    for (uint32_t i = 0; i < info.buffer_count; ++i) *next++ = static_cast<const void*>(&dispatch.pointers[i]);
    for (uint32_t i = 0; i < info.scalar_count; ++i) *next++ = &dispatch.scalars[i];
    for (const uint32_t& groups : start) *next++ = &groups;
    for (const uint32_t& groups : dispatch.grid) *next++ = &groups;
    EncodedMap maps[bundle::TensorMap::kMostInKernel];
    for (uint32_t i = 0; i < count_maps(info); ++i) {
        WEFT_RETURN_IF_FAILED(
            device.api.check(encode_map(device.api, info, i, dispatch, maps[i]), "describe an array", error));
        *next++ = &maps[i];
    }

    const auto part = [&](int axis) { return min(dispatch.grid[axis] - start[axis], device.max_grid[axis]); };
    for (int axis = 0; axis < 3;) {
        const Result result =
            device.api.launch(function, part(0), part(1), part(2), info.group[0], info.group[1], info.group[2],
                              dispatch.shared_bytes, stream, const_cast<void**>(parameters), nullptr);
        if (result != kSuccess)
            return labelled(device.api.explain(result, "launch", error), "kernel", info.name, error);
        for (axis = 0; axis < 3; ++axis) {
            start[axis] += part(axis);
            if (start[axis] < dispatch.grid[axis]) break;
            start[axis] = 0;
        }
    }
    return WEFT_OK;
}

weft_status launch_each(const Device& device, const weft_work& work, Stream stream, weft_error* error) {
    for (uint32_t i = 0; i < work.dispatch_count; ++i)
        WEFT_RETURN_IF_FAILED(launch(device, work, work.dispatches[i], stream, error));
    return WEFT_OK;
}

weft_status launch_all(Device& device, const weft_work& work, weft_error* error) {
    return static_cast<Loaded*>(work.loaded)->replays.run(device, work, launch_each, error);
}

/// `events` has been created: one for each reading that `timing` wants.
weft_status launch_timed(Device& device, const weft_work& work, const weft_timing& timing, const Array<Event>& events,
                         weft_error* error) {
    const Api& api = device.api;
    const auto record = [&](size_t index) {
        return api.check(api.record_event(events[index], device.stream()), "record an event", error);
    };
    WEFT_RETURN_IF_FAILED(record(0));
    for (uint32_t i = 0; timing.per_dispatch != 0 && i < work.dispatch_count; ++i) {
        WEFT_RETURN_IF_FAILED(launch(device, work, work.dispatches[i], device.stream(), error));
        WEFT_RETURN_IF_FAILED(record(i + 1));
    }
    for (uint32_t i = 0; timing.per_dispatch == 0 && i < timing.repeats; ++i)
        WEFT_RETURN_IF_FAILED(launch_all(device, work, error));
    if (timing.per_dispatch == 0) WEFT_RETURN_IF_FAILED(record(1));
    WEFT_RETURN_IF_FAILED(api.check(api.finish_stream(device.stream()), "finish its work", error));
    timing.nanoseconds[0] = 0;
    for (size_t i = 1; i < events.size(); ++i) {
        float milliseconds = 0;
        WEFT_RETURN_IF_FAILED(
            api.check(api.time_events(&milliseconds, events[i - 1], events[i]), "read its clock", error));
        timing.nanoseconds[i] = timing.nanoseconds[i - 1] + static_cast<uint64_t>(max(double{milliseconds}, 0.0) * 1e6);
    }
    return WEFT_OK;
}

weft_status execute_timed(Device& device, const weft_work& work, const weft_timing& timing, weft_error* error) {
    const Api& api = device.api;
    Array<Event> events;
    if (!events.resize(device.allocator, timing.per_dispatch != 0 ? work.dispatch_count + 1 : 2))
        return out_of_memory(error);
    Result result = kSuccess;
    for (Event& event : events) {
        if (result == kSuccess) result = api.create_event(&event, 0);
    }
    const weft_status status = result == kSuccess ? launch_timed(device, work, timing, events, error)
                                                  : api.explain(result, "create an event", error);
    for (Event event : events) {
        if (event != nullptr) api.destroy_event(event);
    }
    return status;
}

}  // namespace

weft_status load_module(const Api& api, const void* text, Module& module, weft_error* error) {
    char log[1536] = {};
    int options[] = {kJitErrorLog, kJitErrorLogBytes};
    void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};  // NOLINT(performance-no-int-to-ptr): CUDA's way.
    Module made = nullptr;
    const weft_status status = api.check(api.load_module(&made, text, 2, options, values), "compile PTX", error);
    if (status == WEFT_OK) module = made;
    if (status != WEFT_OK && log[0] != 0) append(error, "\n%s", log);
    return status;
}

weft_status load(void* state, const weft_code* code, void** result, weft_error* error) {
    const Current current(state);
    auto* loaded = make<Loaded>(current.device.allocator);
    if (loaded == nullptr) return out_of_memory(error);
    const weft_status status = load_code(current.device, *code, *loaded, error);
    if (status == WEFT_OK) {
        *result = loaded;
    } else {
        unload(state, loaded);
    }
    return status;
}

void unload(void* state, void* loaded) {
    const Current current(state);
    static_cast<Loaded*>(loaded)->replays.clear(current.api);
    for (Module module : static_cast<Loaded*>(loaded)->modules) {
        if (module != nullptr) current.api.unload_module(module);
    }
    destroy(current.device.allocator, static_cast<Loaded*>(loaded));
}

weft_status execute(void* state, const weft_work* work, void* /*prepared*/, const weft_timing* timing,
                    weft_error* error) {
    const Current current(state);
    return timing != nullptr ? execute_timed(current.device, *work, *timing, error)
                             : launch_all(current.device, *work, error);
}

}  // namespace weft::cuda
