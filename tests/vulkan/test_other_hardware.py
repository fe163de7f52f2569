"""The driver on lavapipe, posing as hardware with other limits and rules. posing/loader.cpp does the posing."""

import re

import numpy as np
import pytest

from vulkan.test_vulkan import INTEGERS, assert_agrees, floats, integers

# VkShaderFloatControlsIndependence
F32_ALONE, ALL_APART, NONE_APART = 0, 1, 2
LANES = """kernel p() -> (dst: i32[2]) grid(1) group({}) {{
    let total = subgroup_sum(1);
    if local_id.x == 0 && local_id.y == 0 {{ dst[0] = subgroup_size; dst[1] = total; }} }}"""
HALVES = "pipeline p(src: f32[N]) -> (dst: f16[N]) { dst[i] = f16(src[i]); }"
THIRDS = "pipeline p(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] / 3.0; }"


def requests(done):
    return sorted(re.findall(r"(?m)^posing: (.*)", done.stderr))


def run(weft, source, *words, **options):
    return weft("run", weft.write("p.weft", source), *words, "dst=dst.npy", "--device", "vulkan", **options)


@pytest.mark.parametrize(
    ("group", "wanted"),
    [("64", ["{} lanes", "full subgroups"]), ("2, 32", ["{} lanes", "full subgroups"]), ("33", ["{} lanes"])],
)
def test_a_device_of_many_subgroup_sizes_is_told_which(weft, pose, validate_vulkan, group, wanted):
    pose(most_lanes=32, most_subgroups=1024)
    done = run(weft, LANES.format(group))
    size, total = np.load(weft.folder / "dst.npy")
    assert size == total > 1
    assert requests(done) == [text.format(size) for text in wanted]
    assert requests(run(weft, "pipeline p() -> (dst: i32[64]) { dst[i] = i; }")) == []


def test_subgroups_are_emulated_where_their_size_cannot_be_held(weft, pose, validate_vulkan):
    pose(most_lanes=32, most_subgroups=1024, sized_stages=0)
    assert requests(run(weft, LANES.format(64))) == []
    assert np.load(weft.folder / "dst.npy").tolist() == [1, 1]


@pytest.mark.parametrize("lanes", [32, 64])
def test_matrices_get_full_subgroups_of_32(weft, root, pose, lanes):
    pose(matrices=1, lanes=lanes, most_lanes=lanes)
    program = root / "examples/workloads/matmul_f16.weft"
    weft("build", program, "-o", "p.wfb", "--target", "vulkan:matrices", "--shape", "M=256,K=256,N=256")
    weft.write("a.npy", np.zeros((256, 256), np.float16))
    done = weft("run", "p.wfb", "a=a.npy", "b=a.npy", "c=c.npy", "--device", "vulkan", status=1)
    assert "could not compile a shader" in done.stderr
    assert {"32 lanes", "full subgroups"} <= set(requests(done))


@pytest.mark.parametrize(
    ("independence", "for_halves", "for_strict"),
    [(ALL_APART, [16], [32, 64]), (F32_ALONE, [16, 64], [16, 32, 64]), (NONE_APART, [16, 32, 64], [16, 32, 64])],
)
def test_tied_widths_are_rounded_alike(weft, pose, validate_vulkan, independence, for_halves, for_strict):
    pose(rounding_independence=independence)
    values = floats(1001)
    source = f"src={weft.write('src.npy', values)}"
    assert requests(run(weft, HALVES, source)) == [f"rounds f{width}" for width in for_halves]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(np.load(weft.folder / "dst.npy"), values.astype(np.float16))
    assert requests(run(weft, THIRDS, source, "--strict-float")) == [f"rounds f{width}" for width in for_strict]
    np.testing.assert_array_equal(np.load(weft.folder / "dst.npy"), values / np.float32(3))


@pytest.mark.parametrize(("independence", "wanted"), [(ALL_APART, ["rounds f16"]), (F32_ALONE, [])])
def test_f16_is_native_only_if_the_widths_tied_to_it_can_be_rounded(weft, pose, independence, wanted):
    pose(rounding_independence=independence, rounds_f64=0)
    assert requests(run(weft, HALVES, f"src={weft.write('src.npy', floats(8))}")) == wanted


@pytest.mark.parametrize("features", ["full", "core"])
@pytest.mark.parametrize(("buffers", "count"), [(8, 2), (8, 8), (8, 30), (4, 8)])
def test_arrays_of_every_kind_are_pooled(weft, pose, validate_vulkan, monkeypatch, features, buffers, count):
    pose(storage_buffers=buffers)
    monkeypatch.setenv("WEFT_VULKAN_FEATURES", features)
    types = [list(INTEGERS)[k % len(INTEGERS)] for k in range(count)]
    source = f"""const TABLE: i16[256] = {integers(INTEGERS["i16"], 256).tolist()};
        kernel p({", ".join(f"a{k}: {name}[N]" for k, name in enumerate(types))}, none: u8[M], kept: inout u8[N])
            -> (wide: i64[N], dst: i16[N], least: i32[1]) grid(ceil_div(N, 64)) group(64) {{
            let i = global_id.x;
            if i < N {{
                let total = {" + ".join(f"i64(a{k}[N - 1 - i])" for k in range(count))};
                wide[i] = total;
                dst[i] = TABLE[i32(u8(total))];
                if i % 3 == 0 {{ kept[i] += u8(total); }}
                if i < M {{ kept[i] = none[i]; }}
                atomic_min(least[0], i32(total));
            }}
        }}"""
    inputs = {f"a{k}": integers(INTEGERS[name], 1001, k) for k, name in enumerate(types)}
    inputs |= {"none": np.zeros(0, np.uint8), "kept": integers(INTEGERS["u8"], 1001)}
    assert_agrees(weft, source, inputs, ("wide", "dst", "least", "kept"))


def test_a_pool_beyond_a_binding_is_refused_with_both_numbers(weft, pose):
    pose(storage_buffers=4, binding_bytes=8000)
    source = "pipeline p(a: f32[N], b: f32[N], c: f32[N]) -> (dst: f32[N]) { dst[i] = a[i] + b[i] + c[i]; }"
    weft.write("a.npy", np.zeros(1000, np.float32))
    assert re.search(
        r"8016 bytes for the pool.*8000", run(weft, source, "a=a.npy", "b=a.npy", "c=a.npy", status=1).stderr
    )
