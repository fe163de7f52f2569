// The platform that is Weft's own simulator.
#include <stdio.h>

#include "ethosu_driver/driver.h"
#include "ethosu_driver/regions.h"
#include "ethosu_driver/stream.h"
#include "ethosu_sim/simulator.h"
#include "runtime/core/error.h"
#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

using namespace runtime;
using ethosu_sim::Outcome;

constexpr size_t kWorkspaceAlignment = 64;

struct Device {
    const weft_allocator& allocator;
    const weft_ethosu_native& native;
};

struct Model {
    ethosu_sim::Simulator simulator;
    void* workspace;
    size_t workspace_bytes;
    const char* approximated;
};

/// Hands each layer of one run to the caller.
struct Reporter {
    const Device& device;
    Array<uint32_t> dense;
    bool lacks_memory = false;

    void report(const ethosu_sim::Layer& layer) {
        lacks_memory = lacks_memory || !dense.resize(device.allocator, layer.size() / sizeof(uint32_t) + 1);
        if (lacks_memory) return;
        layer.copy_to(reinterpret_cast<uint8_t*>(dense.data()));
        const FeatureMap map = layer.operation->stored();
        const weft_ethosu_layer result = {.size = sizeof result,
                                          .type = (map.is_signed ? WEFT_I8 : WEFT_U8) + __builtin_ctz(map.element_size),
                                          .operation = name_of(layer.operation->kind),
                                          .extents = {map.height, map.width, map.depth},
                                          .data = dense.data()};
        device.native.layer(device.native.context, &result);
    }
};

weft_status explain(const Outcome& outcome, weft_status otherwise, weft_error* error) {
    if (outcome.ok()) return WEFT_OK;
    const unsigned offset = outcome.offset;
    if (outcome.status == Outcome::Status::Unsupported) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "the simulator cannot run %s (at command 0x%x)", outcome.message,
                              offset);
    }
    return weft_error_set(error, otherwise, "the simulator faults at command 0x%x: %s", offset, outcome.message);
}

weft_status open(void* /*context*/, const weft_host* host, const weft_ethosu_native* native, void** state,
                 weft_ethosu_npu* /*npu*/, weft_error* error) {
    WEFT_RETURN_IF_FAILED(check_only_device(*host, error));
    *state = make<Device>(host->allocator, host->allocator, *native);
    return *state != nullptr ? WEFT_OK : weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory");
}

void close(void* state) { destroy(static_cast<Device*>(state)->allocator, static_cast<Device*>(state)); }

weft_status load(void* state, weft_ethosu_model* model, weft_error* error) {
    const weft_allocator& allocator = static_cast<Device*>(state)->allocator;
    const ethosu_sim::Stream stream = {
        {model->npu.config}, static_cast<const uint8_t*>(model->commands), model->command_bytes};
    ethosu_sim::Needs needs;
    WEFT_RETURN_IF_FAILED(explain(check(stream, needs), WEFT_INVALID_BUNDLE, error));
    const size_t sizes[] = {needs.fastest, needs.least};
    for (const size_t bytes : sizes) {
        void* workspace = allocator.allocate(allocator.context, bytes, kWorkspaceAlignment);
        if (workspace == nullptr) continue;
        model->state = make<Model>(allocator, ethosu_sim::Simulator(stream, needs, workspace, bytes), workspace, bytes,
                                   needs.approximated);
        if (model->state != nullptr) return WEFT_OK;
        allocator.free(allocator.context, workspace, bytes);
    }
    return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: the simulator takes %zu bytes", needs.least);
}

void unload(void* state, weft_ethosu_model* model) {
    const weft_allocator& allocator = static_cast<Device*>(state)->allocator;
    auto* loaded = static_cast<Model*>(model->state);
    allocator.free(allocator.context, loaded->workspace, loaded->workspace_bytes);
    destroy(allocator, loaded);
}

[[gnu::noinline]] void warn_of(const char* approximated, const weft_ethosu_native& native) {
    weft_error text;
    weft_error_set(&text, WEFT_OK, "the result is approximate: the simulator has TFLite's function in place of %s",
                   approximated);
    if (native.warn != nullptr) return native.warn(native.context, text.message);
#ifndef WEFT_BARE_METAL
    fprintf(stderr, "weft: warning: %s\n", text.message);
#endif
}

weft_status run(void* state, const weft_ethosu_model* model, weft_error* error) {
    Model& loaded = *static_cast<Model*>(model->state);
    Reporter reporter = {*static_cast<Device*>(state)};
    ethosu_sim::Job job = {.user = &reporter};
    for (uint32_t i = 0; i < kAllRegions; ++i) {
        job.regions[i] = {static_cast<uint8_t*>(region_start(*model, i)), region_size(*model, i),
                          i == bundle::ethosu_region::kConstants};
    }
    if (reporter.device.native.layer != nullptr) {
        job.on_layer = [](void* user, const ethosu_sim::Layer& layer) { static_cast<Reporter*>(user)->report(layer); };
    }
    WEFT_RETURN_IF_FAILED(explain(loaded.simulator.run(job), WEFT_DEVICE_ERROR, error));
    if (loaded.approximated != nullptr) warn_of(loaded.approximated, reporter.device.native);
    return reporter.lacks_memory ? weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory for a layer") : WEFT_OK;
}

constexpr weft_ethosu_platform kPlatform = {.size = sizeof(weft_ethosu_platform),
                                            .flags = WEFT_ETHOSU_PERSISTENT,
                                            .name = "ethosu-sim",
                                            .count_devices = count_one,
                                            .open = open,
                                            .close = close,
                                            .load = load,
                                            .unload = unload,
                                            .run = run};
constexpr weft_driver kDriver = driver_over(kPlatform);

}  // namespace
}  // namespace weft::ethosu

const weft_driver* weft_ethosu_sim_driver() { return &weft::ethosu::kDriver; }
