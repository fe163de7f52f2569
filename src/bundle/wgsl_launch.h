// How a WebGPU driver, in any language, calls a WGSL function. Freestanding.
//
// All bindings are in group 0. For a function of n buffers:
//
//   i < n    Buffer i, read-only unless it is written. It is bound from its view's offset rounded down to 256, to its
//            view's end rounded up to `WgslBuffer::granule`. An empty view gets any 16 bytes of its own.
//   n        A uniform buffer of 32-bit words, padded to 16 bytes:
//              each scalar, with a 64-bit one as two words, the low one first;
//              for each buffer, the elements between the start of its binding and its view;
//              in a pooled module, for each pooled buffer, the word of the pool at which its binding starts;
//              the grid's three sizes, and then `fold`.
//   n + 1    Read-only: the function's tables, if it has any.
//   n + 2    Writable, in a pooled module: the pool.
//
// `fold` is 0 when the grid is dispatched as it is. A grid too large for that is dispatched as (fold, y, 1), with
// fold and y at most 65,535, and their product at least its number of groups.
//
// A pooled module serves a device with too few storage bindings for the function's own. Buffers from `direct_buffers`
// on have no binding: the driver copies what it would have bound into the pool, each at a multiple of 16 bytes, and
// copies the written ones back afterwards.
//
// The override constant with id k is the size of dynamic shared array k, in pieces of 16 bytes, at least 1.
// The compiler gives each group one axis. A module that uses subgroups starts with `kEnableSubgroups`.
#pragma once

#include <stdint.h>

namespace weft::bundle {

/// Starts `Function::driver_data`. A `WgslBuffer` for each buffer follows, and then the tables.
struct WgslFunction {
    uint32_t pooled_module;  ///< Meaningful when `direct_buffers` is less than the number of buffers.
    uint32_t direct_buffers;
    uint32_t table_bytes;  ///< A multiple of 4.
};

struct WgslBuffer {
    uint32_t element_bytes;  ///< Of the array, as its view has it.
    uint32_t granule;        ///< The bytes of an element of the binding: 4, 8 or 16.
};

constexpr uint32_t kWgslBindingAlignment = 256;
constexpr uint32_t kWgslPieceBytes = 16;
constexpr char kEnableSubgroups[] = "enable subgroups;";
/// Marks the end of an entry point that loops, so that a driver can add statements there.
constexpr char kAfterLoops[] = "// After all loops.";

}  // namespace weft::bundle
