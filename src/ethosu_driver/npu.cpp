#include "ethosu_driver/npu.h"

#include "bundle/format.h"
#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

uint32_t architecture_major(const weft_ethosu_npu& npu) { return npu.id >> 28U; }
uint32_t architecture_minor(const weft_ethosu_npu& npu) { return npu.id >> 20U & 0xFFU; }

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

}  // namespace

const NamedConfig* npu_at(uint32_t index) { return index < sizeof kNpus / sizeof *kNpus ? &kNpus[index] : nullptr; }

const char* npu_name(Config config) { return find_npu(config) != nullptr ? find_npu(config)->name : nullptr; }

weft_status take_native(weft_ethosu_native& native, weft_error* error) {
    if (reinterpret_cast<uintptr_t>(native.fast_scratch) % bundle::record::kNpuAlignment != 0) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the fast scratch must be aligned to 16 bytes");
    }
    if (native.npu == nullptr) return WEFT_OK;
    for (const NamedConfig& known : kNpus) {
        if (!runtime::same_text(known.name, native.npu)) continue;
        native.npu = known.name;
        return WEFT_OK;
    }
    return weft_error_set(error, WEFT_NOT_FOUND, "there is no NPU '%s'", native.npu);
}

weft_status check_npu(const weft_ethosu_npu& stream, const weft_ethosu_native& native, const weft_ethosu_npu& hardware,
                      weft_error* error) {
    if (native.npu != nullptr && native.npu != npu_name({stream.config})) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "it was compiled for %s, and this NPU is %s",
                              npu_name({stream.config}), native.npu);
    }
    return hardware.config == 0 ? WEFT_OK : check_suits(stream, hardware, error);
}

weft_status check_fast_scratch(size_t bytes, const weft_ethosu_native& native, weft_error* error) {
    if (bytes <= native.fast_scratch_bytes) return WEFT_OK;
    return weft_error_set(error, WEFT_OUT_OF_MEMORY, "the fast scratch takes %zu bytes, but the device was given %zu",
                          bytes, native.fast_scratch_bytes);
}

weft_status no_memory(const char* what, size_t bytes, weft_error* error) {
    return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: %s takes %zu bytes", what, bytes);
}

}  // namespace weft::ethosu
