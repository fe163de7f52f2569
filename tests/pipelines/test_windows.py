"""What neighbouring elements share: the terms of their windows, and the columns of a coarser stage."""

import re

import numpy as np
import pytest

from pipelines.samples import integers, main

BOX = main("(a: f32[H, W]) -> (dst: f32[H - 6, W])", "dst[y, x] = sum(a[y + i, x] for i in 0..7)")


@pytest.mark.parametrize(("flags", "additions"), [((), 20), (("--strict-float",), 28)])
def test_overlapping_windows_share_their_sums_unless_floats_are_strict(weft, flags, additions):
    schedule = weft.write("schedule.txt", "exact schedule { compute dst block(y 4) threads(32) }")
    words = ["--target", "cuda", "--shape", "H=70,W=64", "--schedule", schedule, *flags]
    kernel = weft("emit", "ir", weft.write("box.weft", BOX), *words).stdout
    assert len(re.findall(r"f32 = add ", kernel)) == additions


@pytest.mark.parametrize("word", ["sum", "min", "product"])
def test_windows_with_repeated_terms(program, word):
    source = main(
        "(a: u32[H, W]) -> (dst: u32[H, W])",
        "let img = extend_edge(a)",
        f"down[y, x] = {word}(img[y + i / 2, x] | 1 for i in -5..6)",
        f"dst[y, x] = {word}(down[y + i, x + j] for i in 0..2, j in -2..3)",
    )
    program.agrees(source, {"a": integers(np.uint32, 40, 72)})


@pytest.mark.parametrize(("low", "high"), [(-5, 6), (0, 8), (1, 3), (3, -2)])
def test_a_window_of_any_size_goes_in_aligned_runs(program, low, high):
    source = main(
        "(a: i32[H, W], low: i32, high: i32) -> (dst: i32[H, W])",
        "let img = extend_mirror(a)",
        "dst[y, x] = sum(img[y, x + i] * i for i in low..high) + argmax(img[y + i, x] for i in low..high)",
    )
    program.agrees(source, {"a": integers(np.int32, 36, 64), "low": low, "high": high})


def test_planes_that_data_choose(bench):
    source = main(
        "(a: u32[H, W]) -> (dst: u32[H, W])",
        "coarse[z, y, x] = a[min(8 * y, H - 1), min(8 * x, W - 1)] * u32(z)",
        "dst[y, x] = coarse[a[y, x] % 9, y / 8, x / 8] + coarse[a[y, x] % 9 + 1, y / 8 + 1, x / 8 + 1]",
    )
    inputs = {"a": integers(np.uint32, 70, 300)}
    schedule = "compute dst tile(y 32, x 128) block(y 4) { keep coarse }"
    np.testing.assert_array_equal(
        bench.run("lowered cuda", source, inputs, ["dst"], schedule=schedule)["dst"],
        bench.run("interp", source, inputs, ["dst"])["dst"],
    )


@pytest.mark.parametrize(("low", "high"), [(-20, 21), (0, 1), (3, -2), (-90, 80)])
def test_integer_windows_follow_from_their_neighbours(program, low, high):
    source = main(
        "(a: i32[H, W], low: i32, high: i32) -> (dst: i32[H, W])",
        "let img = extend_edge(a)",
        "rows[y, x] = sum(img[y, x + i] for i in low..high)",
        "dst[y, x] = sum(rows[y + i, x] for i in low..high)",
    )
    program.agrees(source, {"a": integers(np.int32, 37, 64), "low": low, "high": high})


def test_a_block_of_integer_windows_takes_one_loop(weft):
    source = main(
        "(a: i32[H, W], n: i32) -> (dst: i32[H - n, W]) where n < 30", "dst[y, x] = sum(a[y + i, x] for i in 0..n)"
    )
    schedule = weft.write("schedule.txt", "exact schedule { compute dst block(y 8) }")
    kernel = weft("emit", "ir", weft.write("box.weft", source), "--schedule", schedule, "--target", "cuda").stdout
    assert len(re.findall(r"i32 = sub %\S+, %", kernel)) >= 7
    assert not re.search(r"i32, %\S+ i32, .* = for ", kernel)


def test_samples_wholly_outside_a_constant_border(program):
    source = main(
        "(a: u8[H, W, 3], at: i32[H, W]) -> (dst: u8[H, W, 3])",
        "let img = extend_with(a, 7)",
        "dst[y, x, c] = img[y, at[y, x], c] - img[y + 1, at[y, x] + 1, c] * 3",
    )
    at = np.arange(200, dtype=np.int32) + 30 * np.arange(-9, 9, dtype=np.int32)[:, None]
    program.agrees(source, {"a": integers(np.uint8, 18, 200, 3), "at": at})
