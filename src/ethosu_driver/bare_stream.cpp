// Runs a `vela_bin_stream` on a platform, with no bundle and no instance.
#include "ethosu_driver/arrange.h"
#include "ethosu_driver/blocks.h"
#include "ethosu_driver/copy.h"
#include "ethosu_driver/driver.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/payload.h"
#include "ethosu_driver/regions.h"
#include "ethosu_driver/stream.h"
#include "runtime/core/memory.h"

using namespace weft::runtime;
using namespace weft::ethosu;
using weft::bundle::EthosuCopy;
using weft::bundle::EthosuHeader;
using weft::bundle::EthosuPhase;
using weft::bundle::EthosuRun;
namespace region = weft::bundle::ethosu_region;

struct weft_ethosu_stream {
    static constexpr size_t kAlignment = WEFT_ETHOSU_SCRATCH_ALIGNMENT;
    static constexpr size_t kElsewhere = SIZE_MAX;

    weft_host host;
    weft_ethosu_platform platform;
    weft_ethosu_native native;
    void* device = nullptr;
    bool is_open = false, is_loaded = false;

    Blocks blocks = {};
    weft_ethosu_model model = {};
    Storage own_payload = {}, own_state = {};
    size_t offsets[region::kCount] = {};  ///< In the caller's scratch, or `kElsewhere`.
    size_t scratch_bytes = 0;
};

namespace {

using Stream = weft_ethosu_stream;

/// Platforms take one form of header, directly before the commands. Vela's COP1 has it, and any other is copied.
weft_status take_payload(Stream& stream, weft_error* error) {
    Payload payload;
    WEFT_RETURN_IF_FAILED(read_payload(stream.blocks.payload, payload, error));
    const EthosuHeader header(payload.config, payload.id, static_cast<uint32_t>(payload.commands.size / 4));
    const size_t bytes = sizeof header + payload.commands.size;
    const uint8_t* start = stream.blocks.payload.data;
    if (payload.commands.data != start + sizeof header || __builtin_memcmp(start, &header, sizeof header) != 0 ||
        reinterpret_cast<uintptr_t>(start) % weft::bundle::record::kNpuAlignment != 0) {
        if (!stream.own_payload.reserve(stream.host.allocator, bytes, 1, Stream::kAlignment))
            return no_memory("the command stream", bytes, error);
        auto* copy = static_cast<uint8_t*>(stream.own_payload.data());
        __builtin_memcpy(copy, &header, sizeof header);
        __builtin_memcpy(copy + sizeof header, payload.commands.data, payload.commands.size);
        start = copy;
    }
    weft_ethosu_model& model = stream.model;
    model.npu = {payload.config, payload.id};
    model.payload = start;
    model.payload_bytes = bytes;
    model.commands = start + sizeof header;
    model.command_bytes = payload.commands.size;
    return WEFT_OK;
}

/// Checks each port against its region's limit, and counts it among what is used.
weft_status take_ports(const PortRecords& ports, const char* side, const RegionBytes& limits, RegionBytes& used,
                       weft_error* error) {
    for (uint32_t i = 0; i < ports.count; ++i) {
        const PortRecord port = ports[i];
        const auto place = static_cast<uint32_t>(port.region);
        const int32_t size = port.element_bytes;
        const int64_t count = Extents{port.extents, ports.rank}.count(), end = port.offset + count * size;
        if (count == 0 || (size != 1 && size != 2 && size != 4 && size != 8)) {
            return weft_error_set(error, WEFT_INVALID_BUNDLE, "its %s %u has a malformed shape or type", side,
                                  unsigned{i});
        }
        if (place >= region::kCount || !EthosuRun::in_scratch(place) || port.offset < 0 || end > limits[place]) {
            return weft_error_set(error, WEFT_INVALID_BUNDLE, "its %s %u cannot lie at bytes %lld to %lld of %s", side,
                                  unsigned{i}, Long{port.offset}, Long{end}, region_name(place));
        }
        used[place] = max(used[place], static_cast<uint32_t>(end));
    }
    return WEFT_OK;
}

/// The regions get exactly what the commands and the ports touch.
weft_status measure(Stream& stream, weft_error* error) {
    constexpr uint32_t kMost = INT32_MAX / 4;  // So that their sum fits a 32-bit `size_t`.
    const Blocks& blocks = stream.blocks;
    weft_ethosu_model& model = stream.model;
    if (blocks.persistent_bytes > kMost) return no_memory("the state", blocks.persistent_bytes, error);
    const RegionBytes limits = {static_cast<uint32_t>(min<size_t>(blocks.constants.size, INT32_MAX)),
                                min(blocks.scratch_bytes, kMost), kMost, kMost, kMost};
    RegionBytes used;
    WEFT_RETURN_IF_FAILED(check_stream({model.npu.config}, static_cast<const uint8_t*>(model.commands),
                                       model.command_bytes, limits, used, error, blocks.persistent_bytes));
    WEFT_RETURN_IF_FAILED(take_ports(blocks.inputs, "input", limits, used, error));
    WEFT_RETURN_IF_FAILED(take_ports(blocks.outputs, "output", limits, used, error));
    for (uint32_t i = 0; i < region::kCount; ++i) model.region_bytes[i] = used[i];
    model.regions[region::kConstants] = const_cast<uint8_t*>(blocks.constants.data);
    model.persistent_bytes = blocks.persistent_bytes;
    return WEFT_OK;
}

weft_status open_and_load(Stream& stream, weft_error* error) {
    const weft_ethosu_platform& platform = stream.platform;
    if (stream.model.persistent_bytes != 0 && (platform.flags & WEFT_ETHOSU_PERSISTENT) == 0) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "it keeps state, which the platform '%s' cannot", platform.name);
    }
    weft_ethosu_npu present = {};
    WEFT_RETURN_IF_FAILED(take_native(stream.native, error));
    WEFT_RETURN_IF_FAILED(
        platform.open(platform.context, &stream.host, &stream.native, &stream.device, &present, error));
    stream.is_open = true;
    WEFT_RETURN_IF_FAILED(check_npu(stream.model.npu, stream.native, present, error));
    WEFT_RETURN_IF_FAILED(platform.load(stream.device, &stream.model, error));
    stream.is_loaded = true;
    return WEFT_OK;
}

/// Finds memory for each region that the platform has not placed.
weft_status place_regions(Stream& stream, weft_error* error) {
    weft_ethosu_model& model = stream.model;
    const bool owns_fast_scratch = (stream.platform.flags & WEFT_ETHOSU_OWN_FAST_SCRATCH) != 0;
    if (!owns_fast_scratch && stream.native.fast_scratch != nullptr) {
        WEFT_RETURN_IF_FAILED(check_fast_scratch(model.region_bytes[region::kFastScratch], stream.native, error));
        model.regions[region::kFastScratch] = stream.native.fast_scratch;
    }
    for (uint32_t i = 0; i < region::kCount; ++i) {
        const bool is_placed =
            i == region::kConstants || model.regions[i] != nullptr || (i == region::kFastScratch && owns_fast_scratch);
        stream.offsets[i] = is_placed ? Stream::kElsewhere : stream.scratch_bytes;
        if (!is_placed) stream.scratch_bytes += round_up(model.region_bytes[i], Stream::kAlignment);
    }
    if (model.persistent != nullptr || model.persistent_bytes == 0) return WEFT_OK;
    const size_t bytes = round_up(model.persistent_bytes, Stream::kAlignment);
    if (!stream.own_state.reserve(stream.host.allocator, bytes, 1, Stream::kAlignment))
        return no_memory("the state", bytes, error);
    model.persistent = stream.own_state.data();
    return WEFT_OK;
}

weft_status load(Stream& stream, const weft_ethosu_stream_desc& desc, weft_error* error) {
    const Bytes bytes = {static_cast<const uint8_t*>(desc.bytes), desc.byte_count};
    stream.model = {.size = sizeof stream.model, .spec_count = desc.spec_count, .specs = desc.specs};
    WEFT_RETURN_IF_FAILED(read_blocks(bytes, desc.find, desc.find_context, stream.blocks, error));
    WEFT_RETURN_IF_FAILED(take_payload(stream, error));
    WEFT_RETURN_IF_FAILED(measure(stream, error));
    WEFT_RETURN_IF_FAILED(open_and_load(stream, error));
    WEFT_RETURN_IF_FAILED(place_regions(stream, error));
    weft_ethosu_stream_reset(&stream);
    return WEFT_OK;
}

weft_status use_scratch(Stream* stream, void* scratch, weft_error* error) {
    if (stream == nullptr) return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the stream is NULL");
    if ((scratch == nullptr && stream->scratch_bytes != 0) ||
        reinterpret_cast<uintptr_t>(scratch) % Stream::kAlignment != 0) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the scratch must be %zu bytes, aligned to %zu",
                              stream->scratch_bytes, Stream::kAlignment);
    }
    for (uint32_t i = 0; i < region::kCount; ++i) {
        if (stream->offsets[i] != Stream::kElsewhere)
            stream->model.regions[i] = static_cast<uint8_t*>(scratch) + stream->offsets[i];
    }
    return WEFT_OK;
}

template <typename Work>
weft_status between_hooks(const weft_ethosu_native& hooks, EthosuPhase phase, Work work) {
    if (hooks.begin != nullptr) hooks.begin(hooks.context, static_cast<weft_ethosu_phase>(phase));
    const weft_status status = work();
    if (hooks.end != nullptr) hooks.end(hooks.context, static_cast<weft_ethosu_phase>(phase), status);
    return status;
}

weft_status copy_tensor(Stream* stream, void* scratch, EthosuPhase phase, uint32_t index,
                        const weft_ethosu_tensor* given, weft_error* error) {
    WEFT_RETURN_IF_FAILED(use_scratch(stream, scratch, error));
    const char* side = phase == EthosuPhase::CopyIn ? "input" : "output";
    const PortRecords& ports = phase == EthosuPhase::CopyIn ? stream->blocks.inputs : stream->blocks.outputs;
    const weft_ethosu_tensor tensor = read_sized(given);
    if (index >= ports.count) return weft_error_set(error, WEFT_NOT_FOUND, "there is no %s %u", side, unsigned{index});
    if (tensor.data == nullptr || (tensor.extents == nullptr && tensor.rank != 0) || tensor.type > WEFT_U64) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "%s %u must be an array of integers or bools", side,
                              unsigned{index});
    }
    const PortRecord port = ports[index];
    const Extents stored = {port.extents, ports.rank}, wanted = {tensor.extents, tensor.rank};
    EthosuCopy copy = {.phase = phase,
                       .offset = static_cast<uint32_t>(port.offset),
                       .type = tensor.type,
                       .bits = 8 * weft_type_size(tensor.type)};
    if (copy.bits != 8U * port.element_bytes || !arrange(copy, stored, wanted, stream->blocks.has_channels_last())) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                              "%s %u has %u elements of %s, but the NPU has %u of %u bytes", side, unsigned{index},
                              unsigned{wanted.count()}, weft_type_name(tensor.type), unsigned{stored.count()},
                              static_cast<unsigned>(port.element_bytes));
    }
    return between_hooks(stream->native, phase, [&] {
        perform(copy, static_cast<uint8_t*>(stream->model.regions[port.region]), static_cast<uint8_t*>(tensor.data));
        return WEFT_OK;
    });
}

}  // namespace

weft_status weft_ethosu_stream_load(const weft_ethosu_stream_desc* given, Stream** result, weft_error* error) {
    const SomeError report(error);
    const weft_ethosu_stream_desc desc = read_sized(given);
    const weft_allocator& allocator = desc.allocator;
    if (!clear(result) || desc.bytes == nullptr || allocator.allocate == nullptr || allocator.free == nullptr ||
        desc.driver == nullptr || desc.driver->open != calls::open) {
        return weft_error_set(
            report, WEFT_INVALID_ARGUMENT,
            "loading a stream takes its bytes, an allocator, an Ethos-U driver and a place for the result");
    }
    auto* stream = make<Stream>(
        allocator, weft_host{.size = sizeof(weft_host), .index = desc.device, .allocator = allocator},
        read_sized(static_cast<const weft_ethosu_platform*>(desc.driver->context)), read_sized(desc.native));
    if (stream == nullptr) return no_memory("a stream", sizeof(Stream), report);
    return yield(load(*stream, desc, report), stream, result, weft_ethosu_stream_destroy);
}

void weft_ethosu_stream_destroy(Stream* stream) {
    if (stream == nullptr) return;
    if (stream->is_loaded) stream->platform.unload(stream->device, &stream->model);
    if (stream->is_open) stream->platform.close(stream->device);
    destroy(stream->host.allocator, stream);
}

void weft_ethosu_stream_get_info(const Stream* stream, weft_ethosu_stream_info* info) {
    write_sized(info, {.size = sizeof *info,
                       .input_count = stream->blocks.inputs.count,
                       .output_count = stream->blocks.outputs.count,
                       .npu = npu_name({stream->model.npu.config}),
                       .scratch_bytes = stream->scratch_bytes,
                       .fast_scratch_bytes = stream->model.region_bytes[region::kFastScratch],
                       .persistent_bytes = stream->model.persistent_bytes});
}

void weft_ethosu_stream_reset(Stream* stream) {
    const Bytes start = stream->blocks.persistent_start;
    if (start.size != 0) {
        __builtin_memcpy(stream->model.persistent, start.data, start.size);
    } else if (stream->model.persistent_bytes != 0) {
        __builtin_memset(stream->model.persistent, 0, stream->model.persistent_bytes);
    }
}

weft_status weft_ethosu_stream_write(Stream* stream, void* scratch, uint32_t input, const weft_ethosu_tensor* tensor,
                                     weft_error* error) {
    return copy_tensor(stream, scratch, EthosuPhase::CopyIn, input, tensor, error);
}

weft_status weft_ethosu_stream_run(Stream* stream, void* scratch, weft_error* error) {
    const SomeError report(error);
    WEFT_RETURN_IF_FAILED(use_scratch(stream, scratch, report));
    return between_hooks(stream->native, EthosuPhase::Npu,
                         [&] { return stream->platform.run(stream->device, &stream->model, report); });
}

weft_status weft_ethosu_stream_read(Stream* stream, void* scratch, uint32_t output, const weft_ethosu_tensor* tensor,
                                    weft_error* error) {
    return copy_tensor(stream, scratch, EthosuPhase::CopyOut, output, tensor, error);
}
