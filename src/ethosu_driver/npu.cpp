#include "ethosu_driver/npu.h"

namespace weft::ethosu {
namespace {

uint32_t architecture_major(const weft_ethosu_npu& npu) { return npu.id >> 28U; }
uint32_t architecture_minor(const weft_ethosu_npu& npu) { return npu.id >> 20U & 0xFFU; }

}  // namespace

const NamedConfig* npu_at(uint32_t index) { return index < sizeof kNpus / sizeof *kNpus ? &kNpus[index] : nullptr; }

const char* npu_name(Config config) { return find_npu(config) != nullptr ? find_npu(config)->name : nullptr; }

weft_status check_suits(const weft_ethosu_npu& stream, const weft_ethosu_npu& hardware, weft_error* error) {
    const Config wanted = {stream.config};
    const Config present = {hardware.config};
    if (find_npu(wanted) != find_npu(present)) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "it was compiled for %s, and this NPU is %s", npu_name(wanted),
                              find_npu(present) != nullptr ? npu_name(present) : "unknown");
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
