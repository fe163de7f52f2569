// The calls of Arm's Ethos-U core driver (ethosu_driver.h, 1.0 and later) that Weft makes. The firmware links it.
#pragma once

#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(readability-identifier-naming): the names are Arm's.
extern "C" {

struct ethosu_driver;

struct ethosu_hw_info {
    uint32_t version_status, version_minor, version_major, product_major;
    uint32_t arch_patch_rev, arch_minor_rev, arch_major_rev;
    uint32_t macs_per_cc;  ///< Its logarithm.
    uint32_t cmd_stream_version, custom_dma;
};

/// Blocks until an NPU is free. Always null from a driver built with ETHOSU_MULTI_VARIANT.
ethosu_driver* ethosu_reserve_driver();
/// The same for one kind of NPU, as its CONFIG register names it; null if there is none. Weak, since 1.0 lacks it.
__attribute__((weak)) ethosu_driver* ethosu_reserve_driver_ex(uint32_t product, uint32_t log2_macs);
void ethosu_release_driver(ethosu_driver* driver);
void ethosu_get_hw_info(ethosu_driver* driver, ethosu_hw_info* info);
/// Blocks until the NPU stops. 0, or -1 for a refusal, a fault or a timeout.
int ethosu_invoke_v3(ethosu_driver* driver, const void* payload, int payload_bytes, uint64_t* bases,
                     const size_t* sizes, int count, void* user);
}
// NOLINTEND(readability-identifier-naming)
