"""Plain spellings that would repeat most of their work, and the stages that spare it."""

import numpy as np
import pytest

from pipelines.samples import integers

HEAD = "pipeline main(a: i32[H, W], g: i32[7]) -> (dst: i32[H, W]) {{ let e = extend_edge(a); {} }}"
# What the graph must hold, and the body.
PROGRAMS = {
    "separable": ("dst.window", "dst[y, x] = sum(g[i] * e[y + i - 3, x + j - 2] * g[6 - j] for i in 0..7, j in 0..5);"),
    "weights_of_columns": (
        "dst.window",
        "dst[y, x] = sum((j + 9) * g[j + 3] * e[y - 1, x + j] * e[y + i, x + j] for i in -2..3, j in -3..4);",
    ),
    "suffixes": ("dst.prefixes", "dst[y, x] = sum(a[y, k] * k for k in x + 2..W) + max(a[k, x] for k in y..H - 3);"),
    "places": ("dst.window", "dst[y, x] = sum(e[y, k] for k in x - 40..x + 3);"),
    "places_within_limits": (
        "dst.window",
        "dst[y, x] = sum(a[i, j] for i in max(y - 4, 0)..min(y + 5, H), j in max(x - 3, 2)..min(x + 9, W - 1));",
    ),
    "places_of_any_length": (
        "dst.window",
        """dst[y, x] = max(a[y, k] for k in max(x - W + 9, 0)..x)
            + sum(a[y, k] * g[x - k] for k in max(x - 6, 0)..min(x + 1, W - 9));""",
    ),
    "resampling": (
        "dst.window",
        """dst[y, x] = sum((g[i + 1] + y) * e[y * 2 / 3 + i, x / 2 + j] * (j - x % 3) for i in -1..3, j in -1..3);""",
    ),
    "resampling_by_data": (
        "dst.window",
        """dst[y, x] = sum(g[i] * g[j] * e[(a[y, 0] & 63) + i, x * 3 - j] for i in 0..5, j in 0..7);""",
    ),
    "prefixes_in_a_reduction": (
        "dst.invariant.invariant.prefixes",
        "dst[y, x] = x + max(max(a[y, s] for s in 0..t + 1) - a[y, t] for t in 0..W);",
    ),
    "windows_in_a_reduction": (
        "dst.invariant.window",
        "dst[y, x] = x + argmax(sum(a[y, t + k] for k in 0..48) for t in 0..W - 47);",
    ),
    "masked_prefixes": (
        "dst.prefixes",
        """dst[y, x] = sum(a[y, k] for k in 0..W if k <= x && a[y, k] > 0)
            + max(a[k, x] for k in 0..H if k > y + 1);""",
    ),
    "masked_window": (
        "dst.window",
        """dst[y, x] = sum(a[i, j] for i in 0..H, j in 0..W if abs(i - y) <= 4 && j > x - 9 && j < x + 3)
            + min(a[y, k] * x for k in 2..W if abs(k - x - y) < 3);""",
    ),
    "running_products": ("dst.prefixes", "dst[y, x] = product(a[y, k] | 1 for k in 1..x);"),
    "chain_of_products": (
        "dst.invariant",
        "dst[y, x] = sum(a[y, k] * a[l, k] * a[l, x] * g[l % 7] for k in 0..W, l in 0..H);",
    ),
    "common_factor": (
        "dst.invariant",
        """dst[y, x] = sum(a[y, x] * a[k, x] for k in 0..H)
            + sum(a[y, k] * e[l, k] * e[l, x] for l in 0..H, k in H..W - 34);""",
    ),
    "triangle": (
        "dst.masked",
        "dst[y, x] = 1; dst[y, x] += a[y, k] * e[x, k] for y in 0..H, k in 0..W, x in 0..min(2 * y + 1, W);",
    ),
    "blocks": (
        "dst.invariant",
        "dst[y, x] = a[y, x] - max(e[y / 3 * 3 + i, x - x % 8 + j] for i in 0..3, j in 0..8);",
    ),
    "shifted_blocks": (
        "top.invariant",
        "top[y, x] = sum(e[y, x / 8 * 8 + j] for j in 0..8); dst[y, x] = top[y, x - 11] + 3 * top[y, x + 2];",
    ),
}
SHAPE = (41, 75)


@pytest.mark.parametrize(("runner", "flags"), [("cpu", ()), ("cpu", ("--general",)), ("lowered cuda", ())])
@pytest.mark.parametrize("name", PROGRAMS)
def test_result(bench, runner, flags, name):
    source, inputs = HEAD.format(PROGRAMS[name][1]), {"a": integers(np.int32, *SHAPE), "g": integers(np.int32, 7)}
    want = bench.run("interp", source, inputs, ("dst",))
    np.testing.assert_equal(bench.run(runner, source, inputs, ("dst",), flags), want)


@pytest.mark.parametrize("name", PROGRAMS)
def test_stage_is_added(weft, name):
    stage, body = PROGRAMS[name]
    path = weft.write("program.weft", HEAD.format(body))
    assert f"pure {stage}" in weft("emit", "graph", path, "--shape", "H={},W={}".format(*SHAPE)).stdout


@pytest.mark.parametrize("flags", [(), ("--general",)])
def test_an_empty_sum_hides_its_common_factor(bench, flags):
    source = """pipeline main(a: f32[N], b: f32[M]) -> (dst: f32[N]) {
        dst[i] = sum(a[i] * b[j] for j in 0..M) + sum(a[i] * a[k] * b[j] * a[k] for k in 0..N, j in 0..M);
    }"""
    inputs = {"a": np.full(300, np.inf, np.float32), "b": np.zeros(0, np.float32)}
    np.testing.assert_array_equal(bench.run("cpu", source, inputs, ("dst",), flags)["dst"], 0)


def test_overlapping_frames_need_no_remainders(weft):
    source = """pipeline main(frames: f32[T, 64]) -> (dst: f32[16 * T + 48]) {
        dst[i] = 0.0;
        dst[16 * t + n] += frames[t, n] for t in 0..T, n in 0..64;
    }"""
    assert "remainders" not in weft("emit", "schedule", weft.write("program.weft", source)).stdout
    frames = np.random.default_rng(0).integers(0, 1000, (90, 64)).astype(np.float32)
    want = np.zeros(16 * 90 + 48, np.float32)
    np.add.at(want, 16 * np.arange(90)[:, None] + np.arange(64), frames)
    np.testing.assert_array_equal(weft.compute(source, {"frames": frames})["dst"], want)
