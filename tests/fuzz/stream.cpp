// A vela_bin_stream, through the C calls that load and run one, on a platform that touches all of each region.
#include <cstring>
#include <map>
#include <new>
#include <vector>

#include "ethosu_driver/blocks.h"
#include "ethosu_driver/regions.h"
#include "fuzz.h"

namespace weft::fuzz {
namespace {

constexpr size_t kMostBytes = 1 << 20;

std::map<void*, size_t> alignments;  // Of what is allocated.

void* allocate(void* /*context*/, size_t bytes, size_t alignment) {
    if (bytes > kMostBytes) return nullptr;
    return alignments.emplace(operator new(bytes, std::align_val_t{alignment}), alignment).first->first;
}

void release(void* /*context*/, void* memory, size_t /*bytes*/) {
    operator delete(memory, std::align_val_t{alignments.extract(memory).mapped()});
}

weft_status run(void* /*device*/, const weft_ethosu_model* model, weft_error* /*error*/) {
    const auto copy = [](const void* start, size_t size) {
        return std::vector(static_cast<const char*>(start), static_cast<const char*>(start) + size);
    };
    WEFT_CHECK(std::memcmp(copy(model->payload, model->payload_bytes).data(), "COP1", 4) == 0);
    for (uint32_t i = 0; i < ethosu::kAllRegions; ++i)
        copy(ethosu::region_start(*model, i), ethosu::region_size(*model, i));
    return WEFT_OK;
}

constexpr weft_ethosu_platform kPlatform = {.size = sizeof kPlatform,
                                            .flags = WEFT_ETHOSU_PERSISTENT,
                                            .name = "fuzz",
                                            .open = [](auto...) { return WEFT_OK; },
                                            .close = [](auto...) {},
                                            .load = [](auto...) { return WEFT_OK; },
                                            .unload = [](auto...) {},
                                            .run = run};

/// Each tensor has its port's shape, but for a last axis that is the same, shorter by one, or twice as long.
void copy_all(weft_ethosu_stream* stream, void* scratch, const ethosu::PortRecords& ports, bool is_input) {
    for (uint32_t i = 0; i < 3 * ports.count; ++i) {
        ethosu::PortRecord port = ports[i / 3];
        int32_t& last = port.extents[ports.rank - 1];
        last = i % 3 == 2 ? 2 * last : last - static_cast<int32_t>(i % 3);
        size_t bytes = port.element_bytes;
        for (uint32_t axis = 0; axis < ports.rank; ++axis) bytes *= port.extents[axis];
        std::vector<char> data(bytes);
        const weft_ethosu_tensor tensor = {sizeof tensor, WEFT_I8 + __builtin_ctz(port.element_bytes), ports.rank,
                                           port.extents, data.data()};
        const weft_status status =
            (is_input ? weft_ethosu_stream_write : weft_ethosu_stream_read)(stream, scratch, i / 3, &tensor, nullptr);
        WEFT_CHECK(status == WEFT_OK || i % 3 != 0);
    }
}

const void* find(void* /*context*/, const char* key, size_t key_bytes, size_t* bytes) {
    *bytes = key_bytes;
    return key;
}

}  // namespace

void try_input(std::string_view bytes) {
    weft_driver driver = {.size = sizeof driver};
    weft_ethosu_make_driver(&kPlatform, &driver);
    const weft_ethosu_stream_desc desc = {.size = sizeof desc,
                                          .driver = &driver,
                                          .allocator = {nullptr, allocate, release},
                                          .bytes = bytes.data(),
                                          .byte_count = bytes.size(),
                                          .find = find};
    weft_ethosu_stream* stream = nullptr;
    if (weft_ethosu_stream_load(&desc, &stream, nullptr) == WEFT_OK) {
        weft_ethosu_stream_info info = {.size = sizeof info};
        weft_ethosu_stream_get_info(stream, &info);
        ethosu::Blocks blocks;
        WEFT_CHECK(read_blocks({static_cast<const uint8_t*>(desc.bytes), desc.byte_count}, find, nullptr, blocks,
                               nullptr) == WEFT_OK);
        if (void* scratch = allocate(nullptr, info.scratch_bytes, WEFT_ETHOSU_SCRATCH_ALIGNMENT)) {
            copy_all(stream, scratch, blocks.inputs, true);
            WEFT_CHECK(weft_ethosu_stream_run(stream, scratch, nullptr) == WEFT_OK);
            copy_all(stream, scratch, blocks.outputs, false);
            release(nullptr, scratch, 0);
        }
    }
    weft_ethosu_stream_destroy(stream);
    WEFT_CHECK(alignments.empty());
}

}  // namespace weft::fuzz
