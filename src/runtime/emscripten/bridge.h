// The functions of the JavaScript library, which web/emscripten/bridge.js defines. It reads these structs, and those
// of weft_driver.h, straight from memory.
#pragma once

#include "runtime/drivers/webgpu/transfers.h"

// A `device`, a `code` and a buffer are handles of JavaScript objects.
extern "C" {

struct weft_js_facts {
    double features, compute_units, subgroup_size, max_group_threads, max_shared_bytes, max_binding_bytes,
        max_buffer_bytes, is_software;
    char name[128];
};

// These three suspend the program.
weft_status weft_js_request(uint32_t* device, weft_error* error);
weft_status weft_js_read(uint32_t device, const weft::webgpu::Range* from, void* data, weft_error* error);
weft_status weft_js_wait(uint32_t device, double ticket, double milliseconds, weft_error* error);

weft_status weft_js_probe(weft_error* error);
/// Leaves `device` alone unless the page supplied one.
weft_status weft_js_adopt(uint32_t* device, weft_error* error);
void weft_js_describe(uint32_t device, weft_js_facts* facts);
void weft_js_close(uint32_t device);

weft_status weft_js_allocate(uint32_t device, weft_memory* memory, weft_error* error);
void weft_js_free(const weft_memory* memory);
weft_status weft_js_write(uint32_t device, const weft::webgpu::Range* to, const void* data, weft_error* error);
weft_status weft_js_copy(uint32_t device, const weft::webgpu::Range* to, const weft::webgpu::Range* from,
                         weft_error* error);
weft_status weft_js_run_copier(uint32_t device, const weft::webgpu::CopierRun* run, weft_error* error);

weft_status weft_js_load(uint32_t device, const weft_code* code, void** loaded, weft_error* error);
void weft_js_unload(void* loaded);
weft_status weft_js_execute(uint32_t device, const weft_work* work, weft_error* error);

double weft_js_signal(uint32_t device);
weft_status weft_js_poll(uint32_t device, double ticket, weft_error* error);
}

static_assert(sizeof(void*) == 4 && sizeof(weft_dispatch) == 32 && sizeof(weft_binding) == 24 &&
                  offsetof(weft_memory, handle) == 16 && offsetof(weft_code, modules) == 32 &&
                  offsetof(weft_work, loaded) == 20 && offsetof(weft_function_info, driver_data_bytes) == 64,
              "bridge.js knows these layouts");
