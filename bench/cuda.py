"""The few calls of CUDA's driver API that the peers need. All work goes to the default stream."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .problem import Absent, PeerError
from .workloads import Array

# What Weft may do to floats by default: fuse, flush subnormals, divide by a reciprocal.
NVCC_FLAGS = ["-O3", "-cubin", "-arch=native", "-ftz=true", "-prec-div=false", "-prec-sqrt=false"]


@functools.cache
def driver() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Absent("no CUDA driver") from error
    if library.cuInit(0) != 0:
        raise Absent("no CUDA device")
    return library


def call(function: str, *arguments: Any) -> None:
    if status := getattr(driver(), function)(*arguments):
        name = ctypes.c_char_p()
        driver().cuGetErrorName(status, ctypes.byref(name))
        raise PeerError(f"{function}: {(name.value or b'an unknown error').decode()}")


def create(function: str, *arguments: Any) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    call(function, ctypes.byref(handle), *arguments)
    return handle


@functools.cache
def use_primary_context() -> None:
    call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))


class Memory:
    def __init__(self, size: int) -> None:
        self.size = ctypes.c_size_t(size)
        self.address = create("cuMemAlloc_v2", self.size)

    def __del__(self) -> None:
        if hasattr(self, "address"):
            driver().cuMemFree_v2(self.address)

    @classmethod
    def holding(cls, array: Array) -> "Memory":
        memory = cls(array.nbytes)
        call("cuMemcpyHtoD_v2", memory.address, ctypes.c_void_p(array.ctypes.data), memory.size)
        return memory

    def read_into(self, array: Array) -> Array:
        call("cuMemcpyDtoH_v2", ctypes.c_void_p(array.ctypes.data), self.address, self.size)
        return array


def compile_kernel(source: Path, name: str, defines: Sequence[str] = ()) -> ctypes.c_void_p:
    use_primary_context()
    if not shutil.which("nvcc"):
        raise Absent("no nvcc")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        subprocess.run(["nvcc", *NVCC_FLAGS, *defines, source, "-o", cubin.name], check=True)
        module = create("cuModuleLoadData", Path(cubin.name).read_bytes())
    return create("cuModuleGetFunction", module, name.encode())


def launcher(
    kernel: ctypes.c_void_p, grid: Sequence[int], group: Sequence[int], arguments: Sequence[Any]
) -> Callable[[], None]:
    """Arguments are `Memory` or ctypes scalars."""
    geometry = (*(*grid, 1, 1)[:3], *(*group, 1, 1)[:3])

    def launch() -> None:
        values = [argument.address if isinstance(argument, Memory) else argument for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        call("cuLaunchKernel", kernel, *geometry, 0, None, pointers, None)

    return launch


def time_runs(launch: Callable[[], object], count: int, batch: int) -> list[float]:
    """The milliseconds of a run, from each of `count` batches between events in the current context.

    The device is kept busy while the runs are queued, so that no host time, Python's included, is counted.
    """
    events = [create("cuEventCreate", 0) for _ in range(count + 1)]
    ballast = Memory(1 << 30)
    for _ in range(count * batch // 4 + 1):
        call("cuMemsetD8Async", ballast.address, 1, ballast.size, None)
    launch()
    call("cuEventRecord", events[0], None)
    for event in events[1:]:
        for _ in range(batch):
            launch()
        call("cuEventRecord", event, None)
    call("cuEventSynchronize", events[-1])
    times = [ctypes.c_float() for _ in range(count)]
    for index, time in enumerate(times):
        call("cuEventElapsedTime", ctypes.byref(time), events[index], events[index + 1])
    for event in events:
        call("cuEventDestroy_v2", event)
    return [time.value / batch for time in times]
