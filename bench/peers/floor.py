"""The floor: the longer of a copy that moves a workload's bytes, and its operations at the measured peak."""

import ctypes
import functools
import math
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import cuda
from ..problem import Problem
from ..timing import median_ms
from ..workloads import aligned
from . import Figures, Settings, Timer, pytorch

SOURCES = Path(__file__).parent
LINE = 64
# A multiply-add is two operations and `exp` or `rsqrt` one. The other workloads are bound by memory.
OPERATIONS: dict[str, Callable[..., int]] = {
    "stencil_chain": lambda h, w: h * w * 16 * 49,
    "nl_means": lambda h, w: h * w * 49 * 19,
    "gaussian": lambda h, w: h * w * 2 * 21 * 2,
    "diffuse": lambda h, w: h * w * 8 * 5,
    "matmul_f32": lambda m, k, n: 2 * m * k * n,
    "matmul_f16": lambda m, k, n: 2 * m * k * n,
    "conv_layer": lambda n, h, w, c, f: 2 * n * (h - 2) * (w - 2) * 9 * c * f,
    "attention": lambda b, s: 4 * b * s * s * 128,
    "dense": lambda m, k, n: 2 * m * k * n,
    "separable": lambda n, h, w, c, f: 2 * n * (h - 2) * (w - 2) * c * (9 + f),
    "nearest_centre": lambda n, k, d: 3 * n * k * d,
    "nbody": lambda n: 19 * n * n,
}
ON_MATRIX_UNITS = ("matmul_f16", "attention", "dense")


def operations(problem: Problem) -> float:
    if problem.program == "mandelbrot":
        return 8 * math.prod(problem.size) * float(problem.expected.parts[0][1].mean())
    return OPERATIONS[problem.program](*problem.size) if problem.program in OPERATIONS else 0


@functools.cache
def cpu_library() -> ctypes.CDLL:
    flags = ["-O3", "-march=native", "-fopenmp", "-ffp-contract=fast", "-fno-builtin", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", *flags, SOURCES / "floor.c", "-o", f"{folder}/floor.so"], check=True)
        library = ctypes.CDLL(f"{folder}/floor.so")
    library.multiply_add.restype = ctypes.c_double
    return library


def copies(size: int, on_cpu: bool, cores: int) -> list[Callable[[], object]]:
    """The ways to copy so many random bytes."""
    lines = max(size // LINE, 1)
    source, target = (aligned((lines * LINE,), np.dtype(np.uint8)) for _ in range(2))
    block = np.random.default_rng(0).integers(0, 256, 1 << 20, np.uint8)
    source[:] = np.resize(block, len(source))
    if on_cpu:
        arguments = (target.ctypes, source.ctypes, ctypes.c_size_t(lines), cores)
        target.fill(1)
        ways = (cpu_library().copy_by_stores, cpu_library().copy_by_library)
        return [functools.partial(copy, *arguments) for copy in ways]
    cuda.use_primary_context()
    held, room = cuda.Memory.holding(source), cuda.Memory(len(source))
    return [lambda: cuda.call("cuMemcpyDtoDAsync_v2", room.address, held.address, held.size, None)]


@functools.cache
def peak_load(on_cpu: bool, matrix_units: bool, cores: int) -> tuple[Callable[[], object], float]:
    """What keeps the arithmetic units fullest, and its count of operations."""
    if on_cpu:
        sink = (ctypes.c_float * (17 * cores))(*[0.5] * cores)
        run = functools.partial(cpu_library().multiply_add, sink, cores)
        return run, float(run())
    if matrix_units:
        torch, side = pytorch.set_up(on_cpu, cores), 8192
        a, b = (torch.randn(side, side, dtype=torch.float16, device="cuda") for _ in range(2))
        return lambda: a @ b, 2 * side**3
    chains, turns, groups, threads = 8, 2048, 1 << 14, 256
    kernel = cuda.compile_kernel(SOURCES / "floor.cu", "multiply_add", [f"-DCHAINS={chains}", f"-DTURNS={turns}"])
    launch = cuda.launcher(kernel, [groups], [threads], [ctypes.c_float(0.5), cuda.Memory(4 * threads)])
    return launch, 2 * chains * turns * groups * threads


def operations_per_ms(on_cpu: bool, matrix_units: bool, cores: int) -> float:
    run, count = peak_load(on_cpu, matrix_units, cores)
    return count / median_ms(run, on_cpu)


def variants(problem: Problem, _settings: Settings) -> list[str]:
    return ["floor"] if problem.outputs else []


def ready(problem: Problem, _variant: str, settings: Settings) -> Timer:
    ways = copies(problem.bytes_moved // 2, problem.on_cpu, settings.cores)
    units = (problem.on_cpu, problem.program in ON_MATRIX_UNITS, settings.cores)
    if count := operations(problem):
        peak_load(*units)[0]()

    def timer() -> Figures:
        figures = {"copy_ms": min(median_ms(copy, problem.on_cpu) for copy in ways)}
        if count:
            figures["arithmetic_ms"] = count / operations_per_ms(*units)
        return {"median_ms": max(figures.values()), **figures}

    return timer
