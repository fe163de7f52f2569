#include "runtime/core/host_copy.h"

#include <stdlib.h>

namespace weft::runtime {
namespace {

constexpr int64_t kShortAxis = 8;  // Such as channels, which would make a loop mostly overhead.
constexpr uint64_t kPartBytes = 128 << 10;

struct Axis {
    int64_t count = 1, destination_stride = 0, source_stride = 0;
};

/// Two axes of a copy. They go in squares, whose rows stay in cache at both ends.
struct Plane {
    char* destination;
    const char* source;
    size_t run_bytes;
    Axis inner, outer;

    /// `kBytes` is `run_bytes`, for the compiler to make one load and store of, or else 0.
    template <size_t kBytes>
    void copy_line(char* to, const char* from, int64_t count) const {
        const Axis along = inner;
        const size_t bytes = kBytes != 0 ? kBytes : run_bytes;
        int64_t i = 0;
        // A pixel moves as a word, whose last byte the next pixel overwrites.
        if (kBytes == 3 && along.destination_stride == 3 && along.source_stride >= 3) {
#pragma GCC unroll 4
            for (; i < count - 1; ++i) memcpy(to + 3 * i, from + i * along.source_stride, 4);
        }
#pragma GCC unroll 4
        for (; i < count; ++i) memcpy(to + i * along.destination_stride, from + i * along.source_stride, bytes);
    }

    template <size_t kBytes>
    void copy_square(char* to, const char* from, int64_t rows, int64_t columns) const {
        const bool turns = kBytes == 4 && inner.destination_stride == 4 && outer.source_stride == 4 && columns % 4 == 0;
        for (int64_t row = 0; row < rows;) {
            char* const first = to + row * outer.destination_stride;
            const char* const other = from + row * outer.source_stride;
            if (turns && row + 4 <= rows) {
                for (int64_t i = 0; i < columns; i += 4) {
                    transpose_words(first + 4 * i, outer.destination_stride, other + i * inner.source_stride,
                                    inner.source_stride);
                }
                row += 4;
            } else {
                copy_line<kBytes>(first, other, columns);
                ++row;
            }
        }
    }

    template <size_t kBytes>
    static weft_status visit(void* context, uint64_t to, uint64_t from) {
        const Plane plane = *static_cast<const Plane*>(context);
        const Axis inner = plane.inner;
        const Axis outer = plane.outer;
        const int64_t side = outer.count < kShortAxis ? 1024 : 32;
        for (int64_t top = 0; top < outer.count; top += side) {
            for (int64_t left = 0; left < inner.count; left += side) {
                plane.copy_square<kBytes>(
                    plane.destination + to + top * outer.destination_stride + left * inner.destination_stride,
                    plane.source + from + top * outer.source_stride + left * inner.source_stride,
                    min(side, outer.count - top), min(side, inner.count - left));
            }
        }
        return WEFT_OK;
    }
};

/// Takes an axis out of a copy.
Axis take_axis(weft_copy& copy, uint32_t axis) {
    const Axis taken = {copy.extents[axis], copy.destination.strides[axis], copy.source.strides[axis]};
    --copy.rank;
    copy.extents[axis] = copy.extents[copy.rank];
    copy.destination.strides[axis] = copy.destination.strides[copy.rank];
    copy.source.strides[axis] = copy.source.strides[copy.rank];
    return taken;
}

void copy_in_planes(weft_copy copy, Plane plane) {
    if (copy.rank > 0) plane.inner = take_axis(copy, copy.rank - 1);
    // The other axis is the one along which the source lies closest.
    const auto distance = [&](uint32_t axis) { return llabs(copy.source.strides[axis]); };
    uint32_t closest = 0;
    for (uint32_t axis = 1; axis < copy.rank; ++axis) closest = distance(axis) <= distance(closest) ? axis : closest;
    const bool is_short = plane.inner.count < kShortAxis;
    if (copy.rank > 0 && (is_short || distance(closest) < llabs(plane.inner.source_stride))) {
        const Axis other = take_axis(copy, closest);
        plane.outer = is_short ? plane.inner : other;
        if (is_short) plane.inner = other;
    }
    const size_t bytes = plane.run_bytes;
    weft_copy_for_each_run(&copy,
                           bytes == 1   ? Plane::visit<1>
                           : bytes == 2 ? Plane::visit<2>
                           : bytes == 3 ? Plane::visit<3>
                           : bytes == 4 ? Plane::visit<4>
                           : bytes == 8 ? Plane::visit<8>
                                        : Plane::visit<0>,
                           &plane);
}

/// A copy that is cut along one axis into parts, which threads claim.
struct SharedCopy {
    const weft_copy& copy;
    const Plane& plane;
    uint32_t axis;
    int64_t part_length;
    std::atomic<uint32_t> next = 0;

    static void work(void* job, uint32_t /*thread*/) {
        auto& self = *static_cast<SharedCopy*>(job);
        const uint32_t axis = self.axis;
        for (int64_t first = 0; (first = self.next++ * self.part_length) < self.copy.extents[axis];) {
            weft_copy part = self.copy;
            part.extents[axis] = min(self.part_length, part.extents[axis] - first);
            part.destination.offset += first * part.destination.strides[axis];
            part.source.offset += first * part.source.strides[axis];
            copy_in_planes(part, self.plane);
        }
    }
};

}  // namespace

void copy_host_runs(weft_copy copy, char* destination, const char* source, const weft_device* device) {
    Plane plane = {destination, source, static_cast<size_t>(copy.run_bytes)};
    if (kIsBareMetal) {
        const auto visit_run = [](void* context, uint64_t to, uint64_t from) {
            const auto& ends = *static_cast<const Plane*>(context);
            memcpy(ends.destination + to, ends.source + from, ends.run_bytes);
            return weft_status{WEFT_OK};
        };
        weft_copy_for_each_run(&copy, visit_run, &plane);
        return;
    }
    constexpr int64_t kLeastLength = 32;  // A square's side.
    uint64_t bytes = copy.run_bytes;
    for (uint32_t axis = 0; axis < copy.rank; ++axis) bytes *= copy.extents[axis];
    uint32_t axis = 0;
    while (axis < copy.rank && copy.extents[axis] < 2 * kLeastLength) ++axis;
    const auto parts = static_cast<int64_t>(min<uint64_t>(bytes / kPartBytes, 256));
    if (parts < 2 || axis == copy.rank || device == nullptr || device->driver->share == nullptr)
        return copy_in_planes(copy, plane);
    SharedCopy job{copy, plane, axis, (copy.extents[axis] / parts / kLeastLength + 1) * kLeastLength};
    device->driver->share(device->state, SharedCopy::work, &job, static_cast<uint32_t>(parts));
}

}  // namespace weft::runtime
