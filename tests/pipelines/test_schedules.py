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


def schedule_of(weft, source, *flags):
    return weft("emit", "schedule", weft.write("program.weft", source), "--target", "cpu:x86-64-v3", *flags).stdout


def inner_loops(weft, source, *flags):
    text = weft("emit", "asm", weft.write("program.weft", source), "--target", "cpu:x86-64-v3", *flags).stdout
    loops = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\tj\w+\t\1$", text, re.MULTILINE | re.DOTALL)
    return [body for _, body in loops if "ymm" in body]


def test_a_block_of_a_wide_stencil_stays_in_registers(weft):
    source = main(
        "(a: u16[H, W]) -> (dst: u16[H - 4, W - 4])",
        "dst[y, x] = sum(u16(7 * i + j + 3) * a[y + i, x + j] for i in 0..5, j in 0..5)",
    )
    block = max(inner_loops(weft, source, "--shape", "H=1080,W=1920"), key=lambda body: body.count("vpmullw"))
    assert block.count("vpmullw") > 80
    assert len(re.findall(r"%ymm\d+, -?\d*\(%rsp\)", block)) < 8


@pytest.mark.parametrize("border", ["edge", "mirror", "wrap"])
@pytest.mark.parametrize("flags", [(), ("--shape", "H=1080,W=1920,K=7")], ids=["general", "exact"])
def test_a_filter_of_any_size_has_an_interior(weft, border, flags):
    source = main(
        "(a: f32[H, W], k: f32[K, K]) -> (dst: f32[H, W])",
        f"let img = extend_{border}(a)",
        "dst[y, x] = sum(k[i, j] * img[y + i - K / 2, x + j - K / 2] for i in 0..K, j in 0..K)",
    )
    loops = inner_loops(weft, source, *flags)
    assert any("vfmadd" in body and not re.search("gather|maskmov|vperm|vpmax", body) for body in loops)


def test_stages_that_are_extended_again_slide_at_any_shape(weft):
    source = main(
        "(a: f32[H, W]) -> (dst: f32[H, W])",
        "u[0][y, x] = a[y, x]",
        "const for p in 0..6 { let e[p] = extend_edge(u[p], H, W);"
        " u[p + 1][y, x] = e[p][y - 1, x] + e[p][y + 1, x] + e[p][y, x - 1] + e[p][y, x + 1]; } dst[y, x] = u[6][y, x]",
    )
    rows, columns = map(int, re.search(r"tile\(y (\d+), x (\d+)\)", schedule_of(weft, source)).groups())
    assert rows >= 32
    assert columns >= 1024


def test_a_stage_that_data_choose_from_is_not_repeated_in_each_tile(weft, root):
    source = (root / "examples/workloads/resize.weft").read_text()
    assert "keep rows" not in schedule_of(weft, source, "--shape", "H=216,W=3840,height=144,width=2560")


CURVE = main(
    "(a: u8[H, W], gamma: f32) -> (dst: u8[H, W])",
    "dst[y, x] = u8(255.0 * pow(f32(a[y, x]) / 255.0, gamma) + 0.5) / 2 + a[H - 1 - y, x] / 2",
)


def test_a_costly_function_of_a_byte_becomes_a_table(weft, bench):
    assert "compute dst.table" in schedule_of(weft, CURVE)
    inputs = {"a": np.random.default_rng(0).integers(0, 256, (90, 131), np.uint8), "gamma": 0.45}
    looked_up = bench.run("cpu", CURVE, inputs, ["dst"])["dst"]
    computed = bench.run("cpu", CURVE, inputs, ["dst"], schedule="inline dst.table")["dst"]
    np.testing.assert_array_equal(looked_up, computed)


def test_a_row_that_is_reduced_is_not_cut(weft, root):
    assert re.search(r"tile\(r \d+\)", schedule_of(weft, (root / "examples/workloads/softmax.weft").read_text()))


def test_a_zero_border_needs_no_gather_at_any_shape(weft):
    source = main(
        "(a: f32[H, W]) -> (dst: f32[H, W])", "let e = extend_with(a, 0.0)", "dst[y, x] = e[y, x - 1] + e[y + 1, x + 1]"
    )
    assert "gather" not in weft("emit", "asm", weft.write("program.weft", source), "--target", "cpu:x86-64-v3").stdout


def test_a_kept_row_that_data_choose_from_is_not_repeated_in_narrow_tiles(weft, root):
    schedule = schedule_of(weft, (root / "examples/images/lanczos.weft").read_text(), "--shape", "H=2160,W=3840")
    assert int(re.search(r"compute dst tile\([^)]*x (\d+)\)", schedule)[1]) >= 1024


def test_two_kept_stages_that_the_shape_sizes(bench, require_device):
    source = main(
        "(a: i32[H, W]) -> (dst: i32[H, W])", "b[y, x] = a[y, x] + 1", "c[y, x] = b[y, x]", "dst[y, x] = c[y, x]"
    )
    a, schedule = integers(np.int32, 3, 50), "exact schedule { compute dst tile(y 1) { keep b keep c } }"
    kept = bench.run(require_device("webgpu"), source, {"a": a}, ["dst"], ["--general"], schedule)
    np.testing.assert_array_equal(kept["dst"], a + np.int32(1))


def test_a_clamped_row_lasts_while_later_stages_take_turns(bench):
    stages = "".join(f"s{k + 1}[y, x] = s{k}[min(y + 1, H - 1), x] * 3 + a[y, x]; " for k in range(4))
    source = f"""pipeline main(a: i32[H, W]) -> (dst: i32[H, W]) {{
        s0[y, x] = a[y, x] * 7; {stages} dst[y, x] = s4[y, x] + 1; }}"""
    schedule = "compute dst slide(y 1) { keep s0 keep s1 keep s2 keep s3 keep s4 }"
    a = np.arange(45, dtype=np.int32).reshape(5, 9)
    expected = a * 7
    for _ in range(4):
        expected = expected[[1, 2, 3, 4, 4]] * 3 + a
    np.testing.assert_array_equal(bench.run("cpu", source, {"a": a}, ["dst"], (), schedule)["dst"], expected + 1)
