"""What the automatic schedule must achieve, in terms loose enough to leave room for tuning."""

import json
import re

import numpy as np
import pytest

from pipelines.samples import integers, main

BLUR = main(
    "(a: f32[H, W]) -> (dst: f32[H, W])",
    "let img = extend_edge(a)",
    "rows[y, x] = sum(img[y, x + i] for i in -2..3)",
    "dst[y, x] = sum(rows[y + i, x] for i in -2..3)",
)
SCALE = main("(a: f32[H, W]) -> (dst: f32[H, W])", "half[y, x] = a[y, x] * 0.5", "dst[y, x] = half[y, x] + 1.0")


def chain(length, step):
    return main(
        "(a: u32[N]) -> (dst: u32[N])",
        "let img = extend_edge(a)",
        "s[0][x] = img[x]",
        f"const for l in 0..{length} {{ s[l + 1][x] = {step}; }} dst[x] = s[{length}][x]",
    )


@pytest.mark.parametrize("target", ["cpu", "cuda", "vulkan"])
@pytest.mark.parametrize("shape", [(), ("--shape", "H=2160,W=3840")], ids=["general", "exact"])
def test_separable_blur_is_one_dispatch(weft, target, shape):
    kernels = weft("emit", "ir", weft.write("blur.weft", BLUR), "--target", target, *shape).stdout
    assert len(re.findall(r"^kernel ", kernels, re.MULTILINE)) == 1


def test_fused_stages_need_no_image_of_scratch(weft):
    report = json.loads(weft("bench", weft.write("blur.weft", BLUR), "--shape", "H=1000,W=1000", "--json").stdout)
    assert report["scratch_bytes"] < 1000 * 1000


def test_interior_has_no_clamps(weft):
    kernel = weft("emit", "ir", weft.write("blur.weft", BLUR), "--shape", "H=2160,W=3840").stdout
    vectors = re.findall(r"^( +)lanes .*?\{ \((%\d+): i32\)(.*?)^\1\}", kernel, re.MULTILINE | re.DOTALL)

    def clamps_lane(lane, body):
        moving = {lane}
        for result, operation, operands in re.findall(r"(%\d+): (?:i32|index) = (\w+)(.*)", body):
            if moving & set(re.findall(r"%\d+", operands)):
                if operation in {"min", "max"}:
                    return True
                moving.add(result)
        return False

    clamped = [clamps_lane(lane, body) for _, lane, body in vectors if "load @a" in body]
    assert sorted(set(clamped)) == [False, True]


def test_gpu_accesses_are_16_bytes_wide(weft):
    ptx = weft("emit", "ptx", weft.write("scale.weft", SCALE), "--shape", "H=2160,W=3840").stdout
    assert re.search(r"ld\.global\S*\.v4\.[fb]32", ptx)
    assert re.search(r"st\.global\S*\.v4\.[fb]32", ptx)


@pytest.mark.parametrize("runner", ["lowered cpu", "lowered cuda"])
def test_thousand_stages(bench, runner):
    a = integers(np.uint32, 40)
    expected = np.pad(a, (0, 1000), "edge")
    for level in range(1000):
        expected = expected[:-1] * np.uint32(3) + expected[1:] + np.uint32(level)
    source = chain(1000, "s[l][x] * 3 + s[l][x + 1] + l")
    np.testing.assert_array_equal(bench.run(runner, source, {"a": a}, ["dst"], ["--general"])["dst"], expected)


def test_range_passes_through_the_longest_chain(weft):
    source = chain(4000, "s[l][x] ^ 1").replace("img[x]", "img[x] & 7").replace("s[4000][x]", "img[s[4000][x]]")
    assert "compute dst" in weft("emit", "schedule", weft.write("chain.weft", source)).stdout


def test_kept_stage_that_no_tile_size_bounds(bench):
    source = main("(a: i32[H, 4]) -> (dst: i32[2 * H, 4])", "s[y, x] = a[y, x]", "dst[y, x] = s[clamp(y, 0, H - 1), x]")
    a = integers(np.int32, 5, 4)
    schedule = "compute dst tile(y 3) threads(4) { keep s block(y 2) }"
    result = bench.run("lowered cuda", source, {"a": a}, ["dst"], ["--general"], schedule)["dst"]
    np.testing.assert_array_equal(result, np.pad(a, ((0, 5), (0, 0)), "edge"))


def test_a_kept_stage_whose_row_comes_from_another(bench):
    source = main(
        "(a: u32[H, W]) -> (dst: u32[H, W])", "row[y] = y + 2", "s[y, x] = u32(y)", "dst[y, x] = s[row[y], x]"
    )
    a = integers(np.uint32, 9, 5)
    result = bench.run("lowered cpu", source, {"a": a}, ["dst"], ["--general"], "compute dst { keep s }")
    np.testing.assert_array_equal(result["dst"], np.indices(a.shape)[0] + 2)
