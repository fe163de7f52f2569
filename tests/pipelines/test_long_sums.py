"""The error of a float sum does not grow with its length. Equal terms are the hard case: each rounds the same way."""

import numpy as np
import pytest

f32 = np.float32
TERM = float(f32(0.7))


@pytest.fixture
def error_of(program):
    """Returns the largest relative error of a program whose sums have a million terms, or fewer on slow runners."""

    def measure(source, shapes, expected):
        n = 8000 if program.runner.startswith("lowered") or program.runner in ("vulkan", "webgpu") else 1_000_000
        inputs = {name: np.full([n if e == "N" else e for e in shape], TERM, f32) for name, shape in shapes.items()}
        return np.abs(program.run(source, inputs)["dst"] / expected(n) - 1).max()

    return measure


@pytest.mark.parametrize(
    ("shape", "outputs", "body"),
    [
        ((3, "N"), "A", "dst[i] = sum(a[i, k] for k in 0..B);"),
        (("N", 5), "B", "dst[i] = sum(a[k, i] for k in 0..A);"),
        (("N", 2), "B", "dst[i] = sum(a[k, j] for k in 0..A, j in 0..B) / f32(B);"),
        ((2, "N"), "A", "dst[i] = sum(a[i, k] for k in 0..select(a[i, 0] > 0.0, B, 0));"),
        ((2, "N"), "A", "dst[i] = 0.0; dst[i] -= -a[i, k] for k in 0..B;"),
    ],
)
def test_reductions(error_of, shape, outputs, body):
    source = f"pipeline main(a: f32[A, B]) -> (dst: f32[{outputs}]) {{ {body} }}"
    assert error_of(source, {"a": shape}, lambda n: n * TERM) < 1e-5


def test_products(program, error_of):
    if program.runner.startswith("lowered"):
        pytest.skip("the interpreter takes minutes for so many terms")
    source = """pipeline main(a: f32[M, K], b: f32[K, N]) -> (dst: f32[M, N]) {
        dst[i, j] = sum(a[i, k] * b[k, j] for k in 0..K);
    }"""
    assert error_of(source, {"a": (8, "N"), "b": ("N", 8)}, lambda n: n * TERM * TERM) < 1e-5


@pytest.mark.parametrize("terms", ["equal", "random"])
def test_products_on_matrix_units(program, terms):
    if program.runner != "cuda":
        pytest.skip("it needs a GPU's matrix units")
    source = """pipeline main(a: f16[M, K], b: f16[K, N]) -> (dst: f32[M, N]) {
        dst[i, j] = sum(f32(a[i, k]) * f32(b[k, j]) for k in 0..K);
    }"""
    shape = (1024, 1 << 16)
    a = (np.full(shape, TERM) if terms == "equal" else np.random.default_rng(1).random(shape)).astype(np.float16)
    b = np.ascontiguousarray(a.T)
    corner = program.run(source, {"a": a, "b": b})["dst"][:16, :16]
    np.testing.assert_allclose(corner, a[:16].astype(float) @ b[:, :16].astype(float), 1e-5)


def test_attention(program):
    if program.runner not in ("cpu", "cuda"):
        pytest.skip("software drivers end a thread's loops early")
    source = """pipeline main(q: f32[M, 16], k: f32[N, 16], v: f32[N, 16]) -> (dst: f32[M, 16]) {
        score[i, j] = sum(q[i, d] * k[j, d] for d in 0..16);
        peak[i] = max(score[i, j] for j in 0..N);
        raised[i, j] = exp(score[i, j] - peak[i]);
        total[i] = sum(raised[i, j] for j in 0..N);
        dst[i, e] = sum(raised[i, j] * v[j, e] for j in 0..N) / total[i];
    }"""
    q, k, v = np.ones((16, 16), f32), np.zeros((400_000, 16), f32), np.full((400_000, 16), TERM, f32)
    k[[1000, 300_000], 0] = 0.3, 0.9  # The peak rises twice.
    np.testing.assert_allclose(program.run(source, {"q": q, "k": k, "v": v})["dst"], TERM, 1e-5)


@pytest.mark.parametrize(
    ("shape", "update", "counts"),
    [
        ((1, "N"), "dst[y, x] += dst[y, x - 1] for x in 1..B", lambda n: np.arange(1, n + 1)),
        ((2, "N"), "dst[y, x] = dst[y, x + 1] + a[y, x] for x in rev(0..B - 1)", lambda n: np.arange(n, 0, -1)),
        (("N", 3), "dst[y, x] += dst[y - 1, x] for y in 1..A", lambda n: np.arange(1, n + 1)[:, None]),
        (("N", 17), "dst[y, x] += dst[y - 1, x] for y in 1..A", lambda n: np.arange(1, n + 1)[:, None]),
    ],
)
def test_running_sums(error_of, shape, update, counts):
    source = f"pipeline main(a: f32[A, B]) -> (dst: f32[A, B]) {{ dst[y, x] = a[y, x]; {update}; }}"
    assert error_of(source, {"a": shape}, lambda n: counts(n) * TERM) < 1e-5


@pytest.mark.parametrize("bins", [7, 5000])
def test_scatters(error_of, bins):
    source = f"""pipeline main(a: f32[N]) -> (dst: f32[2]) {{
        bins[v] = 0.0;
        bins[clamp(i32(a[i]) + i % 2, 0, {bins})] += a[i] for i in 0..N;
        dst[v] = bins[v];
    }}"""
    assert error_of(source, {"a": ("N",)}, lambda n: n / 2 * TERM) < 5e-5


def test_infinities_pass_through_blocks(program):
    src = np.ones((3, 3000), f32)
    src[0, 5], src[1, 2000] = np.inf, -np.inf
    source = """pipeline main(a: f32[H, W]) -> (total: f32[H], ahead: f32[H, W], behind: f32[H, W]) {
        total[y] = sum(a[y, x] for x in 0..W);
        ahead[y, x] = a[y, x];
        ahead[y, x] += ahead[y, x - 1] for x in 1..W;
        behind[y, x] = a[y, x];
        behind[y, x] += behind[y, x + 1] for x in rev(0..W - 1);
    }"""
    program.gives(source, {"a": src}, total=src.sum(1), ahead=src.cumsum(1), behind=src[:, ::-1].cumsum(1)[:, ::-1])


def test_halves_are_rounded_once(program):
    src = np.ones(5000, np.float16)
    source = """pipeline main(src: f16[N], left: inout f16[]) -> (running: f16[N], bins: f16[2]) {
        running[i] = src[i];
        running[i] += running[i - 1] for i in 1..N;
        bins[v] = 1.0;
        bins[i % 2] += src[i] for i in 0..N;
        left[] -= src[i] for i in 0..N;
    }"""
    inputs = {"src": src, "left": np.array(8000, np.float16)}
    expected = {"running": np.arange(1, 5001), "bins": np.full(2, 2501), "left": np.array(3000)}
    program.gives(source, inputs, **{name: values.astype(np.float16) for name, values in expected.items()})
    program.agrees(source, inputs, tuple(expected))


def test_the_interpreter_keeps_its_digits(bench):
    source = """pipeline main(a: f32[N]) -> (total: f32[], bins: f32[1], running: f32[N]) {
        total[] = sum(a[i] for i in 0..N);
        bins[v] = 0.0;
        bins[0] += a[i] for i in 0..N;
        running[i] = a[i];
        running[i] += running[i - 1] for i in 1..N;
    }"""
    inputs = {"a": np.full(100_000, TERM, f32)}
    for flags, expected in (((), f32(100_000 * TERM)), (("--strict-float",), inputs["a"].cumsum()[-1])):
        results = bench.run("interp", source, inputs, ("total", "bins", "running"), flags)
        assert [values.flat[-1] for values in results.values()] == [expected] * 3
