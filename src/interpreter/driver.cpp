#include "interpreter/driver.h"

#include <algorithm>
#include <cstdio>
#include <new>

#include "compiler/check/check.h"
#include "interpreter/interpreter.h"
#include "interpreter/variant.h"
#include "interpreter/wide_sums.h"

namespace weft::interpreter {
namespace {

constexpr size_t kAlignment = 64;

struct Loaded {
    Sources sources;
    graph::Entry entry;
};

/// A device is nothing but its host.
const weft_host& host_of(void* device) { return *static_cast<const weft_host*>(device); }

weft_status fail(weft_error* error, weft_status status, const char* message) {
    std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

/// No exception may cross the driver table.
weft_status guarded(weft_error* error, FunctionRef<weft_status()> work) {
    try {
        return work();
    } catch (const std::bad_alloc&) {
        return fail(error, WEFT_OUT_OF_MEMORY, "the interpreter ran out of memory");
    } catch (const std::exception& problem) {
        return fail(error, WEFT_DEVICE_ERROR, problem.what());
    }
}

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count,
                          weft_error* /*error*/) {
    *count = 1;
    return WEFT_OK;
}

weft_status open(void* /*context*/, const weft_host* host, void** device, weft_device_info* info, weft_error* error) {
    if (host->index != 0) return fail(error, WEFT_NOT_FOUND, "there is only one interpreter, interp:0");
    *device = const_cast<weft_host*>(host);
    info->name = "reference interpreter";
    info->flags = WEFT_DEVICE_HOST_MEMORY;
    info->features = WEFT_FEATURE_FLOAT16 | WEFT_FEATURE_FLOAT64 | WEFT_FEATURE_INT64 | WEFT_FEATURE_NARROW_STORAGE |
                     WEFT_FEATURE_FLOAT_ATOMIC_ADD | WEFT_FEATURE_SUBGROUPS | WEFT_FEATURE_STRICT_FLOAT;
    info->compute_units = 1;
    info->subgroup_size = Options().subgroup_size;
    return WEFT_OK;
}

weft_status allocate(void* device, weft_memory* memory, weft_error* error) {
    if (memory->wrapped != 0) {
        if (memory->pointer != nullptr || memory->bytes == 0) return WEFT_OK;
        return fail(error, WEFT_INVALID_ARGUMENT, "the interpreter wraps only a host pointer");
    }
    const weft_allocator& allocator = host_of(device).allocator;
    memory->pointer = allocator.allocate(allocator.context, memory->bytes, kAlignment);
    if (memory->pointer != nullptr) return WEFT_OK;
    const std::string message = "out of memory: cannot allocate " + std::to_string(memory->bytes) + " bytes";
    return fail(error, WEFT_OUT_OF_MEMORY, message.c_str());
}

void free_memory(void* device, weft_memory* memory) {
    const weft_allocator& allocator = host_of(device).allocator;
    if (memory->wrapped == 0) allocator.free(allocator.context, memory->pointer, memory->bytes);
}

Result<Loaded> check_again(const weft_code& code) {
    if (code.module_count != 1 || code.function_count != 1 || code.modules[0].format != WEFT_FORMAT_SOURCE) {
        return Error{"the interpreter needs a program's source"};
    }
    const Sources sources =
        WEFT_TRY(unpack_sources({static_cast<const uint8_t*>(code.modules[0].bytes), code.modules[0].byte_count}));
    graph::Program program = WEFT_TRY(weft::check_again(sources, {code.functions[0].name}));
    for (graph::Entry& entry : program.entries) {
        if (entry.name != code.functions[0].name) continue;
        if (code.functions[0].driver_data_bytes == 0) widen_sums(entry);
        return Loaded{std::move(program.sources), std::move(entry)};
    }
    return Error{"the bundle's source lacks this entry"};
}

weft_status load(void* /*device*/, const weft_code* code, void** loaded, weft_error* error) {
    return guarded(error, [&]() -> weft_status {
        Result<Loaded> checked = check_again(*code);
        if (!checked) return fail(error, WEFT_INVALID_BUNDLE, checked.error().message.c_str());
        *loaded = new Loaded(std::move(*checked));
        return WEFT_OK;
    });
}

void unload(void* /*device*/, void* loaded) { delete static_cast<Loaded*>(loaded); }

EntryCall call_of(const graph::Entry& entry, const weft_work& work) {
    const std::span arguments(work.arguments, work.argument_count);
    const std::span buffers(work.dispatches[0].pointers, work.code->functions[0].buffer_count);
    const auto arrays =
        std::ranges::count_if(arguments, [](const weft_argument& item) { return item.role != WEFT_SCALAR; });
    EntryCall call;
    for (auto i = static_cast<size_t>(arrays); i < buffers.size(); ++i) call.constants.push_back(buffers[i]);
    for (const weft_argument& argument : arguments) {
        call.arrays.push_back(argument.pointer);
        call.scalars.push_back(argument.scalar);
    }
    for (const graph::Dimension& dimension : entry.dimensions) {
        call.dimensions.push_back(static_cast<int32_t>(arguments[dimension.parameter].extents[dimension.axis]));
    }
    return call;
}

weft_status execute(void* device, const weft_work* work, void* /*prepared*/, const weft_timing* /*timing*/,
                    weft_error* error) {
    const Loaded& loaded = *static_cast<const Loaded*>(work->loaded);
    if (work->argument_count != loaded.entry.parameters.size()) {
        return fail(error, WEFT_INVALID_BUNDLE, "the bundle's source has another signature than its entry");
    }
    const auto print = [&hooks = host_of(device).hooks](const std::string& line) {
        if (hooks.print != nullptr) return hooks.print(hooks.context, line.c_str());
        std::puts(line.c_str());
    };
    return guarded(error, [&]() -> weft_status {
        const Status status = run_entry(loaded.entry, call_of(loaded.entry, *work),
                                        {.sources = &loaded.sources, .print = print, .interrupt = work->interrupt});
        if (status) return WEFT_OK;
        if (work->interrupt != nullptr && *work->interrupt != 0) return WEFT_INTERRUPTED;
        return fail(error, WEFT_DEVICE_ERROR, loaded.sources.describe(status.error()).c_str());
    });
}

constexpr weft_driver kDriver = {
    .size = sizeof(weft_driver),
    .flags = WEFT_DRIVER_CONCURRENT,
    .name = "interp",
    .count_devices = count_devices,
    .open = open,
    .close = [](void* /*device*/) {},
    .allocate = allocate,
    .free = free_memory,
    .load = load,
    .unload = unload,
    .execute = execute,
};

}  // namespace

const weft_driver* driver() { return &kDriver; }

}  // namespace weft::interpreter
