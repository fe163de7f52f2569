"""Runs the libraries that `bench prepare` compiled, through Halide's C ABI."""

import contextlib
import ctypes
import fnmatch
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import cuda
from ..problem import Absent, PeerError, Problem
from ..timing import median_ms
from ..workloads import GROUPS, Array, aligned, cpu_target
from . import Figures, Settings, Timer

HOST_DIRTY = 1
TYPE_CODES = {"i": 0, "u": 1, "f": 2}
# Halide caps a kernel at 64 registers unless told otherwise. Lifting the cap is usually faster, but an
# autoscheduler's large blocks may then not launch, so those run both ways.
CAPPED = ", 64 registers"
COMPILED_IN = ("height", "width")  # scalars that are extents

errors: list[str] = []


class Buffer(ctypes.Structure):
    """halide_buffer_t"""

    _fields_ = (
        ("device", ctypes.c_uint64),
        ("device_interface", ctypes.c_void_p),
        ("host", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("type_code", ctypes.c_uint8),
        ("type_bits", ctypes.c_uint8),
        ("type_lanes", ctypes.c_uint16),
        ("dimensions", ctypes.c_int32),
        ("dim", ctypes.POINTER(ctypes.c_int32)),  # min, extent, stride and flags of each axis
        ("padding", ctypes.c_void_p),
    )


def describe(array: Array) -> Buffer:
    if array.dtype == np.uint8 and array.shape[-1] == 4:  # An RGBA pixel travels as one word.
        array = array.view(np.uint32)[..., 0]
    axes = [
        n
        for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True)
        for n in (0, extent, stride // array.itemsize, 0)
    ]
    dim = (ctypes.c_int32 * len(axes))(*axes)
    return Buffer(
        0, None, array.ctypes.data, HOST_DIRTY, TYPE_CODES[array.dtype.kind], 8 * array.itemsize, 1, array.ndim, dim
    )


def succeed(status: int) -> None:
    if status != 0:
        raise PeerError(errors.pop() if errors else f"Halide error {status}")


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def remember_error(_context: int, message: bytes) -> None:
    errors.append(message.decode().strip())


@functools.cache
def load_runtime(folder: Path, cores: int) -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(folder / "runtime.so"), ctypes.RTLD_GLOBAL)
    runtime.halide_set_error_handler(remember_error)
    runtime.halide_set_num_threads(cores)
    if folder.name == "cuda":
        cuda.driver()
        # Pooled scratch keeps allocation, and the wait that comes with it, out of the runs.
        succeed(runtime.halide_reuse_device_allocations(None, True))
        # Halide launches on the default stream of a context of its own: the events must be recorded there.
        context = ctypes.c_void_p()
        succeed(runtime.halide_cuda_acquire_context(None, ctypes.byref(context), True))
        succeed(runtime.halide_cuda_release_context(None))
        cuda.call("cuCtxSetCurrent", context)
        runtime.halide_cuda_device_interface.restype = ctypes.c_void_p
    return runtime


def folder_for(problem: Problem, settings: Settings) -> Path:
    return settings.cache / "halide" / (cpu_target() if problem.on_cpu else "cuda")


def variants(problem: Problem, settings: Settings) -> list[str]:
    if problem.name not in GROUPS["image"] + GROUPS["further"]:
        return []
    schedules = [
        path.stem.split(".")[1] for path in sorted(folder_for(problem, settings).glob(f"{problem.name}.*.json"))
    ]
    hand = [name for name in schedules if name.startswith("hand-")]
    automatic = [name for name in schedules if name not in hand]
    if problem.on_cpu:
        automatic = [name for name in automatic if name.endswith(f"-{settings.cores}")]
    else:
        automatic += [name + CAPPED for name in automatic]
    if not hand or not automatic:  # Half of the schedules would be a weak baseline.
        raise Absent(f"run `python -m bench prepare --device {problem.device}` for {settings.cores} cores first")
    return [name for name in hand + automatic if fnmatch.fnmatch(name, settings.schedules)]


def load_pipeline(folder: Path, workload: str, variant: str) -> Any:
    library = folder / f"{workload}.{variant.removesuffix(CAPPED)}.so"
    if problem := json.loads(library.with_suffix(".json").read_text())["problem"]:
        raise Absent(problem)
    os.environ["HL_CUDA_JIT_MAX_REGISTERS"] = "64" if variant.endswith(CAPPED) else "255"
    with tempfile.TemporaryDirectory() as scratch:  # A copy has its own GPU module, compiled under this cap.
        return ctypes.CDLL(shutil.copy(library, scratch)).pipeline


@dataclass
class Arguments:
    """A workload's arrays, the source first."""

    folder: Path
    arrays: list[Array]
    buffers: list[Any]


kept: list[Arguments] = []  # The last workload's: all its schedules share one upload of the source.


def arguments_for(problem: Problem, runtime: ctypes.CDLL) -> Arguments:
    if kept and kept[0].folder != problem.folder:
        for buffer in kept.pop().buffers:
            runtime.halide_device_free(None, buffer)
    if not kept:
        arrays = [*map(problem.load, problem.shapes), *(aligned(want.shape, want.dtype) for want in problem.outputs)]
        kept.append(Arguments(problem.folder, arrays, [ctypes.pointer(describe(array)) for array in arrays]))
    return kept[0]


def ready(problem: Problem, variant: str, settings: Settings) -> Timer:
    folder = folder_for(problem, settings)
    runtime = load_runtime(folder, settings.cores)
    pipeline = load_pipeline(folder, problem.name, variant)
    arguments = arguments_for(problem, runtime)
    source, *targets = arguments.buffers
    outputs = list(zip(arguments.arrays[1:], targets, strict=True))
    scalars = [
        ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int(value)
        for name, value in problem.scalars.items()
        if name not in COMPILED_IN
    ]

    def launch() -> None:
        succeed(pipeline(source, *scalars, *targets))

    @contextlib.contextmanager
    def first_run() -> Iterator[None]:
        """On a GPU, the outputs and the scratch last only as long as this."""
        if not problem.on_cpu:
            interface = ctypes.c_void_p(runtime.halide_cuda_device_interface())
            for buffer in arguments.buffers:
                succeed(runtime.halide_copy_to_device(None, buffer, interface))
        try:
            launch()
            yield
        finally:
            if not problem.on_cpu:
                for buffer in targets:
                    runtime.halide_device_free(None, buffer)
                    buffer.contents.flags = 0
                runtime.halide_cuda_release_unused_device_allocations(None)

    def timer() -> Figures:
        with first_run():
            return {"median_ms": median_ms(launch, problem.on_cpu)}

    for array, buffer in outputs:  # No schedule may pass on the last one's result.
        array.view(np.uint8).fill(0xFF)
        buffer.contents.flags = HOST_DIRTY
    with first_run():
        for number, (array, buffer) in enumerate(outputs):
            succeed(runtime.halide_copy_to_host(None, buffer))
            problem.check(array, number)
    return timer
