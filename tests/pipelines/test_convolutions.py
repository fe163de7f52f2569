"""Convolutions whose filters are arguments, which a CPU copies into layouts of its own. Small integers add exactly."""

import numpy as np
import pytest

SOURCE = """pipeline main(a: f32[N, C, H, W], w: f32[F, K, 3, 3], b: f32[F]) -> (dst: f32[{}]) {{
    let e = extend_with(a, 1.0); {} }}"""
TAPS = "for c in 0..K, i in 0..3, j in 0..3"
PLAIN = f"sum(e[n, c, y + i - 1, x + j - 1] * w[f, c, i, j] {TAPS})"
SAME = "N, F, H, W"
# The result's shape, the body, C, F and K.
LAYERS = {
    "activated": (SAME, f"conv[n, f, y, x] = {PLAIN}; dst[n, f, y, x] = max(conv[n, f, y, x] + b[f], 0.0);", 5, 21, 5),
    "deep": ("1, F, H, W", f"dst[n, f, y, x] = {PLAIN};", 33, 16, 33),
    "strided": (
        "N, F, H / 2, W / 2",
        f"dst[n, f, y, x] = sum(e[n, c, 2 * y + i, 2 * x + j] * w[f, c, i, j] {TAPS});",
        *(3, 70, 3),
    ),
    "dilated_and_flipped": (
        SAME,
        f"dst[n, f, y, x] = sum(e[n, c, y - 2 * i, x - j + 1] * w[f, c, i, j] {TAPS});",
        *(4, 16, 4),
    ),
    "mirrored": (
        SAME,
        f"let m = extend_mirror(a); dst[n, f, y, x] = sum(m[n, c, y + i - 1, x + j - 1] * w[f, c, i, j] {TAPS});",
        *(4, 16, 4),
    ),
    "features_last": ("N, H, W, F", f"dst[n, y, x, f] = b[f] + {PLAIN};", 4, 40, 4),
    "as_an_update": (
        SAME,
        f"dst[n, f, y, x] = b[f]; dst[n, f, y, x] += e[n, c, y + i, x + j] * w[f, c, i, j] {TAPS};",
        *(4, 16, 4),
    ),
    "grouped": (
        "N, 32, H, W",
        f"dst[n, f, y, x] = sum(e[n, f / 16 * 4 + c, y + i - 1, x + j - 1] * w[f, c, i, j] {TAPS});",
        *(8, 32, 4),
    ),
    "pooled": (
        "N, F, H / 2, W / 2",
        f"""conv[n, f, y, x] = {PLAIN};
        dst[n, f, y, x] = max(conv[n, f, 2 * y + i, 2 * x + j] for i in 0..2, j in 0..2);""",
        *(3, 16, 3),
    ),
    "two_and_a_residual": (
        "1, F, H, W",
        f"""first[n, f, y, x] = clamp({PLAIN}, -5.0, 5.0);
        let p = extend_with(first, N, F, H, W, 0.0);
        dst[n, f, y, x] = sum(p[n, c, y + i - 1, x + j - 1] * w[f, c, j, i] {TAPS})
            + first[n, f, y, x] + a[n, f, y, x];""",
        *(16, 16, 16),
    ),
    "in_a_loop": (
        "1, F, H, W",
        f"""dst[n, f, y, x] = a[n, f, y, x];
        for t in 0..N {{
            let p = extend_with(dst, 1, F, H, W, 0.0);
            dst[n, f, y, x] = clamp(sum(p[n, c, y + i - 1, x + j - 1] * w[f, c, i, j] {TAPS}), -5.0, 5.0);
        }}""",
        *(16, 16, 16),
    ),
    "of_the_weights_gradient": (
        "C, C, 3, 3",
        "dst[f, c, i, j] = sum(a[n, f, y, x] * e[n, c, y + i - 1, x + j - 1] for n in 0..N, y in 0..H, x in 0..W);",
        *(13, 1, 1),
    ),
}
WAYS = [("cpu", ""), ("cpu", "--general"), pytest.param("lowered cpu:x86-64-v3", "", marks=pytest.mark.slow)]


def source_of(name):
    return SOURCE.format(*LAYERS[name][:2])


def inputs_for(channels, features, depth):
    random = np.random.default_rng(0)
    shapes = {"a": (2, channels, 12, 19), "w": (features, depth, 3, 3), "b": (features,)}
    return {name: random.integers(-3, 4, shape).astype(np.float32) for name, shape in shapes.items()}


def assert_agrees(bench, runner, source, inputs, flags=(), schedule=""):
    expected = bench.run("interp", source, inputs, ["dst"])["dst"]
    np.testing.assert_array_equal(bench.run(runner, source, inputs, ["dst"], flags, schedule)["dst"], expected)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("runner", "flag"), WAYS)
def test_result(bench, name, runner, flag):
    assert_agrees(bench, runner, source_of(name), inputs_for(*LAYERS[name][2:]), flag.split())


@pytest.mark.parametrize("sizes", [(0, 16, 0), (1, 1, 1), (4, 0, 4)])
def test_code_for_any_shape_takes_few_channels_or_none(bench, sizes):
    assert_agrees(bench, "cpu", source_of("activated"), inputs_for(*sizes), ["--general"])


@pytest.mark.parametrize("name", LAYERS)
def test_filters_are_copied_once_and_the_schedule_can_be_followed(weft, name):
    path = weft.write("program.weft", source_of(name))
    shape = ["--shape", "N=2,C={},F={},K={},H=12,W=19".format(*LAYERS[name][2:])]
    text = weft("emit", "schedule", path, *shape).stdout
    assert ".filters" in text
    assert weft("emit", "schedule", path, *shape, "--schedule", weft.write("own.sched", text)).stdout == text


def test_a_schedule_for_the_stages_as_written_keeps_them(bench):
    schedule = "schedule main for cpu { compute conv vector(x 8) }"
    assert_agrees(bench, "cpu", source_of("activated"), inputs_for(5, 21, 5), schedule=schedule)


def test_rows_share_the_loads_of_a_large_filter(bench, weft):
    source = """pipeline main(a: f32[C, H, W], w: f32[C, 7, 7]) -> (dst: f32[C, H, W]) { let e = extend_with(a, 0.0);
        dst[c, y, x] = sum(e[c, y + i - 3, x + j - 3] * w[c, i, j] for i in 0..7, j in 0..7); }"""
    inputs = inputs_for(7, 49, 1)
    assert_agrees(bench, "cpu", source, {"a": inputs["a"][0], "w": inputs["w"].reshape(-1, 7, 7)[:7]})
    assert "for j in 0..7)" in weft("emit", "graph", weft.write("program.weft", source)).stdout


@pytest.mark.parametrize(("dtype", "element", "width"), [(np.float32, "f32", 29), (np.uint8, "u8", 101)])
def test_a_padded_transpose(bench, dtype, element, width):
    source = f"""pipeline main(a: {element}[C, H, W]) -> (dst: {element}[H + 2, W + 3, C]) {{
        let e = extend_with(a, 7); dst[y, x, c] = e[c, y - 1, x - 2]; }}"""
    a = np.random.default_rng(1).integers(0, 99, (70, 3, width)).astype(dtype)
    expected = np.pad(a, ((0, 0), (1, 1), (2, 1)), constant_values=7).transpose(1, 2, 0)
    np.testing.assert_array_equal(bench.run("cpu", source, {"a": a}, ["dst"])["dst"], expected)
