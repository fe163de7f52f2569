"""ptxas, and the simulator in place of the CUDA driver."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def simulate(build_dir, monkeypatch):
    def start(major):
        library = build_dir / "lib" / "ptx_simulator" / "libcuda.so.1"
        assert library.exists(), f"{library} is not there: run make"
        monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent), prepend=":")
        monkeypatch.setenv("WEFT_SIMULATED_SM", major)
        return "cuda"

    return start


@pytest.fixture(scope="session")
def ptxas(absent):
    found = shutil.which("ptxas") or shutil.which("ptxas", path=Path(sys.executable).parent)
    return found or absent("ptxas is not installed")


@pytest.fixture
def assemble(weft, ptxas):
    """Returns a program's PTX, and what ptxas reports of it."""

    def run(source, *flags, level=0):
        text = weft("emit", "ptx", weft.write("program.weft", source), *flags).stdout
        command = [ptxas, "-arch=sm_90a", f"-O{level}", "-v", "-o", "program.cubin", weft.write("program.ptx", text)]
        done = subprocess.run(command, cwd=weft.folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return text, done.stderr

    return run
