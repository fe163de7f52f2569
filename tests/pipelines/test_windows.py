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
