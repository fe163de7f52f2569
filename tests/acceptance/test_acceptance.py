"""Every acceptance case on every device: compiled for its arguments, and through a bundle for any shape."""

import dataclasses
import platform
from pathlib import Path

import pytest

import edges
import growth
import numerics
import references
from case import run

CASES = references.CASES + edges.CASES + numerics.CASES + growth.CASES
COMPUTED = [case for case in CASES if not case.refusal]
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
LONG_TO_COMPILE = ("stencil_chain", "bilateral_grid", "local_laplacian")  # For lavapipe.
CPU_LEVELS = ("x86-64-v2", "x86-64-v3", "x86-64-v4")


def on(devices, cases, slow=()):
    """Pairs each case with the devices that it is meant for."""

    def is_slow(device, case):
        return device in slow or (device in ("vulkan", "webgpu") and case.name in LONG_TO_COMPILE)

    return pytest.mark.parametrize(
        ("device", "case"),
        [
            pytest.param(
                device, case, id=f"{device}-{case.name}", marks=[pytest.mark.slow] if is_slow(device, case) else []
            )
            for device in devices
            for case in cases
            if not case.devices or device in case.devices
        ],
        indirect=["device"],
    )


def check(weft, case, device, bundle=None):
    problems = {size: run(case, size, str(weft.binary), device, 0, bundle) for size in case.sizes}
    assert not any(problems.values()), "\n".join(f"{list(size)}: {text}" for size, text in problems.items() if text)


@on(["interp", "cpu", "cuda", "vulkan", "webgpu"], CASES)
def test_source(weft, case, device):
    check(weft, case, device)


@on(["cpu", "cuda", "vulkan", "webgpu"], COMPUTED, slow=["vulkan", "webgpu"])
def test_bundle(weft, case, device):
    flags = [flag for flag in case.flags if flag != "--general"]  # A bundle is that by default.
    flags += ["--types", "T=u8,f32"] if case.name.startswith("generic_") else []
    weft("build", weft.write("program.weft", case.source), "-o", "program.wfb", "--target", device, *flags)
    check(weft, case, device, weft.folder / "program.wfb")


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has levels")
@pytest.mark.parametrize("level", CPU_LEVELS[:-1])
@on(["cpu"], COMPUTED)
def test_lower_cpu_level(weft, case, device, level, listed_devices, monkeypatch):
    if CPU_LEVELS[CPU_LEVELS.index(level) + 1] not in listed_devices["cpu"]:
        pytest.skip(f"this CPU has no level above {level}")
    monkeypatch.setenv("WEFT_CPU_LEVEL", level)
    check(weft, case, device)


@pytest.mark.slow
@on(["vulkan"], COMPUTED)
def test_swiftshader(weft, case, device, absent, monkeypatch):
    """It lacks narrow and wide types and float atomics, so it takes every fall-back. tests/web runs WGSL on it."""
    if not SWIFTSHADER.exists():
        absent("Chromium's SwiftShader is not installed")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))
    if "f64" in case.source:
        case = dataclasses.replace(case, refusal=("shaderFloat64",))
    check(weft, case, device)
