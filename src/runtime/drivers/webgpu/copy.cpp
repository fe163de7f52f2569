#include "runtime/drivers/webgpu/copy.h"

#include "bundle/wgsl_launch.h"
#include "runtime/core/error.h"

namespace weft::webgpu {
namespace {

constexpr uint32_t kAxes = WEFT_MAX_RANK + 1;
constexpr uint64_t kGroupThreads = 128;
constexpr uint64_t kMostThreads = kMostGroups * kGroupThreads;
constexpr uint64_t kMostUploadBytes = uint64_t{32} << 20U;
constexpr uint64_t kMostSpanBytes = uint64_t{64} << 20U;  ///< Well within any device's limit for a binding.

// Each thread moves a word, or a byte without disturbing its neighbours.
constexpr char kCopier[] = R"(
struct Box { count: u32, unit: u32, at: vec2u, axes: array<vec4u, 9> }
@group(0) @binding(0) var<storage, read_write> dst: array<atomic<u32>>;
@group(0) @binding(1) var<storage> src: array<u32>;
@group(0) @binding(2) var<uniform> box: Box;
@compute @workgroup_size(128) fn main(@builtin(global_invocation_id) id: vec3u) {
 if id.x >= box.count { return; }
 var rest = id.x;
 var at = box.at;
 for (var i = 8; rest > 0; i--) {
  at += box.axes[i].xy * (rest % box.axes[i].z);
  rest /= box.axes[i].z;
 }
 let word = src[at.y / 4];
 if box.unit == 4 { atomicStore(&dst[at.x / 4], word); return; }
 let shift = at % 4 * 8;
 atomicAnd(&dst[at.x / 4], ~(255u << shift.x));
 atomicOr(&dst[at.x / 4], ((word >> shift.y) & 255) << shift.x);
})";

struct ShaderBox {
    uint32_t count, unit;
    uint32_t at[2];
    uint32_t axes[kAxes][4];  ///< Two strides and an extent.
};

struct End {
    uint64_t buffer;  ///< 0: the host.
    int64_t offset;
    int64_t strides[kAxes];

    Range range(uint64_t bytes) const { return {buffer, static_cast<uint64_t>(offset), bytes}; }
};

/// A copy of bytes on all `kAxes`, of which the last is the run.
struct Box {
    End ends[2];  ///< The destination, then the source.
    int64_t extents[kAxes];
};

uint64_t bytes_in(const Box& box) {
    uint64_t bytes = 1;
    for (const int64_t extent : box.extents) bytes *= extent;
    return bytes;
}

End packed_end(const Box& box, uint64_t buffer) {
    End end{buffer};
    int64_t stride = 1;
    for (uint32_t axis = kAxes; axis-- > 0; stride *= box.extents[axis]) end.strides[axis] = stride;
    return end;
}

Box box_of(const weft_copy& request) {
    Box box = {};
    const weft_place* places[] = {&request.destination, &request.source};
    const uint32_t first = kAxes - 1 - request.rank;
    for (uint32_t axis = 0; axis + 1 < kAxes; ++axis)
        box.extents[axis] = axis < first ? 1 : request.extents[axis - first];
    box.extents[kAxes - 1] = static_cast<int64_t>(request.run_bytes);
    for (uint32_t side = 0; side < 2; ++side) {
        if (places[side]->memory == nullptr) continue;
        End& end = box.ends[side];
        end = {places[side]->memory->handle, static_cast<int64_t>(places[side]->offset)};
        for (uint32_t axis = 0; axis < request.rank; ++axis) end.strides[first + axis] = places[side]->strides[axis];
        end.strides[kAxes - 1] = 1;
    }
    return box;
}

bool moves_words(const Box& box) {
    int64_t bits = box.extents[kAxes - 1];
    for (const End& end : box.ends) {
        bits |= end.offset;
        for (uint32_t axis = 0; axis + 1 < kAxes; ++axis) bits |= end.strides[axis];
    }
    return bits % kWordBytes == 0;
}

Range binding_of(const Box& box, uint32_t side) {
    const End& end = box.ends[side];
    int64_t low = end.offset;
    int64_t high = end.offset;
    for (uint32_t axis = 0; axis < kAxes; ++axis) {
        (end.strides[axis] < 0 ? low : high) += end.strides[axis] * (box.extents[axis] - 1);
    }
    low -= low % bundle::kWgslBindingAlignment;
    return {end.buffer, static_cast<uint64_t>(low), round_up(high + 1 - low, kWordBytes)};
}

weft_status copy_by_shader(Device& device, const Box& box, uint32_t unit, weft_error* error) {
    ShaderBox words{static_cast<uint32_t>(bytes_in(box) / unit), unit};
    const auto groups = static_cast<uint32_t>(round_up(words.count, kGroupThreads) / kGroupThreads);
    const CopierRun run = {{binding_of(box, 0), binding_of(box, 1)}, kCopier, &words, sizeof words, groups};
    for (uint32_t axis = 0; axis < kAxes; ++axis) {
        const uint32_t scale = axis + 1 == kAxes ? unit : 1;
        for (uint32_t side = 0; side < 2; ++side) {
            words.at[side] = box.ends[side].offset - run.bindings[side].offset;
            words.axes[axis][side] = box.ends[side].strides[axis] * scale;
        }
        words.axes[axis][2] = box.extents[axis] / scale;
    }
    return run_copier(device, run, error);
}

/// The axis along which either end reaches furthest.
uint32_t longest_axis(const Box& box) {
    uint32_t longest = kAxes - 1;
    int64_t most = 0;
    for (const End& end : box.ends) {
        for (uint32_t axis = 0; axis < kAxes; ++axis) {
            const int64_t reach = (end.strides[axis] < 0 ? -1 : 1) * end.strides[axis] * (box.extents[axis] - 1);
            if (reach <= most) continue;
            most = reach;
            longest = axis;
        }
    }
    return longest;
}

/// Drops the first `count` indices of an axis.
void skip(Box& box, uint32_t axis, int64_t count) {
    box.extents[axis] -= count;
    for (End& end : box.ends) end.offset += count * end.strides[axis];
}

/// Between two different buffers. A box too large for one dispatch is halved until it fits.
weft_status copy_box(Device& device, const Box& box, weft_error* error) {
    const auto& [to, from] = box.ends;
    const uint64_t bytes = bytes_in(box);
    const bool contiguous = bytes == static_cast<uint64_t>(box.extents[kAxes - 1]);
    const uint32_t unit = moves_words(box) ? kWordBytes : 1;
    if (contiguous && unit == kWordBytes) return copy_words(device, to.range(bytes), from.range(bytes), error);
    const bool has_words = contiguous && (to.offset | from.offset) % kWordBytes == 0 && bytes > kWordBytes;
    const bool fits = bytes / unit <= kMostThreads && binding_of(box, 0).bytes <= kMostSpanBytes &&
                      binding_of(box, 1).bytes <= kMostSpanBytes;
    if (fits && !has_words) return copy_by_shader(device, box, unit, error);

    const uint32_t axis = longest_axis(box);
    Box first = box;
    first.extents[axis] = has_words ? box.extents[axis] : box.extents[axis] / 2;
    if (axis + 1 == kAxes && first.extents[axis] > 3) first.extents[axis] &= ~3;
    Box second = box;
    skip(second, axis, first.extents[axis]);
    WEFT_RETURN_IF_FAILED(copy_box(device, first, error));
    return copy_box(device, second, error);
}

/// `offset` starts a word. A last word that is incomplete is filled with zeros.
weft_status upload(Device& device, uint64_t buffer, uint64_t offset, const char* data, uint64_t bytes,
                   weft_error* error) {
    for (uint64_t done = 0; done < bytes;) {
        char last[kWordBytes] = {};
        uint64_t taken = runtime::min(bytes - done, kMostUploadBytes) / kWordBytes * kWordBytes;
        const char* from = taken == 0 ? static_cast<char*>(memcpy(last, data + done, bytes - done)) : data + done;
        if (taken == 0) taken = kWordBytes;
        WEFT_RETURN_IF_FAILED(write_words(device, {buffer, offset + done, taken}, from, error));
        done += taken;
    }
    return WEFT_OK;
}

/// Goes by way of a packed buffer, which stands for the host or keeps two parts of one buffer apart.
weft_status copy_packed(Device& device, const Box& box, const char* from_host, void* to_host, weft_error* error) {
    const uint64_t bytes = bytes_in(box);
    const uint64_t packed = create_staging(device, round_up(bytes, kWordBytes));
    Box inward = box;
    Box outward = box;
    inward.ends[0] = outward.ends[1] = packed_end(box, packed);
    weft_status status =
        from_host != nullptr ? upload(device, packed, 0, from_host, bytes, error) : copy_box(device, inward, error);
    if (status == WEFT_OK) {
        status = to_host != nullptr ? read_bytes(device, {packed, 0, bytes}, to_host, error)
                                    : copy_box(device, outward, error);
    }
    release_staging(device, packed);
    return status;
}

}  // namespace

weft_status copy(Device& device, const weft_copy& request, weft_error* error) {
    Box box = box_of(request);
    const auto& [to, from] = box.ends;
    const auto* from_host = from.buffer == 0 ? static_cast<const char*>(request.source.host) : nullptr;
    void* to_host = to.buffer == 0 ? request.destination.host : nullptr;
    if (from_host == nullptr && to_host == nullptr && to.buffer != from.buffer) return copy_box(device, box, error);
    if (request.rank == 0 && to_host != nullptr)
        return read_bytes(device, from.range(request.run_bytes), to_host, error);
    if (request.rank == 0 && from_host != nullptr && to.offset % kWordBytes == 0) {
        const uint64_t whole = request.run_bytes / kWordBytes * kWordBytes;
        const weft_status status = upload(device, to.buffer, to.offset, from_host, whole, error);
        if (status != WEFT_OK || whole == request.run_bytes) return status;
        skip(box, kAxes - 1, static_cast<int64_t>(whole));
        from_host += whole;
    }
    return copy_packed(device, box, from_host, to_host, error);
}

}  // namespace weft::webgpu
