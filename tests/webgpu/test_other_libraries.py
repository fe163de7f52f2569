"""The driver on native Dawn, and its shaders on a current Mesa. `scripts/setup slow` installs both, on x86-64."""

import ctypes
import json
import os
import platform
import re
import subprocess

import pytest

import references
from case import run
from webgpu.test_wgsl import SWIFTSHADER

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="the jumps are x86-64 code")]

ANCHOR = "PyInit__wgpu_dawn"
NUMBERS = "pipeline p(n: i32) -> (dst: i32[n]) { dst[i] = i; }"


@pytest.fixture(scope="session")
def dawn_library(absent, tmp_path_factory):
    """Dawn comes inside a Python module that exports only `ANCHOR`. This library exports a jump to each function."""
    try:
        from wgpudawn._lib import _wgpu_dawn as module
    except ImportError:
        absent("wgpudawn is not installed")
    anchor = ctypes.cast(ctypes.CDLL(module.__file__)[ANCHOR], ctypes.c_void_p).value
    lines = ['.section .note.GNU-stack, "", @progbits', ".text"]
    for name in filter(re.compile("wgpu[A-Z]").match, dir(module.lib)):
        distance = int(module.ffi.cast("uintptr_t", module.ffi.addressof(module.lib, name))) - anchor
        lines += [f".globl {name}", f"{name}: mov {ANCHOR}@GOTPCREL(%rip), %r11; add ${distance}, %r11; jmp *%r11"]
    # The module is linked to Python's functions, which Dawn itself never calls.
    wanted = subprocess.run(["nm", "-Du", module.__file__], capture_output=True, text=True, check=True).stdout
    lines += [f".globl {name}\n{name}: ud2" for name in re.findall(r"\b_?Py\w+", wanted)]
    library = tmp_path_factory.mktemp("dawn") / "libwebgpu_dawn.so"
    command = ["cc", "-shared", "-Wl,--no-as-needed", "-o", library, module.__file__, "-x", "assembler", "-"]
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)
    return library


@pytest.fixture
def dawn(dawn_library, monkeypatch):
    monkeypatch.setenv("WEFT_WEBGPU_LIBRARY", str(dawn_library))


@pytest.fixture
def swiftshader(absent, monkeypatch):
    """Dawn rejects the lavapipe of Debian 12."""
    if not SWIFTSHADER.exists():
        absent("Chromium's SwiftShader is not installed")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))


@pytest.fixture
def current_mesa(root, absent, monkeypatch):
    manifest = root / ".venv/conda/mesa/share/vulkan/icd.d/lvp_icd.x86_64.json"
    if not manifest.exists():
        absent("a current lavapipe is not installed")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(manifest))


def passes(build_dir, program, *flags):
    environment = os.environ | {"WEFT_REQUIRED_DEVICES": "webgpu"}
    done = subprocess.run(
        [build_dir / "bin" / program, *flags], env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
    assert "SKIPPED" not in done.stdout


@pytest.mark.parametrize("driver", ["swiftshader", "current_mesa"])
def test_conformance_on_dawn(request, build_dir, dawn, driver):
    request.getfixturevalue(driver)
    passes(build_dir, "weft_conformance_test", "--gtest_filter=*/webgpu")


def test_a_callers_device_on_dawn(build_dir, dawn, swiftshader):
    passes(build_dir, "webgpu_test", "--gtest_also_run_disabled_tests")


def test_the_null_adapter_is_no_device(weft, dawn, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(weft.folder / "none.json"))
    assert re.search(r"(?m)^webgpu +unavailable.*found no adapter", weft("devices").stdout)
    assert "adapter" in weft.refuses("run", weft.write("p.weft", NUMBERS), "n=3", "dst=dst.npy", "--device", "webgpu")
    assert weft.compute(NUMBERS, {"n": 3}, device="best")["dst"].tolist() == [0, 1, 2]


def test_dawn_does_not_round_its_clock(weft, dawn, swiftshader):
    """By default each reading is a multiple of 65,536 ns."""
    words = ["bench", weft.write("p.weft", NUMBERS), "n=64", "--device", "webgpu", "-v", "--json"]
    report = json.loads(weft(*words).stdout)
    readings = [report[name] * report["runs_per_sample"] for name in ("min_ms", "median_ms", "max_ms")]
    # A median may lie halfway between two.
    assert any(round(1e6 * reading) % 32768 for reading in readings), report


def test_dawn_leaves_out_subgroups_too_wide_for_a_ballot(weft, dawn, current_mesa, pose):
    for lanes, wanted in ((64, True), (128, False)):
        pose(most_lanes=lanes)
        assert ("subgroups" in re.search(r"(?m)^webgpu(:0)? .*llvmpipe.*", weft("devices").stdout)[0]) == wanted


@pytest.mark.parametrize("library", ["wgpu", "dawn"])
@pytest.mark.parametrize(("name", "size"), [("nl_means", (37, 131)), ("bilateral_grid", (130, 259))])
def test_current_mesa_does_not_crash(request, weft, current_mesa, library, name, size):
    """It did on shaders that read their uniform inside branches and loops."""
    if library == "dawn":
        request.getfixturevalue("dawn")
    case = next(case for case in references.CASES if case.name == name)
    assert run(case, size, str(weft.binary), "webgpu", 0) is None
