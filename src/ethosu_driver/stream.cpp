#include "ethosu_driver/stream.h"

#include "ethosu/decoder.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/regions.h"
#include "runtime/core/error.h"

namespace weft::ethosu {
namespace {

namespace region = bundle::ethosu_region;
using runtime::Long;

struct Bounds {
    const RegionBytes& limits;
    uint32_t persistent_bytes;
    RegionBytes& used;
    weft_error* error;

    weft_status take(const Access& access, unsigned offset) const {
        const Extent& extent = access.extent;
        if (extent.region >= kShram) return WEFT_OK;  // The decoder checks the NPU's own memory.
        const bool is_state = extent.region == kPersistentRegion && persistent_bytes != 0;
        if ((extent.region >= region::kCount && !is_state) || (access.writes && extent.region == region::kConstants)) {
            return weft_error_set(error, WEFT_INVALID_BUNDLE, "the command at 0x%x puts %s in %s", offset, access.what,
                                  region_name(extent.region));
        }
        const uint32_t limit = is_state ? persistent_bytes : limits[extent.region];
        if (extent.begin < 0 || extent.end > limit) {
            return weft_error_set(
                error, WEFT_INVALID_BUNDLE, "the command at 0x%x puts %s at bytes %lld to %lld of %s, which has %lld",
                offset, access.what, Long{extent.begin}, Long{extent.end}, region_name(extent.region), Long{limit});
        }
        if (!is_state && extent.end > used[extent.region]) used[extent.region] = static_cast<uint32_t>(extent.end);
        return WEFT_OK;
    }
};

weft_status follow(Decoder decoder, const Bounds& bounds) {
    for (Operation operation; decoder.next(operation);) {
        for (const Access& access : footprint_of(operation))
            WEFT_RETURN_IF_FAILED(bounds.take(access, decoder.offset()));
    }
    if (decoder.fault() == nullptr) return WEFT_OK;
    return weft_error_set(bounds.error, WEFT_INVALID_BUNDLE, "the command at 0x%x is malformed: %s",
                          unsigned{decoder.offset()}, decoder.fault());
}

}  // namespace

const char* region_name(uint32_t region) {
    constexpr const char* kNames[] = {"the constants",    "the scratch",       "the fast scratch",
                                      "the input region", "the output region", "the persistent region"};
    return region < kAllRegions ? kNames[region] : "a region that has no memory";
}

weft_status check_stream(Config config, const uint8_t* commands, size_t size, const RegionBytes& limits,
                         RegionBytes& used, weft_error* error, uint32_t persistent_bytes) {
    if (!is_known(config)) {
        return weft_error_set(error, WEFT_INVALID_BUNDLE, "the stream is for an unknown NPU (configuration 0x%x)",
                              unsigned{config.word});
    }
    for (uint32_t& bytes : used) bytes = 0;
    return follow(Decoder(config, commands, size), {limits, persistent_bytes, used, error});
}

}  // namespace weft::ethosu
