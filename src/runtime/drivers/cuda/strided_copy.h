// The kernel behind every copy that is not contiguous.
#pragma once

#include "weft/weft.h"

namespace weft::cuda {

/// The kernel's one parameter. Each thread moves `unit` bytes at a time.
struct StridedCopy {
    struct Axis {
        int64_t extent, destination_stride, source_stride;
    };

    uint64_t destination, source;
    uint64_t count;                ///< Of units.
    uint32_t unit;                 ///< 1, 2, 4 or 16.
    uint32_t rank;                 ///< At least 1.
    Axis axes[WEFT_MAX_RANK + 1];  ///< The fastest first.
};
static_assert(sizeof(StridedCopy) == 248 && offsetof(StridedCopy, axes) == 32, "the PTX knows this layout");

constexpr char kStridedCopyName[] = "weft_strided_copy";

constexpr char kStridedCopyPtx[] = R"(.version 6.0
.target sm_70
.address_size 64
.visible .entry weft_strided_copy(.param .align 8 .b8 job[248]) {
.reg .b64 %index, %step, %count, %to, %from, %rest, %next, %at, %axis, %value;
.reg .b32 %a, %b, %c, %d, %unit, %left;
.reg .pred %p;
 mov.u32 %a, %ctaid.x;
 mov.u32 %b, %ntid.x;
 mov.u32 %c, %tid.x;
 mov.u32 %d, %nctaid.x;
 mad.lo.u32 %a, %a, %b, %c;
 cvt.u64.u32 %index, %a;
 mul.wide.u32 %step, %b, %d;
 ld.param.u64 %count, [job+16];
 ld.param.u32 %unit, [job+24];
UNIT:
 setp.ge.u64 %p, %index, %count;
 @%p ret;
 ld.param.u64 %to, [job];
 ld.param.u64 %from, [job+8];
 ld.param.u32 %left, [job+28];
 mov.u64 %axis, job;
 mov.u64 %rest, %index;
AXIS:
 ld.param.u64 %value, [%axis+32];
 div.u64 %next, %rest, %value;
 mul.lo.u64 %at, %next, %value;
 sub.u64 %at, %rest, %at;
 mov.u64 %rest, %next;
 ld.param.u64 %value, [%axis+40];
 mad.lo.u64 %to, %at, %value, %to;
 ld.param.u64 %value, [%axis+48];
 mad.lo.u64 %from, %at, %value, %from;
 add.u64 %axis, %axis, 24;
 sub.u32 %left, %left, 1;
 setp.ne.u32 %p, %left, 0;
 @%p bra AXIS;
 setp.eq.u32 %p, %unit, 1;
 @%p ld.global.u8 %a, [%from];
 @%p st.global.u8 [%to], %a;
 setp.eq.u32 %p, %unit, 2;
 @%p ld.global.u16 %a, [%from];
 @%p st.global.u16 [%to], %a;
 setp.eq.u32 %p, %unit, 4;
 @%p ld.global.u32 %a, [%from];
 @%p st.global.u32 [%to], %a;
 setp.eq.u32 %p, %unit, 16;
 @%p ld.global.v4.u32 {%a, %b, %c, %d}, [%from];
 @%p st.global.v4.u32 [%to], {%a, %b, %c, %d};
 add.u64 %index, %index, %step;
 bra UNIT;
}
)";

}  // namespace weft::cuda
