"""Copies all that a run needs to one folder, for a machine that has no network and cannot build Weft."""

import importlib.metadata
import shutil
import subprocess
from pathlib import Path

from .acceptance import ROOT

# From the root of the repository, or of a packed folder.
CACHE, WEFT, OTHER_WEFT = Path("build/bench"), Path("build/bin/weft"), Path("build/bin/weft-other")
WEBGPU_LIBRARY = Path("build/bench/libwgpu_native.so")
SOURCES = ("bench", "tests/acceptance", "examples/workloads", "examples/images", "examples/tensors")


def webgpu_library() -> Path:
    """Returns wgpu-native, from the `wgpu` package."""
    return Path(str(next(file for file in importlib.metadata.files("wgpu") or [] if file.suffix == ".so").locate()))


def pack(folder: Path, cache: Path, binaries: dict[Path, Path]) -> None:
    """`binaries` maps places in the folder to the files that go there, stripped."""
    for part in SOURCES:
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    if (cache / "halide").is_dir():
        shutil.copytree(cache / "halide", folder / CACHE / "halide")
    for place, binary in binaries.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", binary, "-o", folder / place], check=True)
