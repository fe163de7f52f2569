"""Times a `wasm` bundle through the JavaScript module, in headless Chromium."""

import contextlib
import importlib
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..acceptance import ROOT
from ..problem import Absent, Problem
from . import Figures

BUNDLE = "wasm.wfb"  # in the problem's folder
SECONDS = 1.0  # of warming up, in which the engine's optimising compiler takes over, and then of timing
CALL = "async (name, ...rest) => (await import('/peers/wasm.js'))[name](...rest)"
CHUNK_BYTES = 1 << 20


@contextlib.contextmanager
def open_page(module_folder: Path, data_folder: Path) -> Iterator[Any]:
    """An empty page that is cross-origin isolated, and can reach the module and the data."""
    if not (module_folder / "weft.js").exists():
        raise Absent(f"{module_folder} has no weft.js: build it")
    if not shutil.which("chromium"):
        raise Absent("Chromium is not installed")
    sys.path.append(str(ROOT / "tests" / "web"))
    browser = importlib.import_module("browser")

    folders = {"peers": Path(__file__).parent, "web": module_folder, "data": data_folder}
    with browser.serving(folders, browser.ISOLATING) as origin, browser.chromium(data_folder / "profile") as page:
        page.visit(origin)
        yield page


def check_results(problem: Problem, page: Any) -> None:
    for number, want in enumerate(problem.outputs):
        size = int(np.prod(want.shape)) * want.dtype.itemsize
        parts = (page.evaluate(CALL, "read", want.output, at, CHUNK_BYTES) for at in range(0, size, CHUNK_BYTES))
        problem.check(np.frombuffer(b"".join(map(bytes.fromhex, parts)), want.dtype).reshape(want.shape), number)


def time_in_chromium(problem: Problem, module_folder: Path) -> Figures:
    """On the page's own thread."""
    with open_page(module_folder, problem.folder) as page:
        page.evaluate(CALL, "prepare", BUNDLE, problem.shapes, problem.scalars)
        check_results(problem, page)
        page.evaluate(CALL, "time", SECONDS)
        times = page.evaluate(CALL, "time", SECONDS)
    return {"median_ms": float(np.median(times)), "min_ms": min(times)}
