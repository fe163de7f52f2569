import fcntl
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def firmware(root, build_dir, absent):
    """Builds targets of firmware/CMakeLists.txt, and returns the folder."""
    if not (shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-g++")):
        absent("this needs qemu-system-arm and arm-none-eabi-g++")
    folder = build_dir / "bare-metal"

    def cmake(*words):
        done = subprocess.run(["cmake", *words], capture_output=True, text=True, timeout=1800, check=False)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]

    def build(*targets):
        with (build_dir / "bare-metal.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The tests' workers share the folder.
            if not (folder / "build.ninja").exists():
                options = [f"-DWEFT_EXECUTABLE={build_dir}/bin/weft", f"-DPYTHON_EXECUTABLE={sys.executable}"]
                options += ["--toolchain", root / "cmake/cortex-m55.cmake", "-G", "Ninja"]
                cmake("-S", root / "tests/bare_metal/firmware", "-B", folder, *options)
            cmake("--build", folder, "--target", *targets)
        return folder

    return build


@pytest.fixture(scope="session")
def runner(firmware):
    return firmware("runner") / "runner"
