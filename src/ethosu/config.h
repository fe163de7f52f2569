// Which Ethos-U a command stream was compiled for. Freestanding.
#pragma once

#include <stdint.h>

namespace weft::ethosu {

enum class Product : uint8_t { U55, U65, U85 };

/// The NPU's CONFIG register, which Vela also writes into a driver payload.
struct Config {
    uint32_t word = 0;

    constexpr Product product() const { return static_cast<Product>(word >> 28); }
    constexpr uint32_t macs() const { return 1U << (word & 15); }
    constexpr uint32_t stream_version() const { return word >> 4 & 15; }
    constexpr uint32_t cores() const { return product() == Product::U65 && macs() == 512 ? 2 : 1; }
    /// The shared RAM of one U55 or U65 core, in bytes.
    constexpr uint32_t shram_size() const { return (word >> 8 & 255) * 1024 / cores(); }
};

struct NamedConfig {
    const char* name;
    Config config;
};

/// Every U55 and U65, under Vela's names.
inline constexpr NamedConfig kU55AndU65[] = {
    {"ethos-u55-32", {0x1005}},  {"ethos-u55-64", {0x1006}},      {"ethos-u55-128", {0x1807}},
    {"ethos-u55-256", {0x3008}}, {"ethos-u65-256", {0x10003008}}, {"ethos-u65-512", {0x10006009}},
};

}  // namespace weft::ethosu
