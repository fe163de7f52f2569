"""Weft, through its command line."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..acceptance import run_case
from ..problem import SEED, Absent, PeerError, Problem
from ..timing import GPU_BUDGET_MS
from ..workloads import CASES
from . import Figures, Settings, Timer, wasm

ANY_SHAPE = ", any shape"
PORTABLE_GPU_SECONDS = 0.5  # Vulkan and WebGPU take longer than CUDA to raise the clock.


def shape_flags(problem: Problem) -> list[str]:
    """Fixes each dimension that stands alone as an input's extent."""
    dimensions: dict[str, int] = {}
    for name, shape in problem.shapes.items():
        declared = re.findall(rf"\b{name}: \w+\[(.*?)\]", CASES[problem.name].source)[0].split(", ")
        dimensions |= {axis: extent for axis, extent in zip(declared, shape, strict=True) if axis.isidentifier()}
    return ["--shape", ",".join(f"{axis}={extent}" for axis, extent in dimensions.items())] if dimensions else []


def command(*words: str, cache: Path | None = None, limit_s: float | None = None) -> str:
    """Returns what it printed. Without a folder for the compile cache, the cache is off."""
    caching = {"WEFT_CACHE": "1", "WEFT_CACHE_DIR": str(cache)} if cache else {"WEFT_CACHE": "0"}
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, env=os.environ | caching, timeout=limit_s, check=False
        )
    except subprocess.TimeoutExpired:
        raise PeerError(f"weft {words[1]} gave no answer in {limit_s:g} s") from None
    if done.returncode != 0:
        raise PeerError(f"weft {words[1]} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def variants(problem: Problem, settings: Settings) -> list[str]:
    """The device for exact shapes, the same for any shape, and the device that it is held against, if any."""
    if not shutil.which(settings.weft):
        raise Absent(f"{settings.weft} is not there: build it, or name it with --weft")
    rivals = {"wasm": ["cpu"], "vulkan": ["cuda"], "webgpu": ["cuda"]}
    return [problem.device, problem.device + ANY_SHAPE, *rivals.get(problem.device.partition(":")[0], [])]


def measure_wasm(problem: Problem, program: Path, weft: str, flags: list[str]) -> Figures:
    start = time.perf_counter()
    command(weft, "build", str(program), "-o", str(problem.folder / wasm.BUNDLE), "--target", "wasm", *flags)
    compile_ms = (time.perf_counter() - start) * 1e3
    build_folder = Path(shutil.which(weft) or weft).resolve().parent.parent
    return wasm.time_in_chromium(problem, build_folder / "web") | {"compile_ms": compile_ms}


def check_at_test_size(case: Any, device: str, weft: str) -> None:
    try:
        wrong = run_case(case, case.sizes[-1], weft, device, SEED)
    except ModuleNotFoundError as error:
        raise Absent(f"the reference needs {error.name}, which is not installed") from error
    if wrong:
        raise PeerError(f"at the test size: {wrong}")


def ready(problem: Problem, variant: str, settings: Settings) -> Timer:
    case, device, is_general = CASES[problem.name], variant.removesuffix(ANY_SHAPE), variant.endswith(ANY_SHAPE)
    folder = Path(tempfile.mkdtemp(dir=problem.folder))
    program = folder / "program.weft"
    program.write_text(case.source)
    if device == "wasm":
        return lambda: measure_wasm(problem, program, settings.weft, [] if is_general else shape_flags(problem))
    flags = [*case.flags, *["--general"] * is_general, *["--threads", "1"] * (problem.device == "wasm")]
    words = [str(program), *(f"{name}={problem.path(name)}" for name in problem.shapes)]
    words += [*(f"{name}={value}" for name, value in problem.scalars.items()), "--device", device, *flags]

    def weft(verb: str, *more: str, is_cached: bool = True) -> str:
        cache = folder / "cache" if is_cached else None
        return command(settings.weft, verb, *words, *more, cache=cache, limit_s=settings.limit_s)

    if problem.outputs:
        results = {want.output: folder / f"{want.output}.npy" for want in problem.outputs}
        weft("run", *(f"{name}={path}" for name, path in results.items()))
        for number, path in enumerate(results.values()):
            problem.check(np.load(path, mmap_mode="r"), number)
            path.unlink()
    else:
        check_at_test_size(dataclasses.replace(case, flags=flags), device, settings.weft)
        weft("bench", "--seconds", "0.001")  # It fills the caches, the GPU driver's too, before the turns begin.
    seconds = {"cpu": settings.cpu_seconds, "cuda": GPU_BUDGET_MS / 1000}.get(device, PORTABLE_GPU_SECONDS)
    first: Figures = {}

    def timer() -> Figures:
        """Only the first call compiles afresh."""
        figures = json.loads(weft("bench", "--seconds", str(seconds), "--json", is_cached=bool(first)))
        first.setdefault("compile_ms", figures["compile_ms"])
        return {key: figures[key] for key in ("median_ms", "min_ms")} | first

    return timer
