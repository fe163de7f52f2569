// How the Vulkan driver calls a SPIR-V function. Freestanding.
//
// The function reads a list of 32-bit launch words: the first `kPushWords` as push constants, and the rest from a
// uniform buffer. After the fixed words below come its scalars in order (two words for 64 bits, the low one first);
// then, for each buffer, the elements between the start of its binding and its first element; then, if the module has
// the capability for addresses, the 64-bit address of each binding past the first `kBoundBuffers`. A binding starts and
// ends at a multiple of 16 bytes, and is never empty. Specialisation constant i is the size in bytes of dynamic shared
// array i: a multiple of 64, never 0.
//
// Where a module has more bindings than the device, the driver renumbers the last buffers to share one. That holds a
// pool, into which it copies them before the dispatch, and from which it copies the written ones back.
//
// `driver_data` holds one byte for each buffer: the size of its elements. Any more bytes are the function's tables,
// which the driver passes as one more buffer, after the others.
#pragma once

#include <stdint.h>

namespace weft::bundle::spirv {

constexpr uint32_t kFirstGroupWord = 0;  ///< Three words, added to the group's id: a large grid runs in parts.
constexpr uint32_t kGridSizeWord = 3;    ///< Three words: the whole grid.
/// The turns, 0 or 2, of a loop that ends the function. If the loop is cut short, the function sets the status word
/// to 1.
constexpr uint32_t kLoopProbeWord = 6;
constexpr uint32_t kFirstScalarWord = 7;
constexpr uint32_t kPushWords = 32;  ///< What every device offers.

// Descriptor set 0.
constexpr uint32_t kStatusBinding = 0;
constexpr uint32_t kLaunchBinding = 1;
constexpr uint32_t kFirstBufferBinding = 2;
constexpr uint32_t kBoundBuffers = 23;  ///< With the status word, as many as the smaller phones bind.

}  // namespace weft::bundle::spirv
