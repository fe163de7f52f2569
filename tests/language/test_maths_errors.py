"""The errors that docs/maths.md gives for GPUs. `pytest -s` prints what was measured."""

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
