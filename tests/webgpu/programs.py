"""Programs for what WGSL lacks or forbids. Both wgpu-native and Chromium, which is stricter, run them."""

import numpy as np

from case import Case
from references import bits, f32, normal


def ints(rng):
    return {"src": bits(rng, np.int32, 64) % 50}


def kernel(body, group=64):
    return f"kernel p(src: i32[N]) -> (dst: i32[N]) grid(1) group({group}) {{\nlet me = local_id.x;\n{body}\n}}"


def every_half():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    return halves[~(np.abs(halves) < 2.0**-14)]  # A device may flush subnormals.


TABLE = [(7 * i * i) % 101 - 50 for i in range(300)]

# fmt: off
CASES = [
    Case("barriers_under_values_from_shared_memory", kernel("""
        shared turns: i32[1];
        shared ring: i32[64];
        if me == 0 { turns[0] = src[0] % 5 + 2; }
        var held = src[me];
        barrier();
        for turn in 0..turns[0] {
            ring[me] = held; barrier(); held = ring[(me + 1) % 64]; barrier();
        }
        while turns[0] > 0 {
            barrier();
            if me == 0 { turns[0] -= 1; }
            barrier();
            if turns[0] == 1 { ring[me] = held; barrier(); held = ring[63 - me]; }
        }
        dst[me] = held;"""), ints, lambda src: {"dst": np.roll(src, -(src[0] % 5 + 2))[::-1]}),
    Case("a_barrier_orders_global_memory", kernel("""
        dst[me] = src[me]; barrier();
        let other = dst[63 - me]; barrier();
        dst[me] = other;"""), ints, lambda src: {"dst": src[::-1]}),
    Case("constants_that_wgsl_refuses", """
pipeline p(src: f32[N], n: i32) -> (dst: f32[5, N], words: i32[N]) {
    dst[k, i] = select(k == 0, -inf, select(k == 1, nan, select(k == 2, min(src[i], inf),
        select(k == 3, max(src[i], -3.4028234e38), exp(select(i < n, -inf, 0.0))))));
    words[i] = (i + n << 2) + i / 0 + (i << 40) + (n | -2147483648) + i32(bool(dst[1, i]));
}""", lambda r: {"src": normal(r, 9), "n": 4}, lambda src, n: {
        "dst": np.stack([np.full(9, -np.inf), np.full(9, np.nan), src, src, np.arange(9) >= n]).astype(f32),
        "words": ((np.arange(9) + n) * 4 + n - 2**31 + 1).astype(np.int32)}),
    Case("every_half", "pipeline p(src: f16[N]) -> (wide: f32[N], back: f16[N]) { wide[i] = f32(src[i]); "
         "back[i] = f16(wide[N - 1 - i]); }", lambda r: {"src": every_half()},
         lambda src: {"wide": src.astype(f32), "back": src[::-1]}),
    Case("wide_scalars_and_a_large_table",
         f"const T: i64[300] = {TABLE};\n"
         "pipeline p(src: u8[N], small: i8, big: i64, on: bool) -> (dst: i64[N]) {\n"
         "    dst[i] = select(on, T[src[i]] * big + i64(small), 0);\n}",
         lambda r: {"src": bits(r, np.uint8, 99), "small": -3, "big": 2**40 + 1, "on": "true"},
         lambda src, small, big, on: {"dst": np.array(TABLE)[src] * big + small}),
    Case("folded_grid_of_three_axes", """
kernel p(n: i32) -> (dst: i32[3, 2, n]) grid(n, 2, 3) group(1) {
    atomic_add(dst[group_id.z, group_id.y, group_id.x], group_id.x + 2 * group_id.y + 3 * group_id.z + grid_size.x);
}""", lambda r: {"n": 65537},
         lambda n: {"dst": np.fromfunction(lambda z, y, x: x + 2 * y + 3 * z + n, (3, 2, n), dtype=np.int32)}),
    Case("subgroups_in_a_group_of_three_axes", """
kernel p(src: i32[N]) -> (dst: i32[3]) grid(1) group(1, 2, 80) {
    let me = local_id.z * 2 + local_id.y;
    let mine = src[me % N];
    let total = subgroup_sum(mine);
    let last = subgroup_shuffle(subgroup_prefix_sum(mine) + mine, subgroup_size - 1);
    let odd = i32(popcount(subgroup_ballot(mine % 2 == 1)));
    if subgroup_lane == 0 { atomic_add(dst[0], total); atomic_add(dst[1], last); atomic_add(dst[2], odd); }
}""", ints,
         lambda src: {"dst": (np.resize(src, 160) % [[50], [50], [2]]).sum(1, np.int32)}),
    Case("two_shared_arrays_sized_by_arguments", """
kernel p(src: u8[N]) -> (dst: i64[N]) grid(1) group(16) {
    shared bytes: u8[N];
    shared wide: i64[N];
    for i in local_id.x..N step 16 { bytes[i] = src[i]; wide[i] = i64(src[i]) << 33; }
    barrier();
    for i in local_id.x..N step 16 { dst[i] = wide[N - 1 - i] + i64(bytes[N - 1 - i]); }
}""", lambda r, n: {"src": bits(r, np.uint8, n)}, lambda src: {"dst": src[::-1].astype(np.int64) * (2**33 + 1)},
         [(0,), (1,), (333,)]),
]

REFUSALS = [
    Case("f64", "pipeline p(src: f32[N]) -> (dst: f32[N]) {\n    dst[i] = f32(sqrt(f64(src[i])));\n}",
         lambda r: {"src": normal(r, 4)}, refusal=("f64", "f32")),
    Case("f64_in_a_kernel", kernel("dst[me] = i32(f64(src[me]) / 3.0);"), ints, refusal=(":3:", "f64")),
    Case("strict_float", "pipeline p(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] / 3.0; }",
         lambda r: {"src": normal(r, 4)}, refusal=("--strict-float",), flags=("--strict-float",)),
    Case("too_much_shared_memory", "kernel p(n: i32) -> (dst: i32[1]) grid(1) group(1) { "
         "shared t: i32[n]; t[n - 1] = n; barrier(); dst[0] = t[n / 2]; }",
         lambda r: {"n": 1 << 20}, refusal=("4194304", "shared")),
    Case("too_many_groups", "kernel p(n: i32) -> (dst: i32[1]) grid(n, n) group(1) { atomic_add(dst[0], 1); }",
         lambda r: {"n": 1 << 20}, refusal=("groups", "limit")),
]
# fmt: on
