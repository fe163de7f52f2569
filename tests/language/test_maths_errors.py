"""The errors that docs/maths.md gives for GPUs and for the derived functions. `pytest -s` prints what was measured."""

import itertools

import numpy as np
import pytest

COUNT = 1 << 20
RANDOM = np.random.default_rng(0)
POSITIVE = np.exp(RANDOM.uniform(-40, 40, COUNT))
SIGNED = RANDOM.permutation(POSITIVE) * RANDOM.choice([-1, 1], COUNT)
MODERATE = RANDOM.uniform(-10, 10, COUNT)

# The expression, its reference, x, y, and the bound in units of the last place.
FUNCTIONS = {
    "x / y": (np.divide, SIGNED, POSITIVE, 1),
    "sqrt(x)": (lambda x, _: np.sqrt(x), POSITIVE, POSITIVE, 1),
    "rsqrt(x)": (lambda x, _: 1 / np.sqrt(x), POSITIVE, POSITIVE, 2),
    "exp(x)": (lambda x, _: np.exp(x), MODERATE * 8.7, POSITIVE, 4),
    "log(x)": (lambda x, _: np.log(x), np.where(MODERATE > 0, POSITIVE, -MODERATE / 5), POSITIVE, 4),
    "pow(x, y)": (np.power, np.abs(MODERATE) + 0.01, MODERATE[::-1], 4),
    "sin(x)": (lambda x, _: np.sin(x), np.where(MODERATE > 0, SIGNED, MODERATE), POSITIVE, 4),
    "cos(x)": (lambda x, _: np.cos(x), np.where(MODERATE > 0, SIGNED, MODERATE), POSITIVE, 4),
    "tanh(x)": (lambda x, _: np.tanh(x), MODERATE * np.minimum(POSITIVE, 1), POSITIVE, 4),
    "atan2(x, y)": (np.arctan2, MODERATE, MODERATE[::-1], 4),
}

GPUS = [
    ("cuda", np.float32),
    ("cuda", np.float64),
    ("vulkan", np.float32),
    ("vulkan", np.float64),
    ("webgpu", np.float32),
]


def evaluate(weft, device, text, x, y):
    kind = f"f{8 * x.itemsize}"
    source = f"""kernel maths(a: {kind}[N], b: {kind}[N]) -> (dst: {kind}[N]) grid(ceil_div(N, 256)) group(256) {{
        let x = a[global_id.x];
        let y = b[global_id.x];
        dst[global_id.x] = {text};
    }}"""
    return weft.compute(source, {"a": x, "b": y}, device=device)["dst"]


def excesses(weft, device, dtype, count=COUNT):
    """The functions that pass their bounds, each with its largest error."""
    found = {}
    for text, (reference, *operands, bound) in FUNCTIONS.items():
        x, y = (values[:count].astype(dtype) for values in operands)
        exact = reference(x.astype(np.longdouble), y.astype(np.longdouble))
        error = np.abs(evaluate(weft, device, text, x, y) - exact) / np.spacing(np.abs(exact).astype(dtype))
        print(f"{device} {dtype.__name__} {text}: {error.max():.2f} ulp")
        is_shader_exp = text == "exp(x)" and device != "cuda" and dtype == np.float32
        if not np.all(error <= (3 + 2 * np.abs(x) if is_shader_exp else bound)):
            found[text] = error.max()
    return found


@pytest.mark.parametrize(("device", "dtype"), GPUS, indirect=["device"])
def test_errors_are_within_their_bounds(weft, device, dtype):
    assert not excesses(weft, device, dtype)


@pytest.mark.parametrize("device", ["cuda", "vulkan", "webgpu"], indirect=True)
def test_exp_at_its_ends(weft, device):
    x = np.array([-np.inf, -3.4e38, -1e30, -200, 0, 89, 1e30, 3.4e38, np.inf, np.nan], np.float32)
    expected = [0, 0, 0, 0, 1, np.inf, np.inf, np.inf, np.inf, np.nan]
    np.testing.assert_array_equal(evaluate(weft, device, "exp(x)", x, x), expected)


@pytest.mark.parametrize(("device", "dtype"), GPUS, indirect=["device"])
def test_ties_round_to_even(weft, device, dtype):
    x = np.array([0.5, 1.5, 2.5, 3.5, 3.7, np.nextafter(dtype(0.5), 0), 2.0**52 + 1, 1e30, np.inf, np.nan], dtype)
    x = np.append(x, -x)
    np.testing.assert_array_equal(evaluate(weft, device, "round(x)", x, x), np.rint(x))


def erf(x):
    """By a series whose terms all have one sign, so that it keeps the digits of a `long double`."""
    held = np.clip(x, -7, 7)
    total = np.ones_like(x)
    for n in range(180, 0, -1):
        total = 1 + total * 2 * held * held / (2 * n + 1)
    return total * held * np.exp(-held * held) / np.sqrt(np.arctan(np.longdouble(1)))


# The reference, and the bound in units of the last place.
DERIVED = {
    "erf(x)": (erf, 4),
    "exp2(x)": (np.exp2, 2),
    "expm1(x)": (np.expm1, 3),
    "log2(x)": (np.log2, 3),
    "log1p(x)": (np.log1p, 3),
    "tan(x)": (np.tan, 5),
    "asin(x)": (np.arcsin, 4),
    "acos(x)": (np.arccos, 4),
    "atan(x)": (np.arctan, 4),
    "cbrt(x)": (np.cbrt, 1),
    "hypot(x, y)": (np.hypot, 2),
}
EVERYWHERE = [("cpu", np.float32), ("cpu", np.float64), *GPUS]


def whole_range(dtype, count):
    """Normal numbers: of every exponent, of moderate size, and near 1, where several of the functions are hard."""
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    sizes = [
        np.ldexp(random.uniform(1, 1.999, count), random.integers(limits.minexp, limits.maxexp, count)),
        *(random.uniform(0, top, count) for top in (1, 2, 7, 1.1 * limits.maxexp)),
        1 + random.uniform(-1, 1, count) * np.exp2(random.uniform(-limits.nmant, 0, count)),
    ]
    return (np.concatenate(sizes) * random.choice([-1, 1], len(sizes) * count)).astype(dtype)


def derived_values(weft, device, x, y, env=None):
    """Yields each function's text, what the device gives, and the exact values."""
    kind = f"f{8 * x.itemsize}"
    source = f"""pipeline maths(a: {kind}[N], b: {kind}[N]) -> (dst: {kind}[N, {len(DERIVED)}]) {{
        dst[i, k] = {{ let (x, y) = (a[i], b[i]); [{", ".join(DERIVED)}][k] }};
    }}"""
    results = weft.compute(source, {"a": x, "b": y}, device=device, env=env)["dst"].T
    for (text, (reference, _)), actual in zip(DERIVED.items(), results, strict=True):
        yield text, actual, reference(*(each.astype(np.longdouble) for each in (x, y)[: 1 + ("y" in text)]))


def derived_excesses(weft, device, dtype, count, env=None):
    x = whole_range(dtype, count)
    found = {}
    with np.errstate(all="ignore"):
        for text, actual, exact in derived_values(weft, device, x, np.roll(x, 1), env):
            rounded = exact.astype(dtype)
            is_special = ~np.isfinite(rounded)
            np.testing.assert_array_equal(actual[is_special], rounded[is_special], text)
            is_flushed = (np.abs(exact) < np.finfo(dtype).tiny) & (actual == 0)
            error = (np.abs(actual - exact) / np.spacing(np.abs(rounded)))[~is_special & ~is_flushed]
            print(f"{device} {dtype.__name__} {text}: {error.max():.2f} ulp")
            if not error.max() <= DERIVED[text][1]:
                found[text] = error.max()
    return found


@pytest.mark.parametrize("count", [1 << 12, pytest.param(1 << 17, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("device", "dtype"), EVERYWHERE, indirect=["device"])
def test_derived_errors_are_within_their_bounds(weft, device, dtype, count):
    assert not derived_excesses(weft, device, dtype, count)


@pytest.mark.parametrize("count", [1 << 12, pytest.param(1 << 17, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_derived_errors_without_fused_products(weft, dtype, count):
    assert not derived_excesses(weft, "cpu", dtype, count, {"WEFT_CPU_LEVEL": "x86-64-v2"})


@pytest.mark.parametrize(("device", "dtype"), EVERYWHERE, indirect=["device"])
def test_derived_functions_at_special_values(weft, device, dtype):
    """Zeros, ones, whole powers of two, infinities and NaN come out exactly, and nothing else comes out as those."""
    sizes = [0, 1, 8, 64, np.finfo(dtype).tiny, np.finfo(dtype).max, np.inf, np.nan]
    x, y = np.array(list(itertools.product([*sizes, *np.negative(sizes)], repeat=2)), dtype).T.copy()
    with np.errstate(all="ignore"):
        for text, actual, exact in derived_values(weft, device, x, y):
            rounded = exact.astype(dtype)
            np.testing.assert_allclose(actual, rounded, 8 * np.finfo(dtype).eps, err_msg=text)
            np.testing.assert_array_equal(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]), text)
            is_whole = (exact == np.rint(exact)) & (np.abs(exact) < 1000) | (text == "exp2(x)")
            np.testing.assert_array_equal(actual[is_whole], rounded[is_whole], text)
