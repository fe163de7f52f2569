"""The kernel workloads under nvcc on a GPU, and under PoCL on the CPU."""

import ctypes
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import cuda
from ..problem import Absent, Problem
from ..timing import median_ms
from ..workloads import GROUPS, Array
from . import Settings, Timer

SOURCES = Path(__file__).parent
OPENCL_FLAGS = ["-cl-mad-enable", "-cl-denorms-are-zero"]


@dataclass
class Launch:
    grid: tuple[int, ...]
    group: tuple[int, ...]
    define: str
    inputs: list[Array]
    output: Array


def plan(problem: Problem) -> Launch:
    extents, group = (problem.size[::-1], (16, 16)) if problem.name == "mandelbrot" else (problem.size, (128,))
    covered: tuple[int, ...] = group
    output = problem.poisoned_output()
    if problem.name == "histogram":
        group, covered = (256,), (256 * 64,)
        output.fill(0)
    grid = tuple(-(-extent // share) for extent, share in zip(extents, covered, strict=True))
    return Launch(grid, group, f"-DN={problem.size[0]}", [problem.load(name) for name in problem.shapes], output)


def variants(problem: Problem, _settings: Settings) -> list[str]:
    return ["PoCL" if problem.on_cpu else "nvcc"] if problem.name in GROUPS["kernels"] else []


def under_nvcc(problem: Problem, launch: Launch) -> Callable[[], None]:
    kernel = cuda.compile_kernel(SOURCES / "kernels.cu", problem.name, [launch.define])
    memories = [cuda.Memory.holding(array) for array in (*launch.inputs, launch.output)]
    run = cuda.launcher(kernel, launch.grid, launch.group, [*map(ctypes.c_int, problem.scalars.values()), *memories])
    run()
    problem.check(memories[-1].read_into(launch.output))
    return run


def find_pocl() -> tuple[Any, Any]:
    try:
        cl = importlib.import_module("pyopencl")
    except ImportError as error:
        raise Absent("pyopencl is not installed") from error
    try:
        platform = next(platform for platform in cl.get_platforms() if "Portable" in platform.name)
    except (cl.Error, StopIteration) as error:
        raise Absent("PoCL is not installed") from error
    return cl, cl.Context(platform.get_devices(cl.device_type.CPU)[:1])


def under_pocl(problem: Problem, launch: Launch) -> Callable[[], None]:
    cl, context = find_pocl()
    queue = cl.CommandQueue(context)
    program = cl.Program(context, (SOURCES / "kernels.cl").read_text()).build([*OPENCL_FLAGS, launch.define])
    kernel = cl.Kernel(program, problem.name)
    buffers = [
        cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (*launch.inputs, launch.output)
    ]
    arguments = [*map(np.int32, problem.scalars.values()), *buffers]
    threads = tuple(groups * size for groups, size in zip(launch.grid, launch.group, strict=True))

    def run() -> None:
        kernel(queue, threads, launch.group, *arguments).wait()

    run()
    cl.enqueue_copy(queue, launch.output, buffers[-1])
    problem.check(launch.output)
    return run


def ready(problem: Problem, variant: str, _settings: Settings) -> Timer:
    run = (under_pocl if variant == "PoCL" else under_nvcc)(problem, plan(problem))
    return lambda: {"median_ms": median_ms(run, problem.on_cpu)}
