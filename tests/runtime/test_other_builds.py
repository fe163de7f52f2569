"""The runtime and its tests alone, under the sanitizers and on AArch64."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROGRAMS = ("weft_runtime_test", "weft_cuda_driver_test", "weft_conformance_test")
OPTIONS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1 verify_asan_link_order=0",
    # The GPU libraries are not instrumented, so their own synchronisation cannot be seen.
    "TSAN_OPTIONS": "allocator_may_return_null=1 ignore_noninstrumented_modules=1 halt_on_error=1",
}


def run(*command, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=1800, check=False)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]
    return done.stdout


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_sanitizers_find_nothing(root, build_dir, sanitizers):
    folder = build_dir / f"sanitize-{sanitizers.split(',')[0]}"
    flags = f"-fsanitize={sanitizers} -fno-sanitize-recover=all -g1"
    flag_options = [f"-DCMAKE_{language}_FLAGS={flags}" for language in ("C", "CXX")]
    run("cmake", "-S", root, "-B", folder, "-G", "Ninja", "-DWEFT_RUNTIME_ONLY=ON", *flag_options)
    run("cmake", "--build", folder, "--target", *PROGRAMS)
    shutil.copy(build_dir / "bin" / "conformance.wfb", folder / "bin")
    # Mesa keeps a table of AMD's caches in a global, which looks leaked if the driver is unloaded.
    resident = {"LD_PRELOAD": "libvulkan_lvp.so"} if "address" in sanitizers else {}
    # The sanitizers call `dlopen` for the program, which hides its own search path.
    webgpu = {"WEFT_WEBGPU_LIBRARY": str(folder / "lib" / "weft" / "libwgpu_native.so")}
    for program in PROGRAMS:
        assert "[  PASSED  ]" in run(folder / "bin" / program, **OPTIONS, **resident, **webgpu)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="every other test runs on AArch64 here")
def test_conformance_on_aarch64(root, weft, absent):
    gtest = Path("/usr/src/googletest/googletest")
    if not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-g++") and gtest.exists()):
        absent("this needs qemu-user, g++-aarch64-linux-gnu and GoogleTest's source")
    suite, runtime = root / "tests/runtime/conformance", root / "src/runtime"
    weft("build", suite / "conformance.weft", "-o", "conformance.wfb", "--target", "cpu:aarch64")
    drivers = (runtime / "core/builtin_drivers.cpp.in").read_text().replace("@makers@", "weft::cpu::driver")
    weft.write("drivers.cpp", drivers.replace("@declarations@", "namespace weft::cpu { weft_driver driver(); }"))
    sources = [
        *(file for folder in (runtime / "core", runtime / "drivers/cpu", suite) for file in folder.glob("*.cpp")),
        *(runtime / "platform/posix.cpp", runtime / "platform/linux.cpp"),
        *(root / "src/bundle/reader.cpp", weft.folder / "drivers.cpp"),
        *(gtest / "src/gtest-all.cc", gtest / "src/gtest_main.cc"),
    ]
    includes = [f"-I{folder}" for folder in (root / "src", root / "include", gtest, gtest / "include")]
    program = weft.folder / "conformance"
    run("aarch64-linux-gnu-g++", "-std=c++20", "-static", *includes, *sources, "-o", program)
    assert "[       OK ] Drivers/Runs." in run("qemu-aarch64", program, WEFT_REQUIRED_DEVICES="cpu")
