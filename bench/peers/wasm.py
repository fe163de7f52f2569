"""Times a `wasm` bundle through the JavaScript module, in headless Chromium."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np

from ..acceptance import ROOT
from ..problem import Absent, Problem
from . import Figures

BUNDLE = "wasm.wfb"  # in the problem's folder
SECONDS = 1.0  # of warming up, in which the engine's optimising compiler takes over, and then of timing
CALL = "async (name, ...rest) => (await import('/peers/wasm.js'))[name](...rest)"
CHUNK_BYTES = 1 << 20


def time_in_chromium(problem: Problem, module_folder: Path) -> Figures:
    if not (module_folder / "weft.js").exists():
        raise Absent(f"{module_folder} has no weft.js: build it")
    if not shutil.which("chromium"):
        raise Absent("Chromium is not installed")
    sys.path.append(str(ROOT / "tests" / "web"))
    browser = importlib.import_module("browser")

    folders = {"peers": Path(__file__).parent, "web": module_folder, "data": problem.folder}
    with browser.serving(folders) as origin, browser.chromium(problem.folder / "profile") as page:
        page.visit(origin)
        page.evaluate(CALL, "prepare", BUNDLE, problem.shapes, problem.scalars)
        for number, want in enumerate(problem.outputs):
            size = int(np.prod(want.shape)) * want.dtype.itemsize
            parts = (page.evaluate(CALL, "read", want.output, at, CHUNK_BYTES) for at in range(0, size, CHUNK_BYTES))
            problem.check(np.frombuffer(b"".join(map(bytes.fromhex, parts)), want.dtype).reshape(want.shape), number)
        page.evaluate(CALL, "time", SECONDS)
        times = page.evaluate(CALL, "time", SECONDS)
    return {"median_ms": float(np.median(times)), "min_ms": min(times)}
