// What every platform shares: a variant is parsed once, at load, and a run takes its steps in order.
#include "ethosu_driver/driver.h"

#include "ethosu_driver/copy.h"
#include "ethosu_driver/cpu_steps.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/variant.h"
#include "runtime/core/error.h"
#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

using namespace runtime;
using bundle::EthosuRun;
using bundle::EthosuSharedPort;
using bundle::record::kNpuAlignment;
namespace region = bundle::ethosu_region;

constexpr size_t kBufferAlignment = 64;  // Also a whole number of cache lines.

struct Device {
    const weft_allocator& allocator;
    weft_ethosu_platform platform;
    weft_ethosu_native native;
    weft_ethosu_npu npu = {};  ///< Zero: any.
    void* state = nullptr;
    Cpu cpu = {};
};

struct Step : Phase {
    uint32_t scalar_count;
    bool is_on_platform;
    uint32_t own_regions;  ///< A bit for each that the platform has placed.

    bool is_on_cpu() const { return run == nullptr && copy == nullptr; }
};

struct Loaded {
    Array<Step> steps;
    Array<weft_ethosu_spec> specs;
    void* own_fast_scratch = nullptr;
    size_t fast_scratch_bytes = 0;
    CpuSteps cpu_steps;
};

Device& device_of(void* state) { return *static_cast<Device*>(state); }

weft_status read_steps(const Device& device, const weft_code& code, Loaded& loaded, weft_error* error) {
    if (!loaded.steps.resize(device.allocator, code.function_count)) return no_memory("a model", sizeof(Step), error);
    size_t spec_count = 0;
    for (uint32_t i = 0; i < code.function_count; ++i) {
        Step& step = loaded.steps[i];
        WEFT_RETURN_IF_FAILED(read_phase(code, i, step, error));
        step.scalar_count = item(code.functions, i).scalar_count;
        if (step.run == nullptr) continue;
        WEFT_RETURN_IF_FAILED(check_npu(step.model.npu, device.native, device.npu, error));
        spec_count += step.model.spec_count;
        loaded.fast_scratch_bytes = max(loaded.fast_scratch_bytes, step.model.region_bytes[region::kFastScratch]);
    }
    if (!loaded.specs.resize(device.allocator, spec_count)) return no_memory("a model", sizeof(Step), error);
    weft_ethosu_spec* specs = loaded.specs.data();
    for (Step& step : loaded.steps) {
        unpack_specs(step, specs);
        step.model.specs = specs;
        specs += step.model.spec_count;
    }
    return WEFT_OK;
}

weft_status find_fast_scratch(const Device& device, Loaded& loaded, weft_error* error) {
    const size_t bytes = loaded.fast_scratch_bytes;
    if (bytes == 0 || (device.platform.flags & WEFT_ETHOSU_OWN_FAST_SCRATCH) != 0) return WEFT_OK;
    if (device.native.fast_scratch != nullptr) return check_fast_scratch(bytes, device.native, error);
    loaded.own_fast_scratch =
        device.allocator.allocate(device.allocator.context, round_up(bytes, kBufferAlignment), kBufferAlignment);
    return loaded.own_fast_scratch != nullptr ? WEFT_OK : no_memory("the fast scratch", bytes, error);
}

weft_status load_steps(const Device& device, const weft_code& code, Loaded& loaded, weft_error* error) {
    WEFT_RETURN_IF_FAILED(read_steps(device, code, loaded, error));
    WEFT_RETURN_IF_FAILED(loaded.cpu_steps.load(device.cpu, code, error));
    for (Step& step : loaded.steps) {
        if (step.run == nullptr) continue;
        WEFT_RETURN_IF_FAILED(device.platform.load(device.state, &step.model, error));
        step.is_on_platform = true;
        for (uint32_t i = 0; i < region::kCount; ++i)
            step.own_regions |= step.model.regions[i] != nullptr ? 1U << i : 0;
    }
    return find_fast_scratch(device, loaded, error);
}

Step& run_step(const Loaded& loaded, Step& step) { return step.run != nullptr ? step : loaded.steps[step.copy->run]; }

bool lies_within(int64_t offset, uint64_t bytes, uint64_t room) {
    return bytes <= room && static_cast<uint64_t>(offset) <= room - bytes;
}

int64_t array_offset(const Step& copy, const weft_dispatch& dispatch) {
    return copy.scalar_count == 0 ? 0 : dispatch.scalars[0];
}

EthosuSharedPort shared_port(const weft_dispatch& dispatch, uint32_t scalar) {
    return {dispatch.scalars[scalar], dispatch.scalars[scalar + 1], dispatch.scalars[scalar + 2]};
}

bool suits(const Loaded& loaded, const weft_dispatch& dispatch) {
    Step& step = loaded.steps[dispatch.function];
    if (step.is_on_cpu()) return loaded.cpu_steps.suits(dispatch);
    if (reinterpret_cast<uintptr_t>(dispatch.pointers[0]) % kNpuAlignment != 0 ||
        dispatch.bindings[0].bytes < run_step(loaded, step).run->offset_of(region::kCount)) {
        return false;
    }
    if (step.copy != nullptr) {
        const uint64_t bytes = array_bytes(*step.copy);
        const uint64_t room = dispatch.bindings[1].bytes;
        return step.scalar_count == 0 ? bytes == room : lies_within(dispatch.scalars[0], bytes, room);
    }
    for (uint32_t i = 0; i < step.scalar_count; i += EthosuSharedPort::kScalars) {
        const EthosuSharedPort port = shared_port(dispatch, i);
        if (!lies_within(port.offset, port.bytes, step.model.region_bytes[region::kScratch])) return false;
    }
    return true;
}

/// The plan that sized the buffers is the bundle's own, so it is held against the steps before any of them starts.
weft_status check_work(const Loaded& loaded, const weft_work& work, weft_error* error) {
    for (uint32_t i = 0; i < work.dispatch_count; ++i) {
        if (!suits(loaded, work.dispatches[i]))
            return weft_error_set(error, WEFT_INVALID_BUNDLE, "the bundle's buffers do not suit its NPU model");
    }
    for (uint32_t i = 0; i < work.argument_count; ++i) {
        const weft_argument& argument = work.arguments[i];
        const auto* bytes = static_cast<const uint8_t*>(argument.pointer);
        for (size_t at = 0; argument.role == WEFT_INPUT && argument.type == WEFT_BOOL && at < argument.binding.bytes;
             ++at) {
            if (bytes[at] <= 1) continue;
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "element %zu of input%u is %u, which is no bool", at,
                                  unsigned{i}, unsigned{bytes[at]});
        }
    }
    return WEFT_OK;
}

void place_regions(const Device& device, const Loaded& loaded, Step& step, void* scratch) {
    void* fast_scratch = loaded.own_fast_scratch != nullptr ? loaded.own_fast_scratch : device.native.fast_scratch;
    for (uint32_t i = region::kScratch; i < region::kCount; ++i) {
        if ((step.own_regions >> i & 1U) != 0) continue;
        step.model.regions[i] =
            EthosuRun::in_scratch(i) ? static_cast<uint8_t*>(scratch) + step.run->offset_of(i) : fast_scratch;
    }
}

/// Where the platform has a scratch region of its own, moves the ports that other steps expect in the caller's.
void mirror_shared_ports(const Step& run, const weft_dispatch& dispatch, bool outputs) {
    auto* own = static_cast<uint8_t*>(run.model.regions[region::kScratch]);
    auto* shared = static_cast<uint8_t*>(dispatch.pointers[0]);
    for (uint32_t i = 0; own != shared && i < run.scalar_count; i += EthosuSharedPort::kScalars) {
        const EthosuSharedPort port = shared_port(dispatch, i);
        if ((port.is_output != 0) != outputs) continue;
        __builtin_memcpy((outputs ? shared : own) + port.offset, (outputs ? own : shared) + port.offset,
                         static_cast<size_t>(port.bytes));
    }
}

weft_status run_or_copy(const Device& device, const Loaded& loaded, const weft_dispatch& dispatch, weft_error* error) {
    Step& step = loaded.steps[dispatch.function];
    Step& run = run_step(loaded, step);
    place_regions(device, loaded, run, dispatch.pointers[0]);
    if (step.copy != nullptr) {
        perform(*step.copy, static_cast<uint8_t*>(run.model.regions[step.copy->region]),
                static_cast<uint8_t*>(dispatch.pointers[1]) + array_offset(step, dispatch));
        return WEFT_OK;
    }
    mirror_shared_ports(run, dispatch, false);
    WEFT_RETURN_IF_FAILED(device.platform.run(device.state, &run.model, error));
    mirror_shared_ports(run, dispatch, true);
    return WEFT_OK;
}

weft_status execute_step(const Device& device, const Loaded& loaded, const weft_work& work,
                         const weft_dispatch& dispatch, weft_error* error) {
    const Step& step = loaded.steps[dispatch.function];
    const weft_ethosu_phase phase = step.is_on_cpu()       ? WEFT_ETHOSU_CPU
                                    : step.copy != nullptr ? static_cast<weft_ethosu_phase>(step.copy->phase)
                                                           : WEFT_ETHOSU_NPU;
    const weft_ethosu_native& hooks = device.native;
    if (hooks.begin != nullptr) hooks.begin(hooks.context, phase);
    const weft_status status = step.is_on_cpu() ? loaded.cpu_steps.execute(device.cpu, work, dispatch, error)
                                                : run_or_copy(device, loaded, dispatch, error);
    if (hooks.end != nullptr) hooks.end(hooks.context, phase, status);
    return status;
}

}  // namespace

weft_status calls::count_devices(void* platform, const weft_allocator* allocator, uint32_t* count, weft_error* error) {
    const auto& table = *static_cast<const weft_ethosu_platform*>(platform);
    return table.count_devices(table.context, allocator, count, error);
}

weft_status calls::open(void* platform, const weft_host* host, void** state, weft_device_info* info,
                        weft_error* error) {
    auto* device =
        make<Device>(host->allocator, host->allocator, read_sized(static_cast<const weft_ethosu_platform*>(platform)),
                     read_sized(static_cast<const weft_ethosu_native*>(host->native)));
    if (device == nullptr) return no_memory("a device", sizeof(Device), error);
    weft_status status = take_native(device->native, error);
    if (status == WEFT_OK) {
        status =
            device->platform.open(device->platform.context, host, &device->native, &device->state, &device->npu, error);
    }
    if (status == WEFT_OK) {
        status = device->cpu.open(*host, *info, error);
        if (status != WEFT_OK) device->platform.close(device->state);
    }
    if (status != WEFT_OK) {
        destroy(host->allocator, device);
        return status;
    }
    *state = device;
    const bool is_simulated = device->npu.config == 0;
    info->flags = WEFT_DEVICE_HOST_MEMORY | WEFT_DEVICE_TIMESTAMPS | (is_simulated ? WEFT_DEVICE_SOFTWARE : 0);
    info->target = "ethosu";
    info->name = !is_simulated                   ? npu_name({device->npu.config})
                 : device->native.npu != nullptr ? device->native.npu
                                                 : "any Ethos-U";
    info->native = &device->native;
    return WEFT_OK;
}

void calls::close(void* state) {
    Device& device = device_of(state);
    device.cpu.close();
    device.platform.close(device.state);
    destroy(device.allocator, &device);
}

weft_status calls::allocate(void* state, weft_memory* memory, weft_error* error) {
    if (memory->wrapped != 0) {
        if (memory->pointer != nullptr) return WEFT_OK;
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "an Ethos-U wraps a pointer, not a handle");
    }
    const weft_allocator& allocator = device_of(state).allocator;
    const auto bytes = static_cast<size_t>(min<uint64_t>(memory->bytes, SIZE_MAX));
    memory->pointer = bytes == SIZE_MAX ? nullptr : allocator.allocate(allocator.context, bytes, kBufferAlignment);
    return memory->pointer != nullptr ? WEFT_OK : no_memory("a buffer", bytes, error);
}

void calls::free(void* state, weft_memory* memory) {
    const weft_allocator& allocator = device_of(state).allocator;
    if (memory->wrapped == 0) allocator.free(allocator.context, memory->pointer, static_cast<size_t>(memory->bytes));
}

weft_status calls::load(void* state, const weft_code* code, void** result, weft_error* error) {
    const Device& device = device_of(state);
    auto* loaded = make<Loaded>(device.allocator);
    if (loaded == nullptr) return no_memory("a model", sizeof(Loaded), error);
    const weft_status status = load_steps(device, *code, *loaded, error);
    if (status == WEFT_OK) {
        *result = loaded;
    } else {
        unload(state, loaded);
    }
    return status;
}

void calls::unload(void* state, void* loaded) {
    const Device& device = device_of(state);
    auto* model = static_cast<Loaded*>(loaded);
    for (Step& step : model->steps) {
        if (step.is_on_platform) device.platform.unload(device.state, &step.model);
    }
    model->cpu_steps.unload(device.cpu);
    if (model->own_fast_scratch != nullptr) {
        device.allocator.free(device.allocator.context, model->own_fast_scratch,
                              round_up(model->fast_scratch_bytes, kBufferAlignment));
    }
    destroy(device.allocator, model);
}

weft_status calls::execute(void* state, const weft_work* work, void* /*prepared*/, const weft_timing* timing,
                           weft_error* error) {
    const auto& loaded = *static_cast<const Loaded*>(work->loaded);
    WEFT_RETURN_IF_FAILED(check_work(loaded, *work, error));
    if (timing != nullptr) timing->nanoseconds[0] = timing->nanoseconds[1] = weft_get_nanoseconds();
    for (uint32_t repeat = 0; repeat < (timing != nullptr ? timing->repeats : 1); ++repeat) {
        for (uint32_t i = 0; i < work->dispatch_count; ++i) {
            WEFT_RETURN_IF_FAILED(execute_step(device_of(state), loaded, *work, work->dispatches[i], error));
            if (timing != nullptr) timing->nanoseconds[timing->per_dispatch != 0 ? i + 1 : 1] = weft_get_nanoseconds();
        }
    }
    return WEFT_OK;
}

weft_status count_one(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count, weft_error* /*error*/) {
    *count = 1;
    return WEFT_OK;
}

weft_status check_only_device(const weft_host& host, weft_error* error) {
    if (host.index == 0) return WEFT_OK;
    return weft_error_set(error, WEFT_NOT_FOUND, "there is no NPU %u; there is only one", unsigned{host.index});
}

}  // namespace weft::ethosu

void weft_ethosu_make_driver(const weft_ethosu_platform* platform, weft_driver* driver) {
    weft::runtime::write_sized(driver, weft::ethosu::driver_over(*platform));
}
