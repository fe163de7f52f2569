"""Groups whose lines never meet share a dispatch, and hold the arrays between them a few lines at a time."""

import json

import numpy as np
import pytest

HEAD = "pipeline main(a: i32[H, W]) -> (dst: i32[H, W])"
SWEEPS = """c[y, x] = a[y, x]; c[y, x] = c[y, x - 1] * 3 ^ a[y, x] for x in 1..W;
    d[y, x] = c[y, x] + 1; d[y, x] = d[y, x + 1] * 5 ^ c[y, x] for x in rev(0..W - 1);"""
# The body, and the dispatches that it takes.
CASES = {
    "sweeps": (SWEEPS + "dst[y, x] = d[y, x] - c[y, W - 1 - x];", 1),
    "reader_of_other_lines": (SWEEPS + "dst[y, x] = d[(y + 1) % H, x];", 2),
    "array_needed_later": (SWEEPS + "dst[y, x] = d[y, x] + c[H - 1 - y, x];", 2),
    "turns_of_two_steps": (
        "v[y, x] = a[y, x]; v[y, x] = max(v[y, x] - t, v[y, x + 1]) for t in 0..9, x in 0..W - 1; dst[y, x] = v[y, x];",
        1,
    ),
}


def numbers(*shape):
    return np.random.default_rng(1).integers(-99, 99, shape, np.int32)


def plan(weft, body, *flags):
    path = weft.write("program.weft", f"{HEAD} {{ {body} }}")
    return json.loads(weft("bench", path, "--shape", "H=1100,W=300", "--seconds", "0.001", "--json", *flags).stdout)


@pytest.mark.parametrize("name", CASES)
def test_result_and_dispatches(bench, weft, name):
    body, dispatches = CASES[name]
    source, inputs = f"{HEAD} {{ {body} }}", {"a": numbers(1100, 300)}
    expected = bench.run("interp", source, inputs, ["dst"])["dst"]
    np.testing.assert_array_equal(bench.run("cpu", source, inputs, ["dst"])["dst"], expected)
    assert plan(weft, body)["dispatch_count"] == dispatches


def test_passes_over_the_rows_of_an_input_share_a_dispatch(bench, weft):
    source = """pipeline main(a: f32[H, W]) -> (dst: f32[H, W], columns: f32[W]) {
        mean[y] = sum(a[y, x] for x in 0..W) / f32(W);
        spread[y] = sum(abs(a[y, x] - mean[y]) for x in 0..W) / f32(W);
        dst[y, x] = (a[y, x] - mean[y]) / spread[y];
        columns[x] = sum(a[y, x] * spread[y] - mean[y] for y in 0..H);
    }"""
    schedule = weft("emit", "schedule", weft.write("program.weft", source), "--shape", "H=1100,W=300").stdout
    assert schedule.count("fuse(y") == 3
    a = numbers(1100, 300).astype(np.float32)
    centred = a - a.mean(1, keepdims=True)
    got = bench.run("cpu", source, {"a": a}, ["dst", "columns"])["dst"]
    np.testing.assert_allclose(got, centred / np.abs(centred).mean(1, keepdims=True), atol=1e-5)


def test_the_arrays_between_take_no_scratch(weft):
    assert plan(weft, CASES["sweeps"][0])["scratch_bytes"] == 0


def test_an_emitted_band_gives_the_same_code(weft):
    path = weft.write("program.weft", f"{HEAD} {{ {CASES['sweeps'][0]} }}")
    shape = ("--shape", "H=1100,W=300")
    schedule = weft("emit", "schedule", path, *shape).stdout
    assert "fuse(y" in schedule
    followed = weft("emit", "ir", path, *shape, "--schedule", weft.write("band.schedule", schedule))
    assert followed.stdout == weft("emit", "ir", path, *shape).stdout


@pytest.mark.parametrize("flags", [(), ("--general",)])
@pytest.mark.parametrize("axis", ["y", "x"])
def test_a_wish_to_fuse_never_changes_a_result(bench, axis, flags):
    source = f"{HEAD} {{ s[y, x] = a[y, x]; s[y, x] ^= s[y - 1, x] * 3 for y in 1..H; dst[y, x] = s[y / 2, x]; }}"
    schedule = f"compute s fuse({axis} 16) compute s#2 fuse(x 16) compute dst fuse({axis} 16)"
    inputs = {"a": numbers(40, 40)}
    got = bench.run("cpu", source, inputs, ["dst"], flags, schedule)["dst"]
    np.testing.assert_array_equal(got, bench.run("interp", source, inputs, ["dst"])["dst"])
