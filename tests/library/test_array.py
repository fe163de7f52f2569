"""std/array.weft against NumPy and SciPy. Results must be equal, unless a tolerance is stated."""

import functools

import ml_dtypes
import numpy as np
import pytest
import scipy.stats

import weft

OTHERS = ("interp", "cuda", "vulkan", "webgpu")
TYPES = ["f4", "f8", "f2", ml_dtypes.bfloat16, "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
everywhere = pytest.mark.parametrize("device", ["cpu", *map(slow, OTHERS)], indirect=True)


@pytest.fixture(autouse=True)
def away_from_the_tree(tmp_path, monkeypatch):
    """So that "std/array.weft" is the built-in file."""
    monkeypatch.chdir(tmp_path)


@functools.cache
def any_shape():
    return weft.load("std/array.weft", specialise=False)


def exact(function, *arguments, device="cpu"):
    """Compiles for these sizes, however many others the function has seen."""
    return weft.load("std/array.weft")[function](*arguments, device=device)


def values(shape, dtype="f4"):
    """Many ties, both ends of the type, and for floats every special value."""
    rng, dtype = np.random.default_rng(1), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        pool = np.append(rng.integers(info.min, info.max, 500, dtype), np.array([info.min, info.max, 0] * 9, dtype))
    else:
        near_one = 1 + 1e-12 * rng.random(50)
        pool = np.concatenate([rng.normal(0, 99, 500), near_one, [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0] * 9])
    return rng.choice(pool.astype(dtype), shape)


def comparable(array):
    return array.astype("f4") if array.dtype == ml_dtypes.bfloat16 else array


def check_orders(src, k, run):
    plain = comparable(src)
    np.testing.assert_array_equal(comparable(run("sort", src)), np.sort(plain), strict=True)
    np.testing.assert_array_equal(run("argsort", src), np.argsort(plain, stable=True))
    largest, places = run("top_k", src, k)
    expected = src.shape[-1] - 1 - np.argsort(plain[..., ::-1], stable=True)[..., ::-1][..., :k]
    np.testing.assert_array_equal(places, expected)
    np.testing.assert_array_equal(comparable(largest), np.take_along_axis(plain, expected, -1))


@everywhere
@pytest.mark.parametrize(("shape", "k"), [((3, 2, 7), 7), ((9, 333), 5), ((4100,), 40)])
def test_orders(shape, k, device):
    check_orders(values(shape), k, functools.partial(exact, device=device))


@pytest.mark.parametrize("dtype", [each if each in ("f8", "i1") else slow(each) for each in TYPES])
def test_orders_of_each_type(dtype):
    check_orders(values((3, 150), dtype), 9, exact)


@pytest.mark.parametrize("device", ["cpu", slow("vulkan"), slow("webgpu")], indirect=True)
def test_sort_at_any_size(device):
    for shape in [(0, 5), (3, 0), (1, 1), (5, 17), (3, 2049)]:
        np.testing.assert_array_equal(any_shape().sort(values(shape), device=device), np.sort(values(shape)))


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)  # A software driver takes minutes over this.
def test_orders_at_any_size(device):
    shapes = [(0, 5), (3, 0), (1, 1), (700, 2), (5, 16), (5, 17), (3, 255), (2, 2048), (3, 2049), (2, 70_001)]
    for shape in shapes:
        for k in {0, min(shape[1], 3), shape[1]}:
            check_orders(values(shape), k, lambda name, *given: any_shape()[name](*given, device=device))


@pytest.mark.parametrize("k", [-1, 6])
def test_top_k_refuses_a_count_outside_the_row(k):
    with pytest.raises(weft.ArgumentError, match="k"):
        weft.array.top_k(np.zeros(5, "f4"), k)


@everywhere
@pytest.mark.parametrize("shape", [(0,), (2, 0), (1,), (3, 2, 37), (40_001,)])
def test_compact_and_running_sums(shape, device):
    src, keep = values(shape, "i4"), values(shape, "?")
    kept, counts = exact("compact", src, keep, device=device)
    np.testing.assert_array_equal(counts, keep.sum(-1))
    np.testing.assert_array_equal(kept, np.take_along_axis(src * keep, np.argsort(~keep, stable=True), -1))
    np.testing.assert_array_equal(exact("running_sum", src, device=device), src.cumsum(-1, "i4"))
    np.testing.assert_array_equal(exact("running_sum_before", src, device=device), src.cumsum(-1, "i4") - src)


@everywhere
def test_a_long_running_sum_of_floats_does_not_drift(device):
    src = np.random.default_rng(0).random(100_000, "f4")
    np.testing.assert_allclose(exact("running_sum", src, device=device), src.cumsum(dtype=float), rtol=1e-4)


def check_fft(shape, run, dtype="f4", tolerance=1e-6, functions=("fft",)):
    """The tolerance is a share of the largest result."""
    src = np.random.default_rng(0).standard_normal((*shape, 2)).astype(dtype)
    for function in functions:
        result = run(function, src)
        assert (result.shape, result.dtype) == (src.shape, src.dtype)
        if src.size:
            expected = (np.fft.fft if function == "fft" else np.fft.ifft)(src.astype(float) @ [1, 1j])
            assert np.abs(result.astype(float) @ [1, 1j] - expected).max() <= tolerance * np.abs(expected).max(), shape


@everywhere
@pytest.mark.parametrize("shape", [(2, 3, 840), (5, 97), (2, 6000)])
def test_fft(shape, device):
    check_fft(shape, functools.partial(exact, device=device))


@pytest.mark.parametrize("shape", [(3, 1024), slow((2, 4099)), slow((1 << 20,)), slow((44_100,))])
def test_fft_and_its_inverse(shape):
    check_fft(shape, exact, functions=("fft", "inverse_fft"))


@pytest.mark.slow
def test_fft_at_any_size():
    lengths = [*range(70), 243, 625, 1000, 2048, 2049, 2187, 2401, 4096, 10_007, 16_807, 3 << 15, 1 << 19]
    for shape in [(0, 8), (0, 11), (1500, 3), *((2, length) for length in lengths)]:
        check_fft(shape, lambda name, src: any_shape()[name](src), functions=["inverse_fft"])


@pytest.mark.parametrize(("dtype", "length", "tolerance"), [("f8", 1031, 4e-15), slow("f2", 96, 1e-3)])
def test_fft_of_other_types(dtype, length, tolerance):
    check_fft((2, length), exact, dtype, tolerance)


@pytest.mark.parametrize(("function", "shape"), [("fft", (4, 2)), ("cholesky", (2, 2))])
def test_integers_are_refused_where_floats_are_needed(function, shape):
    with pytest.raises(weft.Error, match="float"):
        getattr(weft.array, function)(np.ones(shape, "i4"))


WORDS = """
import "std/array.weft";
pipeline words(seeds: u64[N], counters: u64[N]) -> (first: u32[N], second: u32[N]) {
    (first[i], second[i]) = random_words(seeds[i], counters[i]);
}"""


@everywhere
def test_random_words_are_the_known_answers_of_threefry(device):
    seeds, counters = np.uint64([0, 2**64 - 1, 0x03707344_13198A2E]), np.uint64([0, 2**64 - 1, 0x85A308D3_243F6A88])
    words = np.stack(weft.compile(WORDS).words(seeds, counters, device=device), -1)
    assert words.tolist() == [[0x6B200159, 0x99BA4EFE], [0x1CB996FC, 0xBB002BE7], [0xC4923A9C, 0x483DF7A0]]


@everywhere
def test_random_numbers_follow_from_the_words(device):
    seed, length = 2**40 + 5, 2001
    words = weft.compile(WORDS).words(np.full(1001, seed, "u8"), np.arange(1001, dtype="u8"))
    pairs = (np.stack(words, -1) >> 8) / 2**24
    np.testing.assert_array_equal(exact("random_uniform", seed, length, device=device), pairs.ravel()[:length])
    points = np.sqrt(-2 * np.log(1 - pairs[:, 0])) * np.exp(2j * np.pi * pairs[:, 1])
    np.testing.assert_allclose(exact("random_normal", seed, length, device=device), points.view(float)[:-1], atol=5e-6)


@pytest.mark.parametrize(("function", "distribution"), [("random_uniform", "uniform"), ("random_normal", "norm")])
def test_random_numbers_have_their_distribution(function, distribution):
    numbers = getattr(weft.array, function)(7, 200_000)
    assert scipy.stats.kstest(numbers, distribution).pvalue > 0.01
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 0.01
    assert getattr(weft.array, function)(7, 0).shape == (0,)


def check_solves(shape, dtype, tolerance, device):
    """The triangles that a function must not use hold NaN."""
    rng, side = np.random.default_rng(0), shape[-1]
    root, right = rng.standard_normal((*shape, side)), rng.standard_normal(shape).astype(dtype)
    matrix = (root @ root.mT / max(side, 1) + np.eye(side)).astype(dtype)
    factor = np.linalg.cholesky(matrix.astype(float))
    lower = np.where(np.tri(side, dtype=bool), factor, np.nan).astype(dtype)

    def check(function, arguments, expected):
        np.testing.assert_allclose(exact(function, *arguments, device=device), expected, rtol=0, atol=tolerance)

    check("cholesky", [np.where(np.isnan(lower), lower, matrix)], factor)
    for function, given, full in [
        ("solve_lower", lower, factor),
        ("solve_upper", lower.mT.copy(), factor.mT),
        ("solve_cholesky", lower, matrix),
    ]:
        check(function, [given, right], np.linalg.solve(full, right[..., None].astype(float))[..., 0])


@everywhere
@pytest.mark.parametrize("shape", [(0,), (2, 1), (2, 19, 5), (67,)])
def test_cholesky_and_solves(shape, device):
    check_solves(shape, "f4", 1e-5, device)


def test_cholesky_and_solves_of_doubles():
    check_solves((2, 33), "f8", 1e-13, "cpu")


def test_a_matrix_that_is_not_positive_definite_shows_on_the_diagonal():
    assert np.isnan(weft.array.cholesky(np.float32([[1, 2], [2, 1]]))[1, 1])
