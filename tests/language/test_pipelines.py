"""The pipeline half of the language, on every device, against NumPy."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(1)
GRID = RNG.integers(-9, 10, (5, 7), np.int32)
LINE = RNG.integers(-9, 10, 37, np.int32)


def test_every_reduction(weft, device):
    source = """
    pipeline p(a: i32[R, C], n: i32) -> (dst: i32[R, 8]) {
        dst[r, k] = 0;
        dst[r, 0] = sum(a[r, c] for c in 0..min(n, C));
        dst[r, 1] = product(a[r, c] for c in 0..min(n, C));
        dst[r, 2] = min(a[r, c] for c in 0..min(n, C));
        dst[r, 3] = max(a[r, c] for c in 0..min(n, C));
        dst[r, 4] = i32(any(a[r, c] > 7 for c in 0..min(n, C)));
        dst[r, 5] = i32(all(a[r, c] > -8 for c in 0..min(n, C)));
        dst[r, 6] = argmin(a[r, c] for c in 0..min(n, C));
        dst[r, 7] = argmax(a[r, c] for c in 0..min(n, C));
    }"""
    a = GRID
    want = [a.sum(1), a.prod(1), a.min(1), a.max(1), (a > 7).any(1), (a > -8).all(1), a.argmin(1), a.argmax(1)]
    assert_array_equal(weft.compute(source, {"a": a, "n": 7}, device=device)["dst"], np.stack(want, 1))
    identities = [0, 1, 2**31 - 1, -(2**31), 0, 1, -1, -1]
    assert_array_equal(weft.compute(source, {"a": a, "n": 0}, device=device)["dst"], [identities] * 5)


def test_half_reductions_accumulate_in_single_precision(weft, device):
    source = "pipeline p(a: f16[N]) -> (dst: f16[]) { dst[] = sum(a[i] for i in 0..N); }"
    assert weft.compute(source, {"a": np.ones(3000, np.float16)}, device=device)["dst"] == 3000


def test_ranges_may_depend_on_variables(weft, device):
    source = "pipeline p(a: i32[N]) -> (dst: i32[N]) { dst[i] = sum(a[j] * a[k] for j in 0..i, k in 0..j + 1); }"
    want = [np.tril(np.outer(LINE[:i], LINE[:i])).sum() for i in range(len(LINE))]
    assert_array_equal(weft.compute(source, {"a": LINE}, device=device)["dst"], want)


def test_a_read_sees_the_updates_above_it(weft, device):
    source = """
    pipeline p(a: i32[N]) -> (first: i32[N], dst: i32[N]) {
        dst[i] = a[i];
        dst[i] <<= 1;
        first[i] = dst[i];
        let before = dst;
        dst[i] += before[i + 1] + dst[i + 1] for i in rev(0..N - 1);
    }"""
    want = LINE * 2
    for i in reversed(range(len(LINE) - 1)):
        want[i] += LINE[i + 1] * 2 + want[i + 1]
    got = weft.compute(source, {"a": LINE}, ("first", "dst"), device=device)
    assert_array_equal(got["first"], LINE * 2)
    assert_array_equal(got["dst"], want)


def test_inout_and_a_diagonal_update(weft, device):
    source = """
    pipeline p(m: inout i32[N, N]) -> (trace: i32[]) {
        let old = sum(m[i, i] for i in 0..N);
        m[i, i] += old;
        trace[] = sum(m[i, i] for i in 0..N);
    }"""
    square = GRID[:, :5]
    weft("run", weft.write("p.weft", source), f"m={weft.write('m.npy', square)}", "trace=t.npy", "--device", device)
    assert_array_equal(np.load(weft.folder / "m.npy"), square + np.trace(square) * np.eye(5))
    assert np.load(weft.folder / "t.npy") == 6 * np.trace(square)


def test_families_of_stages_and_of_extensions(weft, device):
    source = """
    pipeline p(a: i32[N]) -> (dst: i32[N >> 3]) {
        level[0][x] = a[x];
        const for l in 0..3 {
            let edged[l] = extend_with(level[l], N >> l, l);
            let weight = l + 1;
            level[l + 1][x] = weight * edged[l][2 * x - 1] + edged[l][2 * x + 2];
        }
        dst[x] = level[3][x];
    }"""
    want = LINE
    for level in range(3):
        padded, x = np.pad(want, 2, constant_values=level), np.arange(len(want) // 2)
        want = (level + 1) * padded[2 * x + 1] + padded[2 * x + 4]
    assert_array_equal(weft.compute(source, {"a": LINE}, device=device)["dst"], want)


def test_fns_compute_indices_and_run_loops(weft, device):
    source = """
    const SQUARES: i32[4] = [0, 1, 4, 9];
    fn fold(i: i32, n: i32) -> i32 {
        if i % 5 == 0 { return n - 1; }
        return max(i, 0);
    }
    fn square(x: i32) -> i32 {
        if x >= 0 && x < 4 { return SQUARES[x]; }
        return -1;
    }
    fn collatz(start: i32) -> i32 {
        var n = start;
        for steps in 0..1000 {
            if n <= 1 { return steps; }
            n = select(n % 2 == 0, n / 2, 3 * n + 1);
        }
        return -1;
    }
    fn digits(x: i32) -> i32 {
        var counts: i32[4];
        for k in 0..4 { counts[(x >> 2 * k) & 3] += 1; }
        return counts[3];
    }
    pipeline p(a: i32[N]) -> (dst: i32[N]) {
        dst[i] = a[fold(i - 3, N)] + 100 * square(a[i]) + 10000 * collatz(a[i]) + 1000000 * digits(a[i]);
    }"""

    def collatz(n):
        return 0 if n <= 1 else 1 + collatz(n // 2 if n % 2 == 0 else 3 * n + 1)

    def expect(i, x):
        digits = sum((x >> 2 * k) & 3 == 3 for k in range(4))
        return (
            LINE[-1 if i % 5 == 3 else max(i - 3, 0)]
            + 100 * (x * x if 0 <= x < 4 else -1)
            + 10000 * collatz(x)
            + 1000000 * digits
        )

    want = [expect(i, int(x)) for i, x in enumerate(LINE)]
    assert_array_equal(weft.compute(source, {"a": LINE}, device=device)["dst"], want)


def test_shift_counts_and_constants_take_the_right_type(weft, device):
    source = """
    pipeline p(n: i32[N]) -> (narrow: u8[N], mask: u64[N], chosen: u8[N]) {
        narrow[i] = u8(255) >> n[i];
        mask[i] = (1 << n[i]) - 1;
        chosen[i] = select(n[i] > 8, 200, 100) + saturate(n[i], u8) / 128;
    }"""
    n = np.array([0, 3, 8, 40, 256, 257, -1, -256], np.int32)
    got = weft.compute(source, {"n": n}, ("narrow", "mask", "chosen"), device=device)
    assert got["narrow"].tolist() == [255, 31, 0, 0, 0, 0, 0, 0]
    assert got["mask"].tolist() == [0, 7, 255, 2**40 - 1] + [2**64 - 1] * 4
    assert got["chosen"].tolist() == [100, 100, 100, 200, 201, 201, 100, 100]


LIBRARY = """
const GAIN = 3;
pipeline pairs(src: i32[N]) -> (sums: i32[N / 2], differences: i32[N / 2]) where N % 2 == 0 {
    sums[i] = src[2 * i] + src[2 * i + 1];
    differences[i] = src[2 * i] - src[2 * i + 1];
}
pipeline accumulate(data: inout i32[N], other: i32[N]) {
    data[i] += data[i - 1] + other[i - 1] for i in 1..N;
}
kernel mark(data: inout i32[N], limit: i32) -> (above: i32[N]) grid(ceil_div(N, 8)) group(8) {
    if global_id.x < N && data[global_id.x] > limit {
        above[global_id.x] = 1;
        data[global_id.x] = limit;
    }
}
"""


def test_calls_of_imported_pipelines_and_kernels(weft, device):
    weft.write("library/parts.weft", LIBRARY)
    source = """
    import "library/parts.weft";
    pipeline p(a: i32[N]) -> (dst: i32[N / 2], flags: i32[N / 2]) {
        scaled[i] = a[i] * GAIN;
        let (s, d) = pairs(scaled[..N / 2 * 2]);
        accumulate(s, s);
        dst[i] = s[i] + d[i];
        flags = mark(dst, sum(dst[i] for i in 0..N / 2) / (N / 2));
    }"""
    even, odd = LINE[0:36:2] * 3, LINE[1:36:2] * 3
    sums = even + odd
    values = 2 * sums.cumsum() - sums + even - odd
    mean = values.sum() // 18
    got = weft.compute(source, {"a": LINE}, ("dst", "flags"), device=device)
    assert_array_equal(got["dst"], np.minimum(values, mean))
    assert_array_equal(got["flags"], values > mean)


def test_a_callee_checks_its_arguments_and_bounds_its_results(weft):
    weft.write("parts.weft", LIBRARY)
    start = 'import "parts.weft"; pipeline p(a: i32[N]) -> (dst: i32[4]) { let (s, d) = pairs(a); '
    words = ("run", "p.weft", f"a={weft.write('a.npy', LINE)}", "dst=dst.npy")
    weft.write("p.weft", start + "dst[i] = s[i]; }")
    assert "'pairs' needs 'N % 2 == 0', but N is 37" in weft.refuses(*words)
    weft.write("a.npy", LINE[:8])
    weft(*words)
    weft.write("p.weft", start + "dst[i] = s[i - 1]; }")
    assert "'s' is read outside" in weft.refuses(*words)


def test_a_kernel_takes_computed_scalars(weft, device):
    source = """
    kernel fill(n: i32, value: f32) -> (dst: f32[n]) grid(n) group(1) { dst[group_id.x] = value; }
    pipeline p(n: i32, x: f32) -> (dst: f32[2 * n]) { dst = fill(n + n, sqrt(x) + f32(n)); }"""
    assert_allclose(
        weft.compute(source, {"n": 3, "x": 16.0}, device=device, flags=("--entry", "p"))["dst"], [7.0] * 6, rtol=1e-6
    )
