// Which Ethos-U a command stream was compiled for. Freestanding.
#pragma once

#include <stdint.h>

namespace weft::ethosu {

enum class Product : uint8_t { U55, U65, U85 };

/// The bytes at the end of the shared RAM that hold lookup tables.
constexpr uint32_t kTableSpace = 2048;

/// The NPU's CONFIG register, which Vela also writes into a driver payload.
struct Config {
    uint32_t word = 0;

    constexpr Product product() const { return static_cast<Product>(word >> 28); }
    constexpr uint32_t macs() const { return 1U << (word & 15); }
    constexpr uint32_t stream_version() const { return word >> 4 & 15; }
    /// Each decodes a stream of weights of its own.
    constexpr uint32_t cores() const {
        if (product() == Product::U55 || macs() < 512) return 1;
        return macs() == 512 ? 2 : 4;
    }
    /// The bytes of the RAM that a DMA can reach inside one core. On U85 it holds only tables.
    constexpr uint32_t shram_size() const {
        return product() == Product::U85 ? kTableSpace : (word >> 8 & 255) * 1024 / cores();
    }
};

struct NamedConfig {
    const char* name;
    Config config;
};

/// Every Ethos-U, under Vela's names.
inline constexpr NamedConfig kNpus[] = {
    {"ethos-u55-32", {0x1005}},       {"ethos-u55-64", {0x1006}},       {"ethos-u55-128", {0x1807}},
    {"ethos-u55-256", {0x3008}},      {"ethos-u65-256", {0x10003008}},  {"ethos-u65-512", {0x10006009}},
    {"ethos-u85-128", {0x20000017}},  {"ethos-u85-256", {0x20000018}},  {"ethos-u85-512", {0x20000019}},
    {"ethos-u85-1024", {0x2000001A}}, {"ethos-u85-2048", {0x2000001B}},
};

/// Returns the NPU with this product and MAC count, or null.
constexpr const NamedConfig* find_npu(Config config) {
    for (const NamedConfig& known : kNpus) {
        if (known.config.product() == config.product() && known.config.macs() == config.macs()) return &known;
    }
    return nullptr;
}

/// Whether it is one that Vela could have written: a known NPU, with the shared RAM that this has.
constexpr bool is_known(Config config) {
    const NamedConfig* known = find_npu(config);
    return known != nullptr && known->config.stream_version() == config.stream_version() &&
           known->config.shram_size() == config.shram_size();
}

}  // namespace weft::ethosu
