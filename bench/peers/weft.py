"""Weft, through its command line."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

from ..problem import Absent, PeerError, Problem
from ..timing import GPU_BUDGET_MS
from ..workloads import CASES
from . import Figures, Settings, Timer, wasm


def shape_flags(problem: Problem) -> list[str]:
    """Fixes each dimension that stands alone as an input's extent."""
    dimensions: dict[str, int] = {}
    for name, shape in problem.shapes.items():
        declared = re.findall(rf"\b{name}: \w+\[(.*?)\]", CASES[problem.name].source)[0].split(", ")
        dimensions |= {axis: extent for axis, extent in zip(declared, shape, strict=True) if axis.isidentifier()}
    return ["--shape", ",".join(f"{axis}={extent}" for axis, extent in dimensions.items())] if dimensions else []


def command(*words: str) -> str:
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"WEFT_CACHE": "0"}, check=False)
    if done.returncode != 0:
        raise PeerError(f"weft {words[1]} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def variants(problem: Problem, settings: Settings) -> list[str]:
    """The devices to run on: Vulkan and WebGPU are held against Weft's own CUDA, and wasm against its CPU."""
    if not shutil.which(settings.weft):
        raise Absent(f"{settings.weft} is not there: build it, or name it with --weft")
    if problem.device == "wasm":
        return ["wasm", "cpu"]
    return [problem.device, "cuda"] if problem.device.startswith(("vulkan", "webgpu")) else [problem.device]


def measure_wasm(problem: Problem, program: Path, weft: str) -> Figures:
    start = time.perf_counter()
    command(
        weft, "build", str(program), "-o", str(problem.folder / wasm.BUNDLE), "--target", "wasm", *shape_flags(problem)
    )
    compile_ms = (time.perf_counter() - start) * 1e3
    build_folder = Path(shutil.which(weft) or weft).resolve().parent.parent
    return wasm.time_in_chromium(problem, build_folder / "web") | {"compile_ms": compile_ms}


def ready(problem: Problem, device: str, settings: Settings) -> Timer:
    program = problem.folder / f"{device}.weft"
    program.write_text(CASES[problem.name].source)
    if device == "wasm":
        return lambda: measure_wasm(problem, program, settings.weft)
    inputs = [f"{name}={problem.path(name)}" for name in problem.shapes]
    inputs += [f"{name}={value}" for name, value in problem.scalars.items()]
    words = [str(program), *inputs]
    flags = ["--device", device, *shape_flags(problem), *(["--threads", "1"] if problem.device == "wasm" else [])]
    results = {want.output: problem.path(f"{device}_{want.output}") for want in problem.outputs}
    command(settings.weft, "run", *words, *(f"{name}={path}" for name, path in results.items()), *flags)
    for number, path in enumerate(results.values()):
        problem.check(np.load(path, mmap_mode="r"), number)
        path.unlink()
    # The other drivers take longer to raise the clock.
    seconds = ["--seconds", str(GPU_BUDGET_MS / 1000)] if device == "cuda" else []

    def timer() -> Figures:
        figures = json.loads(command(settings.weft, "bench", *words, *flags, *seconds, "--json"))
        return {key: figures[key] for key in ("median_ms", "min_ms", "compile_ms")}

    return timer
