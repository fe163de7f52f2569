#include "ethosu_driver/npu.h"

namespace weft::ethosu {
namespace {

constexpr NamedConfig kU85[] = {
    {"ethos-u85-128", {0x20000017}},  {"ethos-u85-256", {0x20000018}},  {"ethos-u85-512", {0x20000019}},
    {"ethos-u85-1024", {0x2000001A}}, {"ethos-u85-2048", {0x2000001B}},
};

const NamedConfig* find(Config config) {
    for (uint32_t index = 0;; ++index) {
        const NamedConfig* known = npu_at(index);
        if (known == nullptr || (known->config.product() == config.product() && known->config.macs() == config.macs()))
            return known;
    }
}

uint32_t architecture_major(const weft_ethosu_npu& npu) { return npu.id >> 28U; }
uint32_t architecture_minor(const weft_ethosu_npu& npu) { return npu.id >> 20U & 0xFFU; }

}  // namespace

const NamedConfig* npu_at(uint32_t index) {
    constexpr uint32_t kOlder = sizeof kU55AndU65 / sizeof *kU55AndU65;
    if (index < kOlder) return &kU55AndU65[index];
    return index - kOlder < sizeof kU85 / sizeof *kU85 ? &kU85[index - kOlder] : nullptr;
}

const char* npu_name(Config config) { return find(config) != nullptr ? find(config)->name : nullptr; }

bool is_known(Config config) {
    const NamedConfig* known = find(config);
    return known != nullptr && known->config.stream_version() == config.stream_version() &&
           (config.product() == Product::U85 || known->config.shram_size() == config.shram_size());
}

weft_status check_suits(const weft_ethosu_npu& stream, const weft_ethosu_npu& hardware, weft_error* error) {
    const Config wanted = {stream.config};
    const Config present = {hardware.config};
    if (find(wanted) != find(present)) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "it was compiled for %s, and this NPU is %s", npu_name(wanted),
                              find(present) != nullptr ? npu_name(present) : "unknown");
    }
    if (wanted.stream_version() == present.stream_version() &&
        architecture_major(stream) == architecture_major(hardware) &&
        architecture_minor(stream) <= architecture_minor(hardware)) {
        return WEFT_OK;
    }
    return weft_error_set(error, WEFT_UNSUPPORTED,
                          "it needs architecture %u.%u and stream version %u, and this NPU has %u.%u and %u",
                          unsigned{architecture_major(stream)}, unsigned{architecture_minor(stream)},
                          unsigned{wanted.stream_version()}, unsigned{architecture_major(hardware)},
                          unsigned{architecture_minor(hardware)}, unsigned{present.stream_version()});
}

}  // namespace weft::ethosu
