#include "ethosu_driver/variant.h"

#include "ethosu_driver/copy.h"
#include "ethosu_driver/stream.h"
#include "runtime/core/error.h"
#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

using bundle::EthosuCopy;
using bundle::EthosuHeader;
using bundle::EthosuPhase;
using bundle::EthosuRun;
namespace region = bundle::ethosu_region;

static_assert(region::kCount == WEFT_ETHOSU_REGIONS && uint32_t(EthosuPhase::CopyIn) == WEFT_ETHOSU_COPY_IN &&
              uint32_t(EthosuPhase::Npu) == WEFT_ETHOSU_NPU && uint32_t(EthosuPhase::CopyOut) == WEFT_ETHOSU_COPY_OUT);

template <typename Record>
const Record* record_of(const weft_function_info& function) {
    return function.driver_data_bytes >= sizeof(Record) ? static_cast<const Record*>(function.driver_data) : nullptr;
}

const EthosuRun* run_of(const weft_code& code, uint32_t function) {
    if (function >= code.function_count || function < cpu_code_of(code).function_count) return nullptr;
    const auto* run = record_of<EthosuRun>(item(code.functions, function));
    return run != nullptr && run->phase == EthosuPhase::Npu ? run : nullptr;
}

weft_status malformed(const char* what, weft_error* error) {
    return weft_error_set(error, WEFT_INVALID_BUNDLE, "the bundle has a malformed %s", what);
}

/// Moves `at` past one spec. False if that passes `end`, which may be null for specs that have been checked.
bool next_spec(const uint8_t*& at, const uint8_t* end, weft_ethosu_spec& spec) {
    const auto has = [&](size_t bytes) { return end == nullptr || bytes <= static_cast<size_t>(end - at); };
    spec.key = reinterpret_cast<const char*>(at);
    const size_t key_bytes = __builtin_strlen(spec.key) + 1;  // A zero follows every blob.
    uint32_t value_bytes = 0;
    if (!has(key_bytes + sizeof value_bytes)) return false;
    __builtin_memcpy(&value_bytes, at + key_bytes, sizeof value_bytes);
    at += key_bytes + sizeof value_bytes;
    if (!has(value_bytes)) return false;
    spec.value = at;
    spec.value_bytes = value_bytes;
    at += value_bytes;
    return true;
}

bool has_header(const weft_module_info& payload) {
    if (payload.format != WEFT_FORMAT_ETHOSU || payload.byte_count < sizeof(EthosuHeader)) return false;
    const size_t words = (payload.byte_count - sizeof(EthosuHeader)) / 4;
    const auto& header = *static_cast<const EthosuHeader*>(payload.bytes);
    const EthosuHeader expected(header.config, header.id, static_cast<uint32_t>(words));
    bool same = payload.byte_count % 4 == 0 && words <= EthosuHeader::kMaxWords;
    for (size_t i = 0; i < sizeof expected; ++i)
        same = same && static_cast<const uint8_t*>(payload.bytes)[i] == reinterpret_cast<const uint8_t*>(&expected)[i];
    return same;
}

weft_status read_run(const weft_code& code, const weft_function_info& function, Phase& phase, weft_error* error) {
    const EthosuRun& run = *phase.run;
    const weft_module_info& payload = item(code.modules, function.module);
    if (!has_header(payload)) return malformed("command stream header", error);
    if (function.buffer_count != 1 || function.buffer_written[0] == 0 || run.constants_module >= code.module_count ||
        function.scalar_count % bundle::EthosuSharedPort::kScalars != 0 ||
        item(code.modules, run.constants_module).byte_count < run.region_bytes[region::kConstants]) {
        return malformed("NPU run", error);
    }
    phase.specs = reinterpret_cast<const uint8_t*>(&run + 1);
    const uint8_t* at = phase.specs;
    const uint8_t* end = static_cast<const uint8_t*>(function.driver_data) + function.driver_data_bytes;
    for (uint32_t i = 0; i < run.spec_count; ++i) {
        if (weft_ethosu_spec spec = {}; !next_spec(at, end, spec)) return malformed("compile spec", error);
    }

    const auto& header = *static_cast<const EthosuHeader*>(payload.bytes);
    weft_ethosu_model& model = phase.model;
    model = {.size = sizeof model,
             .spec_count = run.spec_count,
             .npu = {header.config, header.id},
             .payload = &header,
             .payload_bytes = payload.byte_count,
             .commands = &header + 1,
             .command_bytes = payload.byte_count - sizeof header,
             .regions = {const_cast<void*>(item(code.modules, run.constants_module).bytes)}};
    for (uint32_t i = 0; i < region::kCount; ++i) model.region_bytes[i] = run.region_bytes[i];
    RegionBytes used;
    return check_stream({header.config}, static_cast<const uint8_t*>(model.commands), model.command_bytes,
                        run.region_bytes, used, error);
}

bool is_sound_copy(const weft_code& code, const weft_function_info& function, const EthosuCopy& copy) {
    const bool is_in = copy.phase == EthosuPhase::CopyIn;
    const EthosuRun* run = run_of(code, copy.run);
    return (is_in || copy.phase == EthosuPhase::CopyOut) && function.buffer_count == 2 &&
           function.buffer_written[is_in ? 0 : 1] != 0 && run != nullptr && is_well_formed(copy) &&
           copy.region < region::kCount && EthosuRun::in_scratch(copy.region) &&
           region_end(copy) <= run->region_bytes[copy.region] &&
           (copy.conversion != bundle::EthosuConversion::FromStart ||
            function.driver_data_bytes == sizeof copy + array_bytes(copy));
}

}  // namespace

weft_code cpu_code_of(const weft_code& code) {
    weft_code part = runtime::read_sized(&code);
    part.module_count = part.function_count = 0;
    while (part.module_count < code.module_count && item(code.modules, part.module_count).format != WEFT_FORMAT_ETHOSU)
        ++part.module_count;
    while (part.function_count < code.function_count &&
           item(code.functions, part.function_count).module < part.module_count)
        ++part.function_count;
    return part;
}

weft_status read_phase(const weft_code& code, uint32_t index, Phase& phase, weft_error* error) {
    const weft_function_info& function = item(code.functions, index);
    if (index < cpu_code_of(code).function_count) {
        phase = {};
        return function.scalar_count >= function.buffer_count ? WEFT_OK : malformed("step for the CPU", error);
    }
    phase = {.run = run_of(code, index)};
    if (phase.run != nullptr) return read_run(code, function, phase, error);
    phase.copy = record_of<EthosuCopy>(function);
    return phase.copy != nullptr && is_sound_copy(code, function, *phase.copy) ? WEFT_OK : malformed("copy", error);
}

void unpack_specs(const Phase& phase, weft_ethosu_spec* specs) {
    const uint8_t* at = phase.specs;
    for (uint32_t i = 0; i < phase.model.spec_count; ++i) next_spec(at, nullptr, specs[i]);
}

}  // namespace weft::ethosu
