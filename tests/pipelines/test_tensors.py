"""Products, running maxima and scans, which have lowerings of their own."""

import re

import numpy as np
import pytest

from pipelines.tensors import FOR_MATRIX_UNITS, PRODUCTS, SCANS, attention, matmul
from safetensors_file import safetensors

QUICK = [("cpu", ""), ("cpu", "--general"), ("vulkan", "--general"), ("cuda", ""), ("cuda", "--general")]
SLOW = [("webgpu", ""), ("lowered cpu:x86-64-v4", "--general"), ("lowered cuda", "")]
SAMPLES = PRODUCTS | {f"scan_{name}": make for name, make in SCANS.items()}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("runner", "flag"), QUICK + [pytest.param(*way, marks=pytest.mark.slow) for way in SLOW])
def test_result(bench, require_device, name, runner, flag):
    if not runner.startswith("lowered"):
        require_device(runner)
    sample = SAMPLES[name]()
    sample.check(bench.run(runner, sample.source, sample.inputs, ["dst"], flag.split())["dst"])


@pytest.mark.parametrize(
    "update",
    [
        "c[i, j] += sum(a[i, k] * b[k, j] for k in 0..K)",
        "c[i, j] += a[i, k] * b[k, j] for k in 0..K",
        "c[i, j] = 3.0 * c[i, j] + 2.0 * sum(a[i, k] * b[k, j] for k in 0..K); c[i, 0] = 1.0",
    ],
)
def test_product_into_an_argument(weft, program, update):
    source = f"pipeline main(a: f32[M, K], b: f32[K, N], c: inout f32[M, N]) {{ {update}; }}"
    sample = matmul(m=19, k=21, n=37)
    program.agrees(source, sample.inputs | {"c": sample.expected.astype(np.float32)}, ("c",))
    assert "depth(" in weft("emit", "schedule", weft.write("program.weft", source)).stdout


@pytest.mark.parametrize("name", FOR_MATRIX_UNITS)
def test_result_on_vulkans_matrices(weft, require_device, name):
    device = require_device("vulkan")
    if "cooperative-matrices" not in weft("devices").stdout:
        pytest.skip("the Vulkan device has no cooperative matrices")
    sample = FOR_MATRIX_UNITS[name]()
    sample.check(weft.compute(sample.source, sample.inputs, device=device)["dst"])


@pytest.mark.parametrize(
    ("listing", "target", "instruction"),
    [("asm", "cpu:vnni", "vpdpbusd"), ("asm", "cpu:x86-64-v3", "vpmaddwd"), ("wgsl", "webgpu", "dot4I8Packed")],
)
def test_bytes_use_dot_products(weft, listing, target, instruction):
    source = weft.write("program.weft", matmul("i8").source)
    assert instruction in weft("emit", listing, source, "--target", target).stdout


@pytest.mark.parametrize("runner", ["cpu", "lowered cpu:vnni"])
@pytest.mark.parametrize("left", ["u8", "i8"])
@pytest.mark.parametrize("depth", [17, 1301])
def test_bytes_at_the_ends_of_their_ranges(bench, runner, left, depth):
    source = f"""pipeline main(a: {left}[M, K], b: i8[N, K]) -> (dst: i32[M, N]) {{
        dst[i, j] = sum(i32(a[i, k]) * i32(b[j, k]) for k in 0..K); }}"""
    ends = np.array([0, 1, 127, 128, 255], np.uint8)
    a = np.random.default_rng(0).choice(ends, (9, depth)).view({"u8": np.uint8, "i8": np.int8}[left])
    b = np.random.default_rng(1).choice(ends, (19, depth)).view(np.int8)
    dst = bench.run(runner, source, {"a": a, "b": b}, ["dst"])["dst"]
    np.testing.assert_array_equal(dst, a.astype(np.int64) @ b.T)


@pytest.mark.parametrize("runner", ["cpu", "lowered cpu:vnni"])
@pytest.mark.parametrize("left", ["i32(a[i, k]) - i32(zero[])", "i32(a[i, k]) - 255", "i32(i8(a[i, k])) + 3"])
def test_bytes_less_a_zero_point(bench, weft, runner, left):
    source = f"""pipeline main(a: u8[M, K], zero: u8[], b: i8[N, K]) -> (dst: i32[M, N]) {{
        dst[i, j] = sum(({left}) * i32(b[j, k]) for k in 0..K); }}"""
    random = np.random.default_rng(0)
    inputs = {"a": random.integers(0, 256, (9, 1301), np.uint8), "b": random.integers(-128, 128, (19, 1301), np.int8)}
    inputs["zero"] = np.array(201, np.uint8)
    expected = bench.run("interp", source, inputs, ["dst"])["dst"]
    np.testing.assert_array_equal(bench.run(runner, source, inputs, ["dst"])["dst"], expected)
    assert "vpdpbusd" in weft("emit", "asm", weft.write("program.weft", source), "--target", "cpu:vnni").stdout


def test_a_sum_of_half_products_reaches_the_matrix_units(weft):
    source = "pipeline p(x: f16[M, K], w: f16[N, K]) -> (dst: f16[M, N]) { dst[m, n] = sum(TERM for k in 0..K); }"

    def has_units(term, *flags):
        return "mma" in weft("emit", "ptx", weft.write("p.weft", source.replace("TERM", term)), *flags).stdout

    assert has_units("x[m, k] * w[n, k]")
    assert not has_units("x[m, k] * w[n, k]", "--strict-float")
    assert not has_units("f16(f32(x[m, k] * w[n, k]))")


def test_a_planar_filter_is_packed_without_gathers(weft):
    source = weft.write("program.weft", PRODUCTS["planar_convolution"]().source)
    # Too few filters to be copied beforehand.
    assert (
        "gather"
        not in weft("emit", "asm", source, "--target", "cpu:x86-64-v3", "--shape", "C=64,F=10,H=58,W=66").stdout
    )


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cpu:x86-64-v4"])
def test_loaded_weights_are_read_in_place_by_every_tile(weft, target):
    weft.write("w.safetensors", safetensors(w=np.zeros((64, 1024), np.float32)))
    source = """const W: f32[64, 1024] = load("w.safetensors", "w");
        pipeline main(a: f32[48, 64]) -> (dst: f32[48, 1024]) { dst[m, n] = sum(a[m, k] * W[k, n] for k in 0..64); }"""
    kernel = weft("emit", "ir", weft.write("program.weft", source), "--target", target).stdout
    assert "store @right" not in kernel and "store @totals" in kernel


def schedule_of(weft, sample, target):
    return weft("emit", "schedule", weft.write("program.weft", sample.source), "--target", target).stdout


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_product_is_recognised(weft, name, target):
    assert "depth(" in schedule_of(weft, PRODUCTS[name](), target)


@pytest.mark.parametrize(
    ("shape", "copies"),
    [
        ("M=999,K=999,N=999", ["a.copy", "b.copy"]),
        ("M=999,K=1000,N=999", ["b.copy"]),
        ("M=999,K=1000,N=1000", []),
        ("M=16,K=9999,N=9999", ["a.copy"]),
        ("M=99,K=99,N=99", []),
    ],
)
def test_unaligned_operands_are_copied_if_they_are_read_often(weft, shape, copies):
    source = weft.write("program.weft", matmul("f16").source)
    schedule = weft("emit", "schedule", source, "--target", "cuda:sm_90a", "--shape", shape).stdout
    assert sorted(re.findall(r"compute (\w+\.copy)", schedule)) == copies


@pytest.mark.parametrize("target", ["cpu", "cuda", "vulkan", "webgpu"])
def test_attention_stores_no_scores(weft, target):
    assert re.findall(r"(?:compute|keep) (\S+)", schedule_of(weft, attention(), target)) == ["dst"]


@pytest.mark.parametrize(
    ("runner", "schedule"),
    [
        ("cpu", "compute dst tile(i 10, j 24) vector(j 8) block(i 5) depth(7)"),
        ("cpu", "compute dst vector(i 8)"),
        ("cpu", "compute dst depth(1)"),
        ("lowered cuda", "compute dst tile(i 8, j 32) threads(16) depth(4)"),
        ("lowered cuda", "compute dst tile(i 6, j 10)"),
    ],
)
def test_written_schedule(bench, runner, schedule):
    sample = matmul(m=21, k=30, n=45)
    sample.check(bench.run(runner, sample.source, sample.inputs, ["dst"], schedule=schedule)["dst"])


@pytest.mark.parametrize(
    ("target", "schedule", "reason"),
    [
        ("cpu", "compute dst vector(i 8) depth(16)", "its vector must run along the last axis"),
        ("cuda", "compute dst tile(i 48, j 64) depth(16)", "its tile must be a power of two"),
        ("cuda", "compute dst tile(i 4, j 4) threads(64) depth(16)", "from 1 to 256 elements"),
    ],
)
def test_unfit_depth_is_refused(weft, target, schedule, reason):
    files = weft.write("program.weft", matmul().source), "--schedule", weft.write("schedule.txt", schedule)
    assert reason in weft.refuses("emit", "schedule", *files, "--target", target)


def test_a_depth_suits_the_stage_after_a_product(weft):
    files = (
        weft.write("program.weft", PRODUCTS["dense_layer"]().source),
        "--schedule",
        weft.write("s.txt", "compute dst depth(8)"),
    )
    assert "depth(8)" in weft("emit", "schedule", *files, "--target", "cuda:sm_70").stdout


def test_depth_needs_a_contraction(weft):
    source = "pipeline f(a: f32[M, N]) -> (dst: f32[M, N]) { dst[i, j] = a[i, j]; } schedule f { compute dst depth(8) }"
    assert "'depth' is for a reduction" in weft.refuses("emit", "schedule", weft.write("program.weft", source))
