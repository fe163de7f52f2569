"""WGSL through wgpu-native. tests/web has Chromium."""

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
