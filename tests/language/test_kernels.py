"""A kernel's statements, on every device, against the same statements in Python."""

import numpy as np
from numpy.testing import assert_array_equal

RNG = np.random.default_rng(2)
VALUES = RNG.integers(0, 40, 70, np.int32)


def each_thread(weft, device, body, values=VALUES, fns=""):
    """Runs `body`, which starts from `x` and `var r = 0`, for each value. A thread that returns gives 0."""
    source = f"""{fns}
    kernel k(a: i32[N]) -> (dst: i32[N]) grid(ceil_div(N, 32)) group(32) {{
        if global_id.x >= N {{ return; }}
        let x = a[global_id.x];
        var r = 0;
        {body}
        dst[global_id.x] = r;
    }}"""
    return weft.compute(source, {"a": values}, device=device)["dst"].tolist()


def test_break_continue_and_return_in_nested_loops(weft, device):
    body = """
    for i in 0..x {
        if i % 3 == 0 { continue; }
        var j = 0;
        while true {
            j += 1;
            if j > i { break; } else if (i + j) % 5 == 0 { continue; }
            if i * j == 200 + x { return; }
            r += j;
        }
        if r > 900 { if x % 2 == 0 { break; } r -= 300; }
        r += 1;
    }"""

    def expect(x):
        r = 0
        for i in range(x):
            if i % 3 == 0:
                continue
            for j in range(1, i + 1):
                if (i + j) % 5 != 0:
                    if i * j == 200 + x:
                        return 0
                    r += j
            if r > 900:
                if x % 2 == 0:
                    break
                r -= 300
            r += 1
        return r

    assert each_thread(weft, device, body) == [expect(x) for x in VALUES.tolist()]


def test_a_fn_returns_only_from_itself(weft, device):
    fns = """
    fn factor(n: i32) -> i32 {
        const for p in 2..4 { if n % p == 0 { return p; } }
        for p in 5..n step 2 { if n % p == 0 { return p; } }
        return n;
    }"""
    body = "var n = x; while n > 1 && factor(n) < n { r = r * 10 + factor(n); n /= factor(n); }"

    def expect(n, r=0):
        p = next((p for p in range(2, n) if n % p == 0), None)
        return r if p is None else expect(n // p, r * 10 + p)

    assert each_thread(weft, device, body, fns=fns) == [expect(x) for x in VALUES.tolist()]


def test_steps_that_would_overflow_or_are_not_positive(weft, device):
    body = """
    for i in 2147483600..2147483647 step x { r += 1; }
    for i in -2147483647 - 1 + abs(x)..2147483647 step 1 << 30 { r += 100; }
    for i in x..2147483647 step 1 << 30 { if i < -9 { break; } r += 1000; }
    for i in rev(x..x + 2) { r = r * 2 + i - x; }"""
    values = np.array([-5, 0, 1, 7, 46, 47, 2**30 - 2], np.int32)
    want = [
        ((len(range(0, 47, x)) if x > 0 else 0) + 400 + 1000 * len(range(x, 2**31 - 1, 2**30))) * 4 + 2 for x in values
    ]
    assert each_thread(weft, device, body, values) == want


def test_private_arrays_start_at_zero_on_every_turn(weft, device):
    body = """
    var kept: i32[3, 8];
    for turn in 0..x % 4 {
        var bins: i32[20];
        let weights: i32[2] = [x, 1];
        bins[x % 20] += weights[turn % 2];
        for i in 0..3 { for j in 0..8 { if j >= turn { kept[i, j] += bins[i + j]; } } }
    }
    for i in 0..24 { r += (i + 1) * kept[i / 8, i % 8]; }"""

    def expect(x):
        cells = [(i, j, turn) for i in range(3) for j in range(8) for turn in range(x % 4)]
        return sum((8 * i + j + 1) * (x, 1)[turn % 2] for i, j, turn in cells if j >= turn and i + j == x % 20)

    assert each_thread(weft, device, body) == [expect(x) for x in VALUES.tolist()]


def test_the_right_side_of_a_logical_operator_runs_only_when_needed(weft, device):
    source = """
    const ODD: bool[2] = [false, true];
    kernel k(a: i32[N]) -> (dst: i32[3]) grid(1) group(128) {
        let i = local_id.x;
        if i < N && ODD[a[i] & 1] && atomic_add(dst[0], 1) >= 0 { atomic_add(dst[1], a[i]); }
        if i >= N || a[i] > 9 || atomic_add(dst[2], 1) < 0 { return; }
    }"""
    odd = VALUES[VALUES % 2 == 1]
    got = weft.compute(source, {"a": VALUES}, device=device)["dst"]
    assert_array_equal(got, [len(odd), odd.sum(), (VALUES <= 9).sum()])


def test_shared_arrays_with_several_run_time_extents(weft, device):
    source = """
    kernel k(a: i32[H, W]) -> (dst: i32[W, H]) grid(1) group(4, 4) {
        shared tile: i32[H, W + 1];
        for y in local_id.y..H step group_size.y { for x in local_id.x..W step 4 { tile[y, x] = a[y, u8(x)]; } }
        barrier();
        for x in local_id.y..W step 4 { for y in local_id.x..H step 4 { dst[i64(x), u32(y)] = tile[y, x]; } }
    }"""
    a = VALUES.reshape(7, 10)
    assert_array_equal(weft.compute(source, {"a": a}, device=device)["dst"], a.T)
