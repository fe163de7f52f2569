"""WGSL through wgpu-native. tests/web has Chromium."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import edges
from case import run
from references import f32
from webgpu.programs import CASES, REFUSALS

SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
# SwiftShader has too few bindings for it, so there it takes the pool.
POOLED = [case for case in edges.CASES if case.name == "more_arrays_than_bindings"]


@pytest.mark.parametrize("driver", ["default", "swiftshader"])
@pytest.mark.parametrize("case", CASES + POOLED + REFUSALS, ids=lambda case: case.name)
def test_case(weft, require_device, absent, monkeypatch, case, driver):
    if driver == "swiftshader":
        if not SWIFTSHADER.exists():
            absent("Chromium's SwiftShader is not installed")
        monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))
    for size in case.sizes:
        assert run(case, size, str(weft.binary), require_device("webgpu"), 0) is None


@pytest.mark.parametrize(("library", "reason"), [("/no/such/library.so", "cannot load"), ("libm.so.6", "webgpu.h")])
def test_a_wrong_library_is_refused(weft, require_device, library, reason):
    program = weft.write("p.weft", "pipeline p(n: i32) -> (dst: i32[n]) { dst[i] = i; }")
    words = ["run", program, "n=1", "dst=dst.npy", "--device", require_device("webgpu")]
    assert reason in weft.refuses(*words, env={"WEFT_WEBGPU_LIBRARY": library})


def test_no_binary_knows_where_the_build_found_its_library(weft, build_dir, require_device):
    require_device("webgpu")
    library = (build_dir / "lib" / "weft" / "libwgpu_native.so").readlink()
    for binary in (weft.binary, build_dir / "lib" / "libweft_runtime.so", build_dir / "lib" / "libweft_runtime.a"):
        assert bytes(library.parent) not in binary.read_bytes(), binary
    for folder in ("bin", "lib/weft"):
        (weft.folder / folder).mkdir(parents=True)
    moved = replace(weft, binary=shutil.copy(weft.binary, weft.folder / "bin"))
    tried = moved("devices", env={"LD_DEBUG": "libs", "WEFT_WEBGPU_LIBRARY": ""}).stderr
    folders = {Path(path).resolve().parent for path in re.findall(r"trying file=(.*libwgpu_native.*)", tried)}
    assert weft.folder / "lib" / "weft" in folders
    assert not folders & {library.parent.resolve(), build_dir / "lib" / "weft", weft.folder}


@pytest.mark.parametrize(("vendor", "wanted"), [(0x10DE, True), (0x5143, False)], ids=["nvidia", "qualcomm"])
def test_subgroups_that_may_be_too_wide_for_a_ballot_are_not_used(weft, require_device, pose, vendor, wanted):
    pose(vendor=vendor)
    source = "kernel p() -> (dst: i32[1]) grid(1) group(1) { dst[0] = subgroup_size; }"
    assert (weft.compute(source, {}, device=require_device("webgpu"))["dst"][0] > 1) == wanted


@pytest.mark.parametrize("name", ["log", "sin", "cos", "tanh"])
def test_formulas_survive_the_shader_compiler(weft, require_device, name):
    """Mesa merges the parts of a split constant if it can see them."""
    x = np.exp(np.random.default_rng(0).uniform(-10, 15, 1 << 16)).astype(f32)
    source = f"pipeline p(x: f32[N]) -> (dst: f32[N]) {{ dst[i] = {name}(x[i]); }}"
    got = weft.compute(source, {"x": x}, device=require_device("webgpu"))["dst"]
    exact = getattr(np, name)(x.astype(np.float64))
    assert np.max(np.abs(got - exact) / np.spacing(np.abs(exact).astype(f32))) <= 4


def test_a_long_loop_is_finished_or_refused(weft, require_device):
    """lavapipe cuts loops short."""
    source = "kernel p(n: i32) -> (dst: u32[]) grid(1) group(1) { for i in 0..n { dst[] = dst[] * 3 + 1; } }"
    words = ["run", weft.write("p.weft", source), "n=70000", "dst=dst.npy", "--device", require_device("webgpu")]
    done = weft(*words, status=None)
    if done.returncode == 0:
        assert np.load(weft.folder / "dst.npy") == (3**70000 - 1) // 2 % 2**32
    else:
        assert "65535 loop iterations" in done.stderr
