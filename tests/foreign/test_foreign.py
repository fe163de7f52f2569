"""Kernels that wrap PTX, SPIR-V and WGSL."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
HEADER = "kernel scale(src: f32[N], gain: f32) -> (dst: f32[N]) grid(ceil_div(N, 64)) group(64)"
FILES = {"cuda": "scale.ptx", "vulkan": "scale.spv", "webgpu": "scale.wgsl"}
EXTERNS = " ".join(f'extern("code/{name}", "scale")' for name in FILES.values())
# It differs from the foreign code, to show which of them ran.
BODY = "{ if global_id.x < N { dst[global_id.x] = -src[global_id.x]; } }"
RAMP = np.arange(1000, dtype=np.float32)


@pytest.fixture
def lay_out(weft, absent):
    """Writes the program and its foreign files, with one replacement made in all of them."""
    if not shutil.which("spirv-as"):
        absent("spirv-as is not installed")

    def write(old="", new="", ending=";"):
        for name in ("scale.ptx", "scale.wgsl", "scale.spvasm"):
            weft.write(f"code/{name}", (HERE / name).read_text().replace(old, new))
        command = ["spirv-as", "--target-env", "vulkan1.0", "scale.spvasm", "-o", "scale.spv"]
        subprocess.run(command, cwd=weft.folder / "code", check=True)
        source = f"{HEADER} {EXTERNS} {ending}".replace(old, new)
        weft.write("p.weft", source)
        return source

    return write


def test_foreign_code_runs_where_it_can_and_the_body_elsewhere(weft, lay_out, device):
    dst = weft.compute(lay_out(ending=BODY), {"src": RAMP, "gain": 2.5}, device=device)["dst"]
    np.testing.assert_array_equal(dst, RAMP * 2.5 if device in FILES else -RAMP)


def test_a_bundle_holds_one_variant_for_each_and_follows_its_files(weft, lay_out):
    def variants():
        weft("build", "p.weft", "-o", "p.wfb", "--target", ",".join(FILES), "--depfile", "p.d")
        return json.loads(weft("inspect", "p.wfb", "--json").stdout)["entries"][0]["variants"]

    lay_out()
    before = variants()
    assert [(variant["target"], variant["profile"]) for variant in before] == [(name, "foreign") for name in FILES]
    assert any("80" in feature for feature in before[0]["features"])
    assert all(name in (weft.folder / "p.d").read_text() for name in FILES.values())
    lay_out("mul.f32", "add.f32")
    assert [old == new for old, new in zip(before, variants(), strict=True)] == [False, True, True]


@pytest.mark.parametrize(
    ("target", "old", "new", "reason"),
    [
        ("cpu", "", "", "has no code for cpu"),
        ("interp", "", "", "has no code for interp"),
        ("cuda", "code/scale.ptx", "none.ptx", "cannot read 'none.ptx'"),
        ("cuda", "scale.ptx", "scale.cubin", ".ptx, .spv or .wgsl"),
        ("cuda", "scale.wgsl", "scale.ptx", "already has code of that kind"),
        ("cuda", ', "scale")', ")", "the name of the entry point"),
        ("cuda", HEADER, "pipeline scale()", "can wrap foreign code"),
        ("cuda", ".visible .entry scale", ".visible .entry other", "no entry 'scale'"),
        ("cuda", ".f32 gain,", ".f64 gain,", "(64, 64, 64, 32) bits, but the signature passes (64, 64, 32, 32)"),
        ("vulkan", "gain: f32)", "gain: f64)", "cannot take the f64 'gain'"),
        ("vulkan", "LocalSize 64", "LocalSize 32", "32 x 1 x 1, but 'group' says 64"),
        ("vulkan", '%scale "scale"', '%scale "main"', "no compute entry point 'scale'"),
        ("vulkan", "Binding 1", "Binding 2", "binding 2"),
        ("vulkan", "%Array BufferBlock", "%Array Block", "not valid"),
        ("vulkan", "1 Offset 4", "1 Offset 8", "at byte 8"),
        ("vulkan", "OpFMul", "OpIMul", "not valid"),
        ("vulkan", "OpCapability Shader", "OpCapability Shader\nOpCapability Geometry", "capability 2"),
        ("webgpu", "@binding(1)", "@binding(5)", "binding 5"),
        ("webgpu", "fn scale", "fn other", "no function 'scale'"),
        ("webgpu", "size(64)", "size(64, 2)", "2 threads along y"),
    ],
)
def test_mismatches_are_refused_when_building(weft, lay_out, target, old, new, reason):
    lay_out(old, new)
    message = weft.refuses("build", "p.weft", "-o", "p.wfb", "--target", target)
    assert message.startswith("p.weft:1:")
    assert reason in message


def test_a_pipeline_cannot_call_what_has_no_body(weft, lay_out):
    lay_out(ending="; pipeline p(a: f32[N]) -> (b: f32[N]) { b = scale(a, 1.0); }")
    assert "only foreign code" in weft.refuses("check", "p.weft")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("* scalars.gain", "* nothing"),
        ("@group(0) @binding(1)", "@group(1) @binding(1)"),
        ("<storage, read>", "<storage, read_write>"),
        ("count: u32 }", "count: u32, more: array<vec4f, 900> }"),
    ],
)
def test_what_webgpu_rejects_is_an_error_and_no_abort(weft, lay_out, require_device, old, new):
    lay_out(old, new)
    weft("build", "p.weft", "-o", "p.wfb", "--target", "webgpu")
    assert "WebGPU" in weft.refuses("bench", "p.wfb", "--shape", "N=8", "--device", require_device("webgpu"))


@pytest.mark.parametrize("name", ["vulkan", "webgpu"])
def test_a_grid_that_would_have_to_be_split_is_refused(weft, lay_out, require_device, name):
    lay_out()
    message = weft.refuses("bench", "p.weft", "--shape", f"N={64 * 65536}", "--device", require_device(name))
    assert "at most 65535 groups along x, not 65536" in message


def test_foreign_spirv_is_refused_where_its_arrays_would_be_pooled(weft, lay_out, pose):
    pose(storage_buffers=4)
    lay_out("(dst: f32[N])", "(dst: f32[N], second: f32[N], third: f32[N])")
    words = [f"src={weft.write('src.npy', RAMP)}", "gain=1", "dst=dst.npy", "second=2.npy", "third=3.npy"]
    message = weft.refuses("run", "p.weft", *words, "--device", "vulkan")
    assert "uses 4 arrays at once, and this Vulkan device takes 3" in message
