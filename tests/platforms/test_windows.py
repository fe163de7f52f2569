"""The runtime for Windows: built with MinGW, installed, and run under Wine."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from native_tools import STRICT, build, build_examples, install_runtime, run, runtime_functions

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="Wine is no emulator")]

SIZE_LIMIT = 200_000


@pytest.fixture
def wine(tmp_path, absent):
    """The environment of a new Wine installation. Its Vulkan needs a display."""
    tools = ("x86_64-w64-mingw32-g++-posix", "wine", "wineserver", "xvfb-run")
    if not (all(map(shutil.which, tools)) and Path("/usr/src/googletest").exists()):
        absent("this needs MinGW, Wine, Xvfb and GoogleTest's source")
    settings = {
        "WINEPREFIX": str(tmp_path / "wine"),
        "WINEDEBUG": "-all",
        # WebGPU would choose Wine's Direct3D 12, which cannot compile a compute shader.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,d3d12=",
        "XDG_RUNTIME_DIR": str(tmp_path),
    }
    yield settings
    subprocess.run(["wineserver", "--kill"], env=os.environ | settings, timeout=300, check=False)
    shutil.rmtree(tmp_path / "wine", ignore_errors=True)


def check_library(library, build_dir):
    description = run("x86_64-w64-mingw32-objdump", "-p", library)
    assert sorted(re.findall(r"^\t\[ *\d+\] (\w+)$", description, re.M)) == runtime_functions(build_dir)
    needed = set(re.findall(r"DLL Name: (\S+)", description))
    assert needed == {"KERNEL32.dll", "msvcrt.dll", "api-ms-win-core-synch-l1-2-0.dll"}
    assert int(run("x86_64-w64-mingw32-size", library).splitlines()[1].split()[0]) < SIZE_LIMIT


def test_windows(root, build_dir, weft, tmp_path, wine, absent):
    """One test, so that parallel workers do not each build the package and install Wine."""
    webgpu = root / ".venv/windows/wgpu/resources/wgpu_native-release.dll"
    if not webgpu.exists():
        absent("this needs wgpu-native for Windows")
    toolchain, prefix, suite = root / "cmake/mingw-w64.cmake", tmp_path / "package", tmp_path / "suite"
    install_runtime(root, build_dir / "windows", prefix, toolchain)
    check_library(prefix / "bin/weft_runtime.dll", build_dir)
    examples = build_examples(root, tmp_path, prefix, toolchain, weft, "-DCMAKE_CROSSCOMPILING_EMULATOR=wine")

    found = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWEFT_EXECUTABLE={weft.binary}"]
    build(root / "tests/platforms/windows", suite, "--toolchain", toolchain, *found)
    for file in (prefix / "bin/weft_runtime.dll", build_dir / "bin/conformance.wfb"):
        shutil.copy(file, suite)
    shutil.copy(webgpu, suite / "wgpu_native.dll")

    # The CUDA driver's library is a mock, which copies and runs nothing.
    chosen = "--gtest_filter=Windows.*:*/cpu:*/vulkan:*/webgpu:Drivers/Memory.*/cuda"
    required = {"WEFT_REQUIRED_DEVICES": "cpu,vulkan,webgpu,cuda"}
    script = (
        'wine "$0" "$1" && ctest --test-dir "$2" --output-on-failure --no-tests=error; s=$?; wineserver -k; exit $s'
    )
    report = run("xvfb-run", "-a", "sh", "-c", script, suite / "tests.exe", chosen, examples, env=wine | required)
    assert "SKIPPED" not in report
    assert set(re.findall(r"OK \] Drivers/Runs\S+/(\w+)", report)) == {"cpu", "vulkan", "webgpu"}
    assert re.search(r"OK \] Drivers/Memory\S+/cuda", report)
    assert all(re.search(rf"{name} \.+ +Passed", report) for name in ("smooth", "region", "brighten_c", "brighten_cpp"))


def test_the_branches_for_msvc_compile(root, tmp_path):
    """Clang in its MSVC mode has no Microsoft headers here, so it takes the files that need none."""
    llvm = run(root / "scripts/llvm-version").strip()
    (tmp_path / "both.cpp").write_text(
        '#include "runtime/platform/processor.h"\n#include "runtime/platform/windows_calls.cpp"\n'
    )
    flags = ["--target=x86_64-pc-windows-msvc", "-std=c++20", "-ffreestanding", *STRICT, f"-I{root}/src"]
    run(f"clang++-{llvm}", *flags, "-c", "both.cpp", "-o", "both.obj", cwd=tmp_path)
    assert re.search(r"\.text\$weft .* TEXT", run(f"llvm-objdump-{llvm}", "-h", tmp_path / "both.obj"))
