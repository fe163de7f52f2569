"""Transforms of pure stages: the graph that each leaves, as text, and that the results stay the interpreter's."""

import json

import numpy as np
import pytest

IMAGE = "pipeline main(a: i32[H, W], r: i32) -> (dst: i32[H, W]) {{ let e = extend_mirror(a); {} }}"

# The pass, the body, and lines that the graph has only after that pass.
CASES = {
    "invariant": (
        "hoist-reductions",
        "dst[y, x] = a[y, x] - sum(a[y, j] for j in 0..W);",
        ["pure dst.invariant: i32[0..40]", "[y, x] = a[y, x] - dst.invariant[y]"],
    ),
    "invariant_in_a_reduction": (
        "hoist-reductions",
        "dst[y, x] = max(a[y, x] * sum(a[i, j] for i in 0..H) for j in 0..W);",
        ["pure dst.invariant: i32[0..70]", "[j] = sum(a[i, j] for i in 0..40)"],
    ),
    "box": (
        "ladder-windows",
        "dst[y, x] = sum(e[y + i, x + j] for i in -3..4, j in -3..4);",
        ["pure dst.window: i32[-3..43, 0..70]", "[y, x] = sum(dst.window[y + k - 3, x] for k in 0..7)"],
    ),
    "long_maximum": (
        "ladder-windows",
        "dst[y, x] = max(e[y, x + i] for i in 0..19);",
        ["[y, x] = max(max(dst.window#2[y, x + 4 * k] for k in 0..4), dst.window#2[y, x + 15])"],
    ),
    "box_in_a_search": (
        "ladder-windows",
        "dst[y, x] = argmin(sum(abs(e[y + i, x + j] - e[y + i, x + j - d]) for i in -3..4, j in -3..4) for d in 0..9);",
        ["pure dst.window.window: i32[-3..43, 0..9, 0..70]"],
    ),
    "any_radius": ("ladder-windows", "dst[y, x] = sum(e[y, x + i] for i in -r..r + 1);", ["pure dst.window#3: i32["]),
    "long_filter": (
        "ladder-windows",
        "dst[y, x] = sum(e[y, x + i] * i for i in -20..21);",
        ["pure dst.window: i32[0..40, -20..90]", "[y, x] = sum(dst.window[y, i + x] * i32(i) for i in -20..21)"],
    ),
    "prefixes": (
        "scan-prefixes",
        "dst[y, x] = min(a[y, i] for i in 0..x);",
        ["update dst.prefixes#3: i32[0..40, -1..69] from dst.prefixes#2", "[y, x] = dst.prefixes#3[y, x - 1]"],
    ),
    "accumulation": (
        "fold-accumulations",
        "dst[y, x] = a[y, x]; dst[y, 0] -= a[k, 1] * dst[k, 0] for y in 0..H, k in 0..y;",
        ["[y, 0] = dst#2[y, 0] - sum(a[k, 1] * dst#2[k, 0] for k in 0..y) for y in 0..40"],
    ),
}


def numbers(*shape):
    return np.random.default_rng(1).integers(-99, 99, shape, np.int32)


def graph(weft, body, *flags):
    path = weft.write("program.weft", IMAGE.format(body))
    return weft("emit", "graph", path, "--shape", "H=40,W=70", "--target", "cpu:x86-64-v3", *flags).stdout


def schedule(weft, source, *flags):
    return weft("emit", "schedule", weft.write("program.weft", source), *flags).stdout


@pytest.mark.parametrize("name", CASES)
def test_graph(weft, name):
    last, body, lines = CASES[name]
    before, after = (graph(weft, body, "--after", each) for each in ("normalise", last))
    for line in lines:
        assert line in after, after
        assert line not in before


@pytest.mark.parametrize("name", CASES)
def test_result(program, name):
    program.agrees(IMAGE.format(CASES[name][1]), {"a": numbers(40, 70), "r": 45})


def test_an_unknown_pass_is_refused_with_the_known_ones(weft):
    path = weft.write("program.weft", IMAGE.format("dst[y, x] = a[y, x];"))
    assert "hoist-reductions" in weft("emit", "graph", path, "--after", "hoist", status=2).stderr
    assert "--after goes with" in weft.refuses("emit", "ir", path, "--after", "normalise")


@pytest.mark.parametrize("radius", [-1, 0, 19, 20, 40, 159, 160, 333])
def test_window_at_each_rung(bench, radius):
    source, inputs = IMAGE.format(CASES["any_radius"][1]), {"a": numbers(3, 70), "r": radius}
    want = bench.run("interp", source, inputs, ("dst",))["dst"]
    for runner in ("cpu", "lowered cuda"):
        np.testing.assert_array_equal(bench.run(runner, source, inputs, ("dst",))["dst"], want)


def test_equal_floats_give_equal_windows(program):
    source = """pipeline main(a: f32[N]) -> (dst: f32[N]) {
        let e = extend_edge(a);
        dst[x] = sum(e[x + i] for i in -41..42);
    }"""
    assert len(set(program.run(source, {"a": np.full(300, 0.1, np.float32)})["dst"])) == 1


def test_updates_in_turn_copy_nothing(weft):
    body = """b[y, x] = a[y, x]; dst[y, x] = 0;
        const for t in 0..3 {
            dst[y, x] += b[y, x - 1] for y in 0..H, x in 1..W;
            b[y, x] -= dst[y - 1, x] for y in 1..H, x in 0..W;
        }"""
    assert ".copy" not in schedule(weft, IMAGE.format(body))


def test_chained_gathers_are_stored(weft):
    source = """pipeline main(a: i32[N]) -> (dst: i32[N]) {
        up[0][i] = a[i];
        const for n in 0..8 { up[n + 1][i] = up[n][clamp(up[n][i], 0, N - 1)]; }
        dst[i] = up[8][i];
    }"""
    assert schedule(weft, source).count("compute") >= 4


OUTPUTS = """pipeline main(a: i32[H, W], b: i32[H, W]) -> (low: u8[H, W], high: i32[H, W], dst: i32[H, W]) {
    low[y, x] = u8(min(a[y, x], b[y, x]));
    high[y, x] = max(a[y, x], b[y, max(x - 1, 0)]);
    dst[y, x] = high[y, x] - a[y, x];
}"""


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_outputs_share_one_pass(weft, target):
    made = schedule(weft, OUTPUTS, "--target", target)
    assert (made.count("compute"), made.count("with")) == (1, 2)
    assert schedule(weft, OUTPUTS, "--target", target, "--schedule", weft.write("program.schedule", made)) == made


def test_results_of_one_pass(program):
    inputs, outputs = {"a": numbers(9, 70), "b": -numbers(9, 70)[::-1].copy()}, ("low", "high", "dst")
    got = program.run(OUTPUTS, inputs, outputs, schedule="compute dst { with low; with high }")
    for name, want in program.bench.run("interp", OUTPUTS, inputs, outputs).items():
        np.testing.assert_array_equal(got[name], want)


def test_a_later_stage_cannot_be_stored_with_an_earlier(weft):
    lines = weft.write("program.schedule", "compute high { with dst }")
    message = weft.refuses("emit", "schedule", weft.write("program.weft", OUTPUTS), "--schedule", lines)
    assert "'dst' cannot be stored with 'high': it must come before the head" in message


NEAREST = """pipeline main(a: i32[M, D], b: i32[N, D]) -> (dst: i32[M]) {
    dst[i] = argmin(sum((a[i, k] - b[j, k]) * (a[i, k] - b[j, k]) for k in 0..D) for j in 0..N);
}"""


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_distances_are_held_a_strip_at_a_time(weft, device):
    a, b = numbers(17000, 16)[:2500] // 3, numbers(120000 if device == "cuda" else 8000, 16)[::-1] // 2
    got = weft.compute(NEAREST, {"a": a, "b": b}, device=device)["dst"]
    rows = np.r_[0:2500:97, 2499]
    np.testing.assert_array_equal(got[rows], [((a[row] - b) ** 2).sum(1).argmin() for row in rows])
    words = ("program.weft", "a=in_a.npy", "b=in_b.npy", "--device", device, "--json", "--seconds", 0.001)
    assert json.loads(weft("bench", *words).stdout)["scratch_bytes"] < 4 * len(a) * len(b) / 2


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_samples_at_positions_that_data_give(program, dtype):
    """Whole vectors lie inside, at the array's last bytes, at one place, and across a border."""
    kind = "u8" if dtype == np.uint8 else "f32"
    source = f"""pipeline main(a: {kind}[H, W, 3], u: i32[M, N], v: i32[M, N]) -> (dst: {kind}[M, N, 3]) {{
        let e = extend_with(a, 7);
        dst[y, x, c] = max(e[v[y, x], u[y, x], c], e[v[y, x], u[y, x] + 1, c]) - e[v[y, x] + 1, u[y, x], c];
    }}"""
    x = np.arange(130, dtype=np.int32)
    u = np.stack([x % 49, 48 - x % 2, x * 0 + 48, x - 40, x * 0 + (2**31 - 1)])
    v = np.stack([x % 8, x * 0 + 7, x * 0 + 7, x % 11 - 1, x * 0])
    program.agrees(source, {"a": numbers(9, 50, 3).astype(dtype), "u": u, "v": v})


@pytest.mark.parametrize("bit", [1, 2, 4, 8, 16, 64])
def test_butterflies(program, bit):
    source = f"""pipeline main(a: i32[H, 128]) -> (dst: i32[H, 128]) {{
        dst[y, i] = a[y, (i ^ {bit}) & 127] - a[y, i / {2 * bit} * {bit} + i % {bit}] * (i & {bit});
    }}"""
    program.agrees(source, {"a": numbers(3, 128)})


@pytest.mark.parametrize("threshold", [-(2**31), -32769, -256, 0, 255, 32768, 2**31 - 1])
def test_narrow_values_against_a_wide_threshold(bench, threshold):
    source = """pipeline main(a: u8[N], t: i32) -> (dst: u8[N - 1]) {
        d[i] = i32(a[i + 1]) - i32(a[i]);
        dst[i] = u8(d[i] > t) + 2 * u8(d[i] == t) + 4 * u8(d[i] <= t);
    }"""
    inputs = {"a": np.r_[0, 255, 0, 0, numbers(300)].astype(np.uint8), "t": threshold}
    got, want = (bench.run(runner, source, inputs, ("dst",))["dst"] for runner in ("cpu", "interp"))
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("op", ["+=", "|=", "^=", "&="])
def test_bins_of_64_bits(program, op):
    if program.runner == "webgpu":
        pytest.skip("one thread takes the steps there")
    source = f"""pipeline main(a: i32[N]) -> (dst: i64[16]) {{
        dst[v] = -5;
        dst[a[i] & 15] {op} i64(a[i]) << 33 | i64(i) for i in 0..N;
    }}"""
    program.agrees(source, {"a": numbers(3000)})


CONVOLUTION = (
    "pipeline main(a: i32[N, C, H, W], w: i32[F, K, 4, 4]) -> (dst: i32[{}]) {{ let e = extend_with(a, 7); {} }}"
)
TAPS = "for c in 0..K, i in 0..3, j in 0..3"
# The result's shape, the body, and C.
PRODUCTS = {
    "short_rows": ("N, F, H, W", f"dst[n, f, y, x] = sum(e[n, c, y + i - 1, x + j - 1] * w[f, c, i, j] {TAPS});", 8),
    "strided": (
        "N, F, H / 2, W / 2",
        f"dst[n, f, y, x] = sum(e[n, c, 2 * y + i, 2 * x + j] * w[f, c, i, j] {TAPS});",
        8,
    ),
    "grouped": (
        "N, F, H, W",
        f"dst[n, f, y, x] = sum(e[n, f / 8 * 8 + c, y + i - 1, x + j - 1] * w[f, c, i, j] {TAPS}) + f;",
        16,
    ),
    "transposed": (
        "N, F, 2 * H, 2 * W",
        """dst[n, f, y, x] = sum(e[n, c, (y + 1) / 2 - i, (x + 1) / 2 - j]
            * w[f, c, (y + 1) % 2 + 2 * i, (x + 1) % 2 + 2 * j] for c in 0..K, i in 0..2, j in 0..2);""",
        8,
    ),
    "taps_as_columns": (
        "C, C, 3, 3",
        "dst[f, c, i, j] = sum(a[n, f, y, x] * e[n, c, y + i - 1, x + j - 1] for n in 0..N, y in 0..H, x in 0..W);",
        16,
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("side", [7, 14])
def test_products_of_merged_and_split_axes(program, name, side):
    shape, body, channels = PRODUCTS[name]
    inputs = {"a": numbers(2, channels, side + 2, side), "w": numbers(16, 8, 4, 4)}
    program.agrees(CONVOLUTION.format(shape, body), inputs)


@pytest.mark.parametrize("name", PRODUCTS)
def test_each_spelling_is_a_product(weft, name):
    shape, body, channels = PRODUCTS[name]
    assert "depth(" in schedule(
        weft, CONVOLUTION.format(shape, body), "--shape", f"N=2,C={channels},H=16,W=14,F=16,K=8"
    )


def test_costly_functions_of_one_axis_get_a_table(weft):
    source = "pipeline main(a: f32[H, W]) -> (dst: f32[H, W]) { dst[y, x] = a[y, x] * sin(f32(x)); }"
    text = weft("emit", "graph", weft.write("program.weft", source), "--shape", "H=400,W=70").stdout
    assert "[y, x] = a[y, x] * dst.invariant[x]" in text


BINS = """pipeline main(a: i32[H, W], b: i32) -> (dst: i32[b]) where b > 0 {
    dst[v] = 0;
    dst[a[y, x] % b] += y for y in 0..H, x in 0..W;
}"""


@pytest.mark.parametrize("bins", [3, 500, 5000])
def test_a_scatter_into_any_number_of_bins(program, bins):
    program.agrees(BINS, {"a": numbers(50, 60), "b": bins})


def test_private_bins_never_outnumber_the_terms(weft):
    words = ("--shape", "H=100,W=100,b=1000000", "--general", "--seconds", "0.001", "--json")
    assert json.loads(weft("bench", weft.write("program.weft", BINS), *words).stdout)["scratch_bytes"] < 5_000_000


@pytest.mark.parametrize("taps", [0, 3, 90])
def test_a_filter_of_any_length(program, taps):
    source = """pipeline main(a: i32[H, W], w: i32[K]) -> (dst: i32[H, W]) {
        let e = extend_mirror(a);
        rows[y, x] = sum(w[i] * e[y, x + i - K / 2] for i in 0..K);
        dst[y, x] = sum(w[i] * rows[y + i - K / 2, x] for i in 0..K);
    }"""
    program.agrees(source, {"a": numbers(20, 70), "w": numbers(taps)})


@pytest.mark.parametrize("op", ["+=", "|="])
def test_votes_skip_the_steps_that_change_nothing(program, op):
    source = f"""pipeline main(a: i32[H, W]) -> (dst: i32[37, 64]) {{
        dst[t, r] = t;
        dst[t, (x * t + y) & 63] {op} select(a[y, x] > 80, a[y, x], 0) for y in 0..H, x in 1..W;
    }}"""
    program.agrees(source, {"a": numbers(21, 53)})
