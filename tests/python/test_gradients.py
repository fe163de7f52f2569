"""Backward entries: their values, their signatures, and what is refused."""

import random as choices

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft
from python.gradient_cases import CASES, arguments_for, check_gradients, random_source, source_of
from safetensors_file import safetensors

EVERYWHERE = ("separable", "strided", "softmax", "product", "lookup", "running_sum", "loop", "loop_that_breaks")
CUBE = """
kernel cube(src: f64[N], gain: f64) -> (dst: f64[N]) grid(N) group(1) {
    dst[group_id.x] = gain * src[group_id.x] * src[group_id.x] * src[group_id.x];
}
pipeline main(a: f64[N], b: f64[N]) -> (dst: f64[N]) {
    both[i] = a[i] * b[i];
    let cubes = cube(both[..N], sum(a[i] for i in 0..N));
    dst[i] = sin(cubes[i]);
}
"""
CUBE_BACKWARD = """
pipeline cube_backward(src: f64[N], gain: f64, dst: f64[N], d_dst: f64[N]) -> (d_src: f64[N], d_gain: f64[]) {
    d_src[i] = 3.0 * gain * src[i] * src[i] * d_dst[i];
    d_gain[] = sum(dst[i] * d_dst[i] for i in 0..N) / gain;
}
"""


def check(source, device="cpu"):
    entry, random = weft.compile(source).main, np.random.default_rng(1)
    check_gradients(entry, arguments_for(entry, random), random, device)


def gradient_of(body, *values):
    entry = weft.compile(f"pipeline main(a: f32[N]) -> (dst: f32[]) {{ {body} }}").main
    a = np.float32(values)
    return entry.backward()(a, entry(a), np.ones((), np.float32)).tolist()


@pytest.mark.parametrize("name", CASES)
def test_against_finite_differences(name):
    check(source_of(name))


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 60))])
def test_random_programs(seed):
    check(random_source(choices.Random(seed)), "cpu" if seed % 4 else "interp")


@pytest.mark.slow
@pytest.mark.parametrize("device", ["vulkan", "webgpu", "cuda"], indirect=True)
@pytest.mark.parametrize("name", EVERYWHERE)
def test_devices_agree(name, device):
    entry, random = weft.compile(source_of(name).replace("f64", "f32")).main, np.random.default_rng(1)
    values = [np.float32(value) for value in arguments_for(entry, random)]
    result = entry(*values)
    arguments = (*values, result, random.normal(size=result.shape).astype(np.float32))
    for got, wanted in zip(*(entry.backward()(*arguments, device=one) for one in (device, "interp")), strict=True):
        assert_allclose(got, wanted, rtol=0, atol=1e-3 * max(np.abs(wanted).max(), 1))


LOOPING = {
    "break_and_return": """const T: f64[3] = [1.1, 0.9, 1.2];
        fn f(a: f64, b: f64, n: i32) -> f64 {
            var x = a + 2.0;
            while true { if abs(x * x - a - 2.0) < 1e-14 { break; } x = 0.5 * (x + (a + 2.0) / x); }
            for i in 0..n { if x > 2.0 { return x * b; } x = x * T[i % 3] + 0.1 * b; }
            return x;
        }""",
    "values_that_change_places": """fn f(a: f64, b: f64, n: i32) -> f64 {
            var x = a;
            var y = b;
            for i in 0..n + 2 step 2 { for j in 0..i { let z = x; x = y; y = sin(z) + sqrt(f64(j)) * max(a, 0.5); } }
            return x - y * y;
        }""",
    "two_results": """fn g(a: f64, n: i32) -> (f64, i32) {
            var x = a * a + 1.0;
            var turns = 0;
            while x < f64(n) { x *= 1.7; turns += 1; }
            return (x, turns);
        }
        fn f(a: f64, b: f64, n: i32) -> f64 {
            let (x, turns) = g(a, n);
            return exp(-x) * b + f64(turns) * g(b, 3).0;
        }""",
}


@pytest.mark.parametrize("name", LOOPING)
def test_fns_that_loop(name):
    check(f"""{LOOPING[name]} pipeline main(a: f64[H, W], b: f64[H, W]) -> (dst: f64[H, W]) {{
        dst[y, x] = sin(f(a[y, x], b[y, W - 1 - x], x)); }}""")


def test_a_loop_over_halves():
    entry = weft.compile("""fn power(a: f16, n: i32) -> f16 { var x = f16(1); for i in 0..n { x *= a; } return x; }
        pipeline main(a: f16[N]) -> (dst: f16[N]) { dst[i] = power(a[i], i); }""").main
    a = np.full(4, 1.5, np.float16)
    assert entry.backward()(a, entry(a), np.ones_like(a)).tolist() == [0, 1, 3, 6.75]


def test_ties_and_kinks():
    assert gradient_of("dst[] = max(a[i] for i in 0..N);", 1, 3, 3, 0) == [0, 0.5, 0.5, 0]
    assert gradient_of("dst[] = median(a[i] for i in 0..N);", 1, 3, 3, 7, 9) == [0, 0.5, 0.5, 0, 0]
    assert gradient_of("dst[] = max(a[0], a[1]) + min(a[2], a[3]);", 2, 2, 5, 5) == [0, 1, 0, 1]
    assert gradient_of("dst[] = sum(max(a[i], 0.0) + abs(a[i]) + hypot(a[i], 0.0) for i in 0..N);", 0, 2) == [0, 3]
    assert gradient_of("dst[] = product(a[i] for i in 0..N);", 2, 0, 3) == [0, 6, 0]
    assert gradient_of("dst[] = product(a[i] for i in 0..N);", 0, 0, 3) == [0, 0, 0]
    assert gradient_of("dst[] = sum(select(a[i] > 0.0, 1.0 / a[i], 0.0) for i in 0..N);", 0, 2) == [0, -0.25]
    assert gradient_of("dst[] = sum(a[i] for i in 0..N);") == []


def test_softmax_needs_only_its_result():
    entry, random = weft.compile(source_of("softmax")).main, np.random.default_rng(1)
    a, b, d_dst = random.normal(size=(3, 4, 9))
    dst = entry(a, b)
    d_a = entry.backward("a")(np.full_like(a, np.nan), b, dst, d_dst)
    assert_allclose(d_a, dst * (d_dst - (d_dst * dst).sum(1, keepdims=True)))


def test_taps_of_an_empty_array():
    entry = weft.compile("""pipeline main(a: f32[N], at: i16[M]) -> (dst: f32[M]) {
        let e = extend_with(a, 1.0); dst[i] = e[i32(at[i])] * e[i32(at[i]) + 1]; }""").main
    a, at = np.zeros(0, np.float32), np.int16([0, -1, 5] * 400)
    assert entry.backward()(a, at, entry(a, at), np.ones(1200, np.float32)).shape == (0,)


def test_halves_are_added_in_f32():
    entry = weft.compile("pipeline main(a: f16[1]) -> (dst: f16[5000]) { dst[i] = a[0]; }").main
    a = np.ones(1, np.float16)
    assert entry.backward()(a, entry(a), np.ones(5000, np.float16)).tolist() == [5000]


def test_only_what_is_wanted():
    entry = weft.compile(source_of("scalars")).main
    assert str(entry.backward("g")) == (
        "main_backward(a: f64[N], g: f64, n: i32, dst: f64[N], top: f64[], d_dst: f64[N], d_top: f64[]) -> (d_g: f64[])"
    )
    with pytest.raises(weft.CompileError, match="'main' has no float input 'n'"):
        entry.backward("n")


def test_names_that_would_clash():
    check(
        "pipeline main(exp: f64[N], d_exp: f64[N]) -> (i0: f64[N]) "
        "{ cos[t0] = exp[t0]; i0[é] = sin(cos[é] * d_exp[é]); }"
    )


def test_a_generic_and_its_loaded_weights(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(safetensors(w=np.float64([2, 3])))
    source = """const W: f64[2] = load("w.safetensors", "w");
    pipeline main<T>(a: T[B..., 2]) -> (dst: T[B..., 2]) { dst[b..., i] = a[b..., i] * T(W[i]); }"""
    a = np.ones((3, 2))
    backward = weft.compile(source, path=tmp_path / "main.weft").main.instance(a).backward()
    assert backward.name == "main_backward<f64,1>"
    for device in ("cpu", "interp"):
        assert_array_equal(backward(a, a, a, device=device), [[2, 3]] * 3)


def test_a_kernel_needs_its_backward_entry():
    check(CUBE + CUBE_BACKWARD)
    assert weft.compile(CUBE + CUBE_BACKWARD).cube.backward().name == "cube_backward"
    for name in ("main", "cube"):
        with pytest.raises(weft.CompileError, match=r"(?s)the kernel 'cube' has no gradient.*'cube_backward'"):
            weft.compile(CUBE)[name].backward()
    with pytest.raises(weft.CompileError, match="'cube_backward' does not have the signature"):
        weft.compile(
            CUBE + CUBE_BACKWARD.replace("dst: f64[N], d_dst", "dst: f64[N], more: i32, d_dst")
        ).cube.backward()


def test_a_written_backward_entry_replaces_a_pipelines():
    source = """pipeline rounded(a: f32[N]) -> (dst: f32[N]) { dst[i] = round(a[i]); }
    pipeline rounded_backward(a: f32[N], dst: f32[N], d_dst: f32[N]) -> (d_a: f32[N]) { d_a[i] = d_dst[i]; }
    pipeline main(a: f32[N]) -> (dst: f32[N]) { let whole = rounded(a); dst[i] = whole[i] * whole[i]; }"""
    entry, a = weft.compile(source).main, np.float32([1.2, 2.9])
    assert entry.backward()(a, entry(a), np.ones_like(a)).tolist() == [2, 6]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("dst[i] = bitcast(bitcast(a[i], u32) & 0x7FFFFFFF, f32);", "no gradient passes through the bits of a float"),
        ("bits[i] = bitcast(a[i], u32); dst[i] = bitcast(bits[i], f32);", "the bits of a float"),
        ("dst[i] = square(a);", "'square' has a loop and an array"),
        ("dst[i] = flip(a[i], i);", "the bits of a float"),
        ("dst[i] = a[i]; dst[clamp(i32(a[k]), 0, N - 1)] *= a[k] for j in 0..2, k in 0..N;", "overwrites values"),
    ],
)
def test_what_has_no_gradient_is_refused(body, reason):
    fns = """fn square(x: f32[N]) -> f32 { var y = 0.0; for i in 0..N { y += x[i] * x[i]; } return y; }
        fn flip(x: f32, n: i32) -> f32 {
            var bits = bitcast(x, u32); for i in 0..n { bits ^= 0x80000000; } return bitcast(bits, f32);
        }"""
    with pytest.raises(weft.CompileError, match=reason):
        weft.compile(f"{fns} pipeline main(a: f32[N]) -> (dst: f32[N]) {{ {body} }}").main.backward()


@pytest.mark.parametrize("name", ["recurrence", "separable", "running_sum", "cholesky", "loop"])
@pytest.mark.parametrize("side", [1, 2])
def test_the_smallest_arrays(name, side):
    entry, random = weft.compile(source_of(name)).main, np.random.default_rng(1)
    sizes = {"N": side, "H": side, "W": 5 if name == "separable" else side}
    check_gradients(entry, arguments_for(entry, random, sizes), random, "interp")
