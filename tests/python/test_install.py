"""The package as users get it, in clean environments outside the checkout, and the examples of its manual."""

import os
import re
import subprocess
import sys
import sysconfig
import zipfile

import pytest

pytestmark = pytest.mark.slow

SMOKE = """
import numpy as np, weft
assert weft.__file__.startswith(__import__("sys").prefix), weft.__file__
print(weft.compile("pipeline p(a: i32[N]) -> (b: i32[N]) { b[i] = a[i] * 2; }").p(np.int32([1, 2])))
"""


@pytest.fixture(autouse=True)
def same_compilers(build_dir, monkeypatch):
    """Python would call them by other names, and ccache would then miss the ordinary build's objects."""
    settings = (build_dir / "CMakeCache.txt").read_text()
    for variable, language in (("CC", "C"), ("CXX", "CXX")):
        monkeypatch.setenv(variable, re.search(rf"^CMAKE_{language}_COMPILER:\w+=(.*)", settings, re.M)[1])


def shell(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, what, **options):
    shell(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv" / "bin" / "python"
    shell(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", what, **options)
    assert shell(python, "-c", SMOKE, cwd=folder) == "[2 4]\n"
    assert "cpu" in shell(python.with_name("weft"), "devices")
    return python


def test_wheel_and_manual(root, tmp_path):
    shell(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, root)
    (wheel,) = tmp_path.glob("weft_compute-*.whl")
    assert {"weft/py.typed", "weft/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    python = install(tmp_path, wheel)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    for binary in (*packages.glob("weft/*.so"), python.with_name("weft")):
        needed = set(re.findall(r"NEEDED +(\S+?)\.so", shell("objdump", "-p", binary)))
        assert needed <= {"libc", "libm", "libstdc++", "libgcc_s", "libz", "ld-linux-x86-64", "ld-linux-aarch64"}

    # PyTorch, Dask and Zarr are borrowed from this environment, which lacks Weft.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    examples = re.findall(r"```python\n(.*?)```", (root / "docs" / "python.md").read_text(), re.S)
    assert len(examples) >= 5
    (tmp_path / "manual.py").write_text("\n".join(examples))
    shell(python, "manual.py", cwd=tmp_path)
    assert "blur" in shell(python.with_name("weft"), "inspect", tmp_path / "blur.wfb")


def test_from_git(root, tmp_path):
    """pip's clone takes the checkout's place as ccache's base, so its objects are those of the ordinary build."""
    moved = {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
    install(
        tmp_path, f"git+file://{root}", env=os.environ | (moved if os.getenv("CCACHE_BASEDIR") == str(root) else {})
    )
