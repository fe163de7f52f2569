"""What holds of floats under default settings: exact quotients, one value, and searches that skip NaN."""

from fractions import Fraction

import numpy as np
import pytest

f32 = np.float32


def exact_quotients(dtype, count):
    """Dividends, divisors and quotients over the whole range of exponents, of which the last are normal numbers."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    digits = random.integers(1, info.nmant, count)
    divisor, quotient = (random.integers(1 << (n - 1), 1 << n) / 2.0 ** (n - 1) for n in (digits, info.nmant - digits))
    dividend_power, divisor_power = random.integers(info.minexp, info.maxexp - 1, (2, count))
    kept = np.abs(dividend_power - divisor_power) < info.maxexp - 2
    scaled = (
        (divisor * quotient, dividend_power),
        (divisor, divisor_power),
        (quotient, dividend_power - divisor_power),
    )
    return [np.ldexp(value[kept], power[kept]).astype(dtype) for value, power in scaled]


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_quotients_and_roots_are_exact(program, kind):
    if (kind, program.runner) == ("f64", "webgpu"):
        pytest.skip("WebGPU has no f64")
    dtype = np.dtype(f"float{kind[1:]}")
    a, b, quotient = exact_quotients(dtype, 4000)
    random, info = np.random.default_rng(1), np.finfo(dtype)
    root = np.ldexp(random.integers(1, 1 << info.nmant // 2, len(a)), random.integers(-62, 50, len(a))).astype(dtype)
    source = """pipeline main(a: T[N], b: T[N], square: T[N]) -> (q: T[N], root: T[N], whole: T[N]) {
        q[i] = a[i] / b[i];
        root[i] = sqrt(square[i]);
        whole[i] = T(41 * i) / 41.0;
    }""".replace("T", kind)
    program.gives(source, {"a": a, "b": b, "square": root * root}, q=quotient, root=root, whole=np.arange(len(a)))


def test_quotients_of_special_values(program):
    values = np.array([0, -0.0, 1, -3, 3e38, 2e-38, np.inf, -np.inf, np.nan], f32)
    source = """pipeline main(a: f32[N]) -> (q: f32[N, N], root: f32[N]) {
        q[i, j] = a[i] / a[j];
        root[i] = sqrt(a[i]);
    }"""
    results = program.run(source, {"a": values}, ("q", "root"))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(results["q"], values[:, None] / values, 2e-7, 1.2e-38)
        np.testing.assert_allclose(results["root"], np.sqrt(values), 2e-7)


def test_a_product_with_another_use_is_not_fused(program):
    a = np.random.default_rng(0).uniform(1, 2, 500).astype(f32)
    source = """
    fn gap(x: f32, rounded: f32) -> f32 {
        let square = x * x;
        return square - rounded;
    }
    kernel by_hand(a: f32[N], rounded: f32[N]) -> (dst: f32[N]) grid(N) group(1) {
        let square = a[global_id.x] * a[global_id.x];
        dst[global_id.x] = square - rounded[global_id.x];
    }
    pipeline main(a: f32[N], rounded: f32[N]) -> (staged: f32[N], twice: f32[N], called: f32[N], launched: f32[N]) {
        square[i] = a[i] * a[i];
        staged[i] = square[i] - rounded[i];
        twice[i] = select(a[i] * a[i] > 0.0, a[i] * a[i] - rounded[i], 1.0);
        called[i] = gap(a[i], rounded[i]);
        launched = by_hand(a, rounded);
    }"""
    assert any(Fraction(float(x)) ** 2 != Fraction(float(x * x)) for x in a)
    zeros = np.zeros_like(a)
    program.gives(source, {"a": a, "rounded": a * a}, staged=zeros, twice=zeros, called=zeros, launched=zeros)


def test_a_function_of_a_constant_has_one_value(program):
    source = """pipeline main(at: i32[N]) -> (dst: f32[N]) {
        weight[k] = exp(0.37 * f32(k)) + rsqrt(f32(k + 2));
        dst[i] = sum(select(at[i] == k, weight[clamp(at[i], 0, N)] - weight[k], 0.0) for k in 0..20);
    }"""
    program.gives(source, {"at": np.arange(100, dtype=np.int32) % 20}, dst=np.zeros(100))


@pytest.mark.parametrize("length", [3, 7, 200, 70_000])
def test_searches_skip_nan(program, length):
    random = np.random.default_rng(length)
    src = random.standard_normal((6, length)).astype(f32)
    src[random.random(src.shape) < 0.3] = np.nan
    src[:, 1] = 0.5
    src[0, 0] = src[1, -1] = src[2] = src[3, :2] = np.nan
    src[3, 2:] = -np.inf
    source = f"""pipeline main(src: f32[R, {length}]) -> (low: f32[R], high: f32[R], first: i32[R], last: i32[R]) {{
        low[r] = min(src[r, c] for c in 0..{length});
        high[r] = max(src[r, c] for c in 0..{length});
        first[r] = argmin(src[r, c] for c in 0..{length});
        last[r] = argmax(src[r, c] for c in 0..{length});
    }}"""
    low, high = np.fmin.reduce(src, 1, initial=np.inf), np.fmax.reduce(src, 1, initial=-np.inf)
    first, last = ((src == best[:, None]).argmax(1) for best in (low, high))
    program.gives(source, {"src": src}, low=low, high=high, first=first, last=last)


def test_a_sliding_maximum_skips_nan(program):
    random = np.random.default_rng(0)
    src = np.where(random.random((40, 70)) < 0.6, np.nan, random.random((40, 70))).astype(f32)
    source = """pipeline main(src: f32[H, W]) -> (dst: f32[H - 4, W - 1]) {
        dst[y, x] = max(src[y + i, x + j] for i in 0..5, j in 0..2);
    }"""
    windows = np.lib.stride_tricks.sliding_window_view(src, (5, 2))
    program.gives(source, {"src": src}, dst=np.fmax.reduce(windows, (2, 3), initial=-np.inf))
