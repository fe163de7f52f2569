// The driver's table over a platform, as a constant, so that firmware keeps it in flash.
#pragma once

#include "weft/weft_ethosu.h"

namespace weft::ethosu {

namespace calls {
weft_status count_devices(void* platform, const weft_allocator* allocator, uint32_t* count, weft_error* error);
weft_status open(void* platform, const weft_host* host, void** state, weft_device_info* info, weft_error* error);
void close(void* state);
weft_status allocate(void* state, weft_memory* memory, weft_error* error);
void free(void* state, weft_memory* memory);
weft_status load(void* state, const weft_code* code, void** result, weft_error* error);
void unload(void* state, void* loaded);
weft_status execute(void* state, const weft_work* work, void* prepared, const weft_timing* timing, weft_error* error);
}  // namespace calls

constexpr weft_driver driver_over(const weft_ethosu_platform& platform) {
    return {.size = sizeof(weft_driver),
            .name = platform.name,
            .context = const_cast<weft_ethosu_platform*>(&platform),
            .count_devices = calls::count_devices,
            .open = calls::open,
            .close = calls::close,
            .allocate = calls::allocate,
            .free = calls::free,
            .load = calls::load,
            .unload = calls::unload,
            .execute = calls::execute};
}

/// For a platform that has exactly one device.
weft_status count_one(void* context, const weft_allocator* allocator, uint32_t* count, weft_error* error);
weft_status check_only_device(const weft_host& host, weft_error* error);

}  // namespace weft::ethosu
