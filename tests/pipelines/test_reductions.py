"""Long reductions: those that a team shares, that are cut into parts, or that several stages make in one pass."""

import re

import numpy as np
import pytest

from pipelines.samples import integers, main

STATISTICS = main(
    "(a: i32[H, W]) -> (dst: i32[W], least: i32[W], most: i32[W])",
    "dst[x] = sum(a[y, x] for y in 0..H)",
    "least[x] = min(a[y, x] for y in 0..H)",
    "most[x] = max(a[y, x] - x for y in 0..H)",
)
ROW_SEARCH = main("(a: f32[H, W]) -> (dst: i32[H])", "dst[y] = argmax(a[y, x] for x in 0..W)")
SEARCH = main("(a: u8[N], first: i32) -> (dst: i32[1])", "dst[i] = argmin(a[x] for x in first..N)")
CHANNELS = main("(a: u8[H, W, 3]) -> (dst: u32[3])", "dst[c] = sum(u32(a[y, x, c]) for y in 0..H, x in 0..W)")
TESTS = main(
    "(a: u8[H, W]) -> (dst: bool[H], every: bool[H])",
    "dst[y] = any(a[y, x] > 200 for x in 0..W)",
    "every[y] = all(a[y, x] < 200 for x in 0..W)",
)


def schedule_of(weft, source, target, shape):
    return weft("emit", "schedule", weft.write("program.weft", source), "--target", target, "--shape", shape).stdout


def test_search_gives_the_first_of_equals_and_passes_over_nan(program):
    a = np.random.default_rng(0).integers(0, 5, (6, 777)).astype(np.float32)
    a[1, :400] = np.nan
    a[2] = -np.inf
    a[3, -1] = 9
    a[4] = np.where(a[4] > 2, 0.0, -0.0)
    program.gives(ROW_SEARCH, {"a": a}, dst=np.argmax(np.nan_to_num(a, nan=-1, neginf=-np.inf), axis=1))


@pytest.mark.parametrize(("first", "winner"), [(3, 40000), (40001, 69999), (70000, -1)])
def test_search_in_parts(program, first, winner):
    a = np.full(70000, 9, np.uint8)
    a[[1, 40000, 69999]] = 2
    program.gives(SEARCH, {"a": a, "first": first}, dst=[winner])


def test_any_and_all(program):
    a = np.zeros((4, 333), np.uint8)
    a[1, 0] = a[2, -1] = 255
    program.gives(TESTS, {"a": a}, dst=(a > 200).any(1), every=(a < 200).all(1))


def test_sums_of_interleaved_channels(program):
    a = np.random.default_rng(0).integers(0, 256, (70, 301, 3), np.uint8)
    program.gives(CHANNELS, {"a": a}, dst=a.sum((0, 1)))


@pytest.mark.parametrize("runner", ["cpu", "cuda", "vulkan"])
def test_statistics_in_one_pass(bench, require_device, runner):
    require_device(runner)
    a = np.random.default_rng(0).integers(-999, 999, (8200, 515), np.int32)
    results = bench.run(runner, STATISTICS, {"a": a}, ["dst", "least", "most"])
    np.testing.assert_array_equal(results["dst"], a.sum(0))
    np.testing.assert_array_equal(results["least"], a.min(0))
    np.testing.assert_array_equal(results["most"], a.max(0) - np.arange(515))


def test_a_reduction_that_needs_its_sibling_comes_after_it(bench):
    source = main(
        "(a: i32[H, W]) -> (dst: i32[W])",
        "most[x] = max(a[y, x] for y in 0..H)",
        "least[x] = min(a[y, x] for y in 0..H)",
        "dst[x] = sum(a[y, x] * most[x] - least[x] for y in 0..H)",
    )
    a = np.random.default_rng(0).integers(-99, 99, (4100, 130), np.int32)
    np.testing.assert_array_equal(bench.run("cpu", source, {"a": a}, ["dst"])["dst"], (a * a.max(0) - a.min(0)).sum(0))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_statistics_read_their_array_in_one_dispatch(weft, target):
    source = weft.write("program.weft", STATISTICS)
    kernels = weft("emit", "ir", source, "--target", target, "--shape", "H=8200,W=515").stdout
    assert len(re.findall(r"buffer @a:", kernels)) == 1


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("source", "shape"),
    [(ROW_SEARCH, "H=4096,W=4096"), (TESTS, "H=4096,W=4096"), (CHANNELS, "H=1080,W=1920"), (SEARCH, "N=9000000")],
    ids=["search", "tests", "channels", "parts"],
)
def test_a_team_follows_the_row(weft, target, source, shape):
    first_group = schedule_of(weft, source, target, shape).splitlines()[1]
    assert "team(" in first_group
    assert source != SEARCH or "dst.parts" in first_group


def test_a_block_of_teams_that_sticks_out(bench):
    source = main("(a: i32[H, W]) -> (dst: i32[H])", "dst[y] = sum(a[y, x] * x for x in 0..W)")
    a = np.random.default_rng(0).integers(-99, 99, (7, 100), np.int32)
    dst = bench.run("lowered cpu", source, {"a": a}, ["dst"], schedule="compute dst team(8) block(y 3)")["dst"]
    np.testing.assert_array_equal(dst, a @ np.arange(100))


def test_pixels_walk_a_palette_together(weft):
    source = main(
        "(a: i32[H, W], p: i32[K]) -> (dst: i32[H, W])", "dst[y, x] = argmin(abs(a[y, x] - p[k]) for k in 0..K)"
    )
    assert "vector(x" in schedule_of(weft, source, "cpu", "H=1080,W=1920,K=200")


def test_an_index_and_its_value_come_from_one_pass(weft, bench):
    source = main(
        "(a: f32[H, W]) -> (dst: i32[H], most: f32[H])",
        "dst[y] = argmax(a[y, x] for x in 0..W)",
        "most[y] = max(a[y, x] for x in 0..W)",
    )
    assert "dst.joint" in schedule_of(weft, source, "cpu", "H=700,W=500")
    a = np.random.default_rng(0).standard_normal((700, 500)).astype(np.float32)
    results = bench.run("cpu", source, {"a": a}, ["dst", "most"])
    np.testing.assert_array_equal(results["dst"], a.argmax(1))
    np.testing.assert_array_equal(results["most"], a.max(1))


@pytest.mark.parametrize("rows", [3, 7, 70])
def test_a_thin_product(program, rows):
    source = main(
        "(a: i32[M, K], b: i32[N, K]) -> (dst: i32[M, N])", "dst[i, j] = sum(a[i, k] * b[j, k] for k in 0..K)"
    )
    a, b = (np.random.default_rng(n).integers(-99, 99, (n, 150), np.int32) for n in (rows, 2 if rows > 7 else 67))
    program.gives(source, {"a": a, "b": b}, dst=a @ b.T)


def test_windows_whose_reach_is_worked_out_in_the_kernel(program):
    source = main(
        "(a: i32[N], reach: u8[N]) -> (around: i32[N], disc: i32[N])",
        "let wide = extend_with(a, 0)",
        "around[x] = sum(wide[x + j] for j in -i32(reach[x] % 8)..i32(reach[x] % 8) + 1)",
        "disc[x] = sum(wide[x + i] * (j + 9) for i in -4..5, j in -max(4 - i * i / 5, 0)..max(4 - i * i / 5, 0) + 1)",
    )
    program.agrees(source, {"a": integers(np.int32, 70000), "reach": integers(np.uint8, 70000)}, ("around", "disc"))
