"""Programs built around a product or a scan, each with arguments and what NumPy makes of them."""

from dataclasses import dataclass

import numpy as np

f16, f32, f64 = np.float16, np.float32, np.float64


@dataclass
class Sample:
    source: str
    inputs: dict
    expected: np.ndarray
    tolerance: float = 0  # As a share of the largest value.

    def check(self, actual):
        assert actual.shape == self.expected.shape
        scale = np.abs(self.expected[np.isfinite(self.expected)]).max(initial=0)
        np.testing.assert_allclose(actual, self.expected, rtol=0, atol=self.tolerance * scale)


def whole_numbers(dtype, *shape, most=4):
    """Small enough that every sum of their products is exact."""
    return np.random.default_rng(shape).integers(-most, most, shape, endpoint=True).astype(dtype)


def normal(dtype, *shape, seed=0):
    return np.random.default_rng((seed, *shape)).standard_normal(shape).astype(dtype)


def matmul(dtype="f32", m=70, k=75, n=90, *, turn_left=False, turn_right=False):
    total = "i32" if dtype[0] in "iu" else "f64" if dtype == "f64" else "f32"
    stored = {"f16": f16, "f32": f32, "f64": f64, "i8": np.int8, "i16": np.int16, "bf16": f32}[dtype]
    most = 127 if total == "i32" else 4
    a, b = whole_numbers(stored, m, k, most=most), whole_numbers(stored, k, n, most=most)
    declared = "f32" if dtype == "bf16" else dtype
    source = f"""
        pipeline main(a: {declared}[{"K, M" if turn_left else "M, K"}],
                      b: {declared}[{"N, K" if turn_right else "K, N"}]) -> (dst: {total}[M, N]) {{
            dst[i, j] = sum({total}({dtype}(b[{"j, k" if turn_right else "k, j"}]))
                            * {total}({dtype}(a[{"k, i" if turn_left else "i, k"}])) for k in 0..K);
        }}"""
    inputs = {"a": a.T.copy() if turn_left else a, "b": b.T.copy() if turn_right else b}
    return Sample(source, inputs, a.astype(f64) @ b.astype(f64))


def matmul_of_extremes(n):
    """Every bit of an `f32` counts, whatever its size, and infinities and NaNs spread as they do term by term."""
    a, b = normal(f32, n, n), np.diag(2.0 ** (np.arange(n) % 60 - 30)).astype(f32)
    a[1] *= 2.0**-80
    a[2] *= 2.0**90
    a[3, 0], a[4, 5], a[5, 6] = 3e38, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    return Sample(matmul().source, {"a": a, "b": b}, expected)


def matmul_of_fractions():
    a, b = normal(f32, 120, 190), normal(f32, 190, 124)
    return Sample(matmul().source, {"a": a, "b": b}, a.astype(f64) @ b, 3e-7)


def dense_layer():
    x, w, bias = whole_numbers(f16, 2, 20, 48), whole_numbers(np.int8, 37, 48), whole_numbers(f32, 37)
    source = """
        pipeline main(x: f16[B, M, K], w: i8[N, K], bias: f32[N]) -> (dst: f32[B, M, N]) {
            weight[j, k] = f16(f32(w[j, k]) * 0.5);
            product[b, i, j] = sum(f32(x[b, i, k]) * f32(weight[j, k]) for k in 0..K);
            dst[b, i, j] = max(product[b, i, j] + bias[j], 0.0);
        }"""
    return Sample(source, {"x": x, "w": w, "bias": bias}, np.maximum(x.astype(f64) @ (w.T * 0.5) + bias, 0))


def padded_convolution(dtype="f32"):
    stored = {"f16": f16, "f32": f32}[dtype]
    src, taps = whole_numbers(stored, 2, 5, 9, 24), whole_numbers(stored, 3, 3, 24, 20)
    source = f"""
        pipeline main(src: {dtype}[N, H, W, C], taps: {dtype}[3, 3, C, F]) -> (dst: f32[N, H, W, F]) {{
            let padded = extend_with(src, 0.0);
            dst[n, y, x, f] = sum(f32(padded[n, y + i - 1, x + j - 1, c]) * f32(taps[i, j, c, f])
                                  for i in 0..3, j in 0..3, c in 0..C);
        }}"""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(src, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    return Sample(source, {"src": src, "taps": taps}, np.einsum("nyxcij,ijcf->nyxf", windows.astype(f64), taps))


def planar_convolution():
    src, taps = whole_numbers(f32, 9, 8, 23), whole_numbers(f32, 11, 9, 3, 3)
    source = """
        pipeline main(src: f32[C, H, W], taps: f32[F, C, 3, 3]) -> (dst: f32[F, H - 2, W - 2]) {
            dst[f, y, x] = sum(src[c, y + i, x + j] * taps[f, c, i, j] for c in 0..C, i in 0..3, j in 0..3);
        }"""
    windows = np.lib.stride_tricks.sliding_window_view(src, (3, 3), (1, 2))
    return Sample(source, {"src": src, "taps": taps}, np.einsum("cyxij,fcij->fyx", windows, taps))


def strided_convolution_of_pixels():
    src, taps = whole_numbers(np.int8, 12, 27, 3, most=127), whole_numbers(np.int8, 5, 5, 3, 18, most=127)
    source = """
        pipeline main(src: i8[H, W, 3], taps: i8[5, 5, 3, F]) -> (dst: i32[H / 2, W / 2, F]) {
            let padded = extend_with(src, 0);
            dst[y, x, f] = sum(i32(padded[2 * y + i - 2, 2 * x + j - 2, c]) * i32(taps[i, j, c, f])
                               for i in 0..5, j in 0..5, c in 0..3);
        }"""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(src, [(2, 2), (2, 2), (0, 0)]), (5, 5), (0, 1))
    expected = np.einsum("yxcij,ijcf->yxf", windows[:12:2, :26:2].astype(f64), taps)
    return Sample(source, {"src": src, "taps": taps}, expected)


def shortest_paths():
    a = whole_numbers(f32, 41, 41, most=100)
    source = """
        pipeline main(a: f32[N, N]) -> (dst: f32[N, N]) { dst[i, j] = min(a[i, k] + a[k, j] + 500.0 for k in 0..N); }"""
    return Sample(source, {"a": a}, (a[:, :, None] + a[None] + 500).min(1))


def nearest_centre():
    points, centres = whole_numbers(f32, 210, 19, most=30), whole_numbers(f32, 21, 19, most=30)
    source = """
        pipeline main(points: f32[N, D], centres: f32[K, D]) -> (dst: i32[N]) {
            dst[n] = argmin(sum((points[n, d] - centres[k, d]) * (points[n, d] - centres[k, d]) for d in 0..D)
                            for k in 0..K);
        }"""
    return Sample(source, {"points": points, "centres": centres}, ((points[:, None] - centres) ** 2).sum(2).argmin(1))


def gated_layer():
    x, w, v = whole_numbers(f32, 18, 33), whole_numbers(f32, 33, 25), whole_numbers(f32, 33, 25, most=3)
    source = """
        pipeline main(x: f32[M, K], w: f32[K, N], v: f32[K, N]) -> (dst: f32[M, N]) {
            dst[i, j] = max(sum(x[i, k] * w[k, j] for k in 0..K), 0.0) * sum(x[i, k] * v[k, j] for k in 0..K);
        }"""
    return Sample(source, {"x": x, "w": w, "v": v}, np.maximum(x @ w, 0) * (x @ v))


def attention(dtype="f16", s=150, d=40, *, mask="true", allowed=np.less_equal, divide_first=False, head=None):
    stored = {"f16": f16, "f32": f32}[dtype]
    head = head or d
    q, k, v = (normal(stored, 2, s, d, seed=seed) for seed in range(3))
    weight, divisor = ("raised[b, i, j] / total[b, i]", "1.0") if divide_first else ("raised[b, i, j]", "total[b, i]")
    source = f"""
        pipeline main(q: {dtype}[B, S, {head}], k: {dtype}[B, S, {head}], v: {dtype}[B, S, {head}])
            -> (dst: f32[B, S, {head}]) {{
            score[b, i, j] = sum(f32(q[b, i, d]) * f32(k[b, j, d]) for d in 0..{head}) * 0.5;
            masked[b, i, j] = select({mask}, score[b, i, j], -inf);
            peak[b, i] = max(masked[b, i, j] for j in 0..S);
            raised[b, i, j] = exp(masked[b, i, j] - peak[b, i]);
            total[b, i] = sum(raised[b, i, j] for j in 0..S);
            mixed[b, i, d] = sum(f32({dtype}({weight})) * f32(v[b, j, d]) for j in 0..S);
            dst[b, i, d] = mixed[b, i, d] / {divisor};
        }}"""
    i, j = np.ogrid[:s, :s]
    score = np.where(mask == "true" or allowed(j, i), q.astype(f64) @ k.astype(f64).mT * 0.5, -np.inf)
    raised = np.exp(score - score.max(2, keepdims=True))
    expected = raised @ v / raised.sum(2, keepdims=True)
    return Sample(source, {"q": q, "k": k, "v": v}, expected, 1e-3 if dtype == "f16" else 1e-5)


def weighted_by_stored_scores():
    x, v = normal(f32, 20, 150) * 30, normal(f32, 150, 12)
    source = """
        pipeline main(x: f32[M, K], v: f32[K, N]) -> (dst: f32[M, N]) {
            peak[i] = max(x[i, k] for k in 0..K);
            dst[i, j] = sum(exp(x[i, k] - peak[i]) * v[k, j] for k in 0..K) + peak[i];
        }"""
    peak = x.astype(f64).max(1, keepdims=True)
    return Sample(source, {"x": x, "v": v}, np.exp(x - peak) @ v + peak, 1e-6)


def running(op, dtype, rows, length, begin=1, stop=0):
    stored = {"i32": np.int32, "f32": f32, "i64": np.int64, "u8": np.uint8}[dtype]
    src = whole_numbers(stored, rows, length, most=100 if op == "sum" else 1 << 20)
    joined = "dst[r, i - 1] + dst[r, i]" if op == "sum" else f"{op}(dst[r, i], dst[r, i - 1])"
    source = f"""
        pipeline main(src: {dtype}[R, N]) -> (dst: {dtype}[R, N]) {{
            dst[r, i] = src[r, i];
            dst[r, i] = {joined} for i in {begin}..N - {stop};
        }}"""
    expected = src.copy()
    scanned = expected[:, begin - 1 : length - stop]
    scanned[:] = (np.add if op == "sum" else np.maximum).accumulate(scanned, 1, stored)
    return Sample(source, {"src": src}, expected)


PRODUCTS = {
    "matmul": matmul,
    "turned": lambda: matmul(turn_left=True, turn_right=True),
    "deep": lambda: matmul(m=9, k=2100, n=10),
    "integers": lambda: matmul("i8"),
    "dense_layer": dense_layer,
    "padded_convolution": padded_convolution,
    "planar_convolution": planar_convolution,
    "convolution_of_pixels": strided_convolution_of_pixels,
    "shortest_paths": shortest_paths,
    "nearest_centre": nearest_centre,
    "gated_layer": gated_layer,
    "stored_scores": weighted_by_stored_scores,
    "causal_attention": lambda: attention("f32", s=140, d=16, mask="j <= i", divide_first=True),
    "rows_start_masked": lambda: attention("f32", s=140, d=16, mask="j >= i", allowed=np.greater_equal),
}

FOR_MATRIX_UNITS = {
    "aligned": lambda: matmul("f16", 136, 328, 264),
    "ragged": lambda: matmul("f16"),
    "ragged_and_large": lambda: matmul("f16", 401, 413, 419),
    "ragged_bytes": lambda: matmul("i8", 401, 413, 419, turn_right=True),
    "more_than_a_band_of_rows": lambda: matmul("f16", 650, 32, 72),
    "turned": lambda: matmul("f16", 72, 136, 136, turn_left=True, turn_right=True),
    "bf16": lambda: matmul("bf16"),
    "bytes": lambda: matmul("i8", 70, 144, 96),
    "turned_bytes": lambda: matmul("i8", 70, 139, 90, turn_left=True, turn_right=True),
    "dense_layer": dense_layer,
    "padded_convolution": lambda: padded_convolution("f16"),
    "attention": lambda: attention(d=128),
    "causal_attention": lambda: attention(mask="j <= i", divide_first=True),
    "rows_start_masked": lambda: attention(mask="j >= i", allowed=np.greater_equal),
}

# Only Hopper's matrix units take these.
FOR_HOPPER = {
    "singles": lambda: matmul("f32", 120, 190, 100),
    "turned_singles": lambda: matmul("f32", 121, 187, 99, turn_left=True, turn_right=True),
    "singles_in_parts": lambda: matmul("f32", 60, 1500, 50),
    "extremes": lambda: matmul_of_extremes(120),
    "fractions": matmul_of_fractions,
    "doubles": lambda: matmul("f64", 70, 76, 90),
    "turned_doubles": lambda: matmul("f64", 71, 75, 89, turn_left=True, turn_right=True),
}

SCANS = {
    "many_rows": lambda: running("sum", "f32", 300, 130),
    "long": lambda: running("sum", "i32", 1, 270_001),
    "part_of_long_rows": lambda: running("sum", "i32", 2, 50_000, begin=40, stop=7),
    "wide": lambda: running("sum", "i64", 1, 140_000),
    "narrow": lambda: running("sum", "u8", 3, 3001),
    "maximum": lambda: running("max", "f32", 1, 50_000),
    "empty": lambda: running("sum", "i32", 2, 30, begin=40),
}
