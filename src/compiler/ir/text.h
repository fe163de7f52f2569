// The kernel IR as text:
//
//   kernel scale "an optional label" group(64, 1, 1) grid_limit(9, 1, 1) strict_float small_indices {
//       buffer @src: f32 global align 16
//       buffer @dst: f32 global written
//       buffer @tile: f32 shared written size $n          // or: size 256
//       buffer @3 "level[2]": u8 constant data(1, 2, 1)   // a name that is no identifier, or is taken
//       parameter $n: i32 low 0 high 4096 multiple_of 4
//       %n: i32 = parameter $n
//       %x: i32 = local_id x
//       %at: index = cast.plain %x
//       %a: f32, %b: f32 = load @src %at, true
//       %sum: f32 = for i32(0), %n, i32(1), f32(0.0) { (%i: i32, %so_far: f32)
//           %next: f32 = fma %a, %b, %so_far
//           yield %next
//       }
//       store.streaming @dst %at, true, %sum
//       print "sum {}" %sum
//   }
//
// An instruction takes one line. Constants stand where they are used; a NaN is written by its bits, f32(0x7fc00000).
// `stride` and `in_bounds` take a buffer and an axis (`stride @src 0`), `lanes` a width (`lanes 8 %count`). An `if` may
// leave out an empty second region (`} {` starts one). Source locations are not kept.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/kernel.h"

namespace weft::ir {

/// Numbers the values in the order in which they appear, so that equal kernels give equal text.
std::string print(const Kernel& kernel);

/// Reads what `print` writes. It checks the syntax alone: see `validate`.
Result<Kernel> parse(std::string_view text);

/// As the text spells it.
std::string_view name_of(Space space);

}  // namespace weft::ir
