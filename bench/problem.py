"""One workload's data, shared through files by all who run it, and the judge of their results."""

import dataclasses
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .acceptance import mismatch
from .field import JOBS
from .samples import Expected, expected
from .workloads import CASES, Array, Values, aligned, program_of

SEED = 1
CHUNK = 1 << 20


class PeerError(Exception):
    """Why an implementation has no time, in words for the table."""


class Absent(PeerError):
    """The implementation cannot run on this machine."""


@dataclass
class Problem:
    name: str
    device: str
    size: tuple[int, ...]
    shapes: dict[str, tuple[int, ...]]  # of the input arrays, which are in `folder`
    scalars: Values
    outputs: list[Expected]  # none for a field job, whose reference is too slow at this size
    bytes_moved: int  # by the inputs and those outputs
    folder: Path

    @property
    def on_cpu(self) -> bool:
        return self.device.partition(":")[0] == "cpu"

    @property
    def program(self) -> str:
        return program_of(self.name)

    @property
    def expected(self) -> Expected:
        """The first output, which for most workloads is the only one."""
        return self.outputs[0]

    def path(self, array: str) -> Path:
        return self.folder / f"{array}.npy"

    def load(self, array: str) -> Array:
        stored = np.load(self.path(array), mmap_mode="r")
        copy = aligned(stored.shape, stored.dtype)
        copy[...] = stored
        return copy

    def poisoned_output(self, number: int = 0) -> Array:
        output = aligned(self.outputs[number].shape, self.outputs[number].dtype)
        output.reshape(-1).view(np.uint8).fill(0xFF)
        return output

    def check(self, result: Array, number: int = 0) -> None:
        """Holds parts of a result against the reference, and all of it against the first result that passed."""
        case, want = CASES[self.name], self.outputs[number]
        if (result.shape, result.dtype) != (want.shape, want.dtype):
            raise PeerError(f"wrong result: {result.dtype}{list(result.shape)}, not {want.dtype}{list(want.shape)}")
        for index, values in want.parts:
            if wrong := mismatch(case, np.asarray(result[index]), values):
                raise PeerError(f"wrong result: a sample {wrong}")
        first = self.path(f"first_{want.output}")
        if first.exists():
            self.compare_with_first(result.reshape(-1), np.load(first, mmap_mode="r"))
        elif np.isnan(result).any():
            raise PeerError("wrong result: it holds a NaN")
        else:
            draft = self.path(f"first_{os.getpid()}")
            np.save(draft, result.reshape(-1))
            try:
                first.hardlink_to(draft)
            except FileExistsError:  # Another peer passed meanwhile.
                self.check(result, number)
            finally:
                draft.unlink()

    def compare_with_first(self, result: Array, first: Array) -> None:
        # Each of the two may miss the reference by the tolerance.
        case = dataclasses.replace(CASES[self.name], tolerance=2 * CASES[self.name].tolerance)

        def compare(start: int) -> str | None:
            got, want = result[start : start + CHUNK], np.asarray(first[start : start + CHUNK])
            wrong = None if np.array_equal(got, want) else mismatch(case, got, want)
            return f"differs from the first checked result: the part from element {start} {wrong}" if wrong else None

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            if wrong := next(filter(None, pool.map(compare, range(0, len(result), CHUNK))), None):
                raise PeerError(wrong)


def data_folder() -> tempfile.TemporaryDirectory[str]:
    """In memory where there is room, so that no write to disk runs beside a measurement."""
    roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 10 << 30
    return tempfile.TemporaryDirectory(prefix="weft-bench-", dir="/dev/shm" if roomy else None)


def make_problem(name: str, device: str, size: tuple[int, ...], folder: Path) -> Problem:
    arguments = CASES[name].inputs(np.random.default_rng(SEED), *size)
    arrays = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
    outputs = [] if name in JOBS else expected(name, arguments)
    moved = sum(array.nbytes for array in arrays.values())
    moved += sum(int(np.prod(want.shape)) * want.dtype.itemsize for want in outputs)
    shapes = {key: array.shape for key, array in arrays.items()}
    scalars = {key: value for key, value in arguments.items() if key not in arrays}
    problem = Problem(name, device, size, shapes, scalars, outputs, moved, folder)
    folder.mkdir(parents=True)
    for key, array in arrays.items():
        np.save(problem.path(key), array)
    return problem
